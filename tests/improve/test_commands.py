"""`workbench improve` and `workbench compare --blame`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import workbench as wb
from tests.support.learners import APP, KINDS, answer, learner, write_project
from tests.support.planted import script
from workbench.cli import app

IMPROVE = ("improve", "app.py:graph", "tickets.csv", "--scorer", "exact_label")


def cli(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "app", raising=False)
    write_project()


def test_a_proven_change_is_written_as_a_patch_that_passes_its_own_gate(ollama):
    ollama.script = learner
    files = ("--patch", "better.diff", "--variant", "better.json", "--baseline", "baseline.json")
    result = cli(*IMPROVE, *files)
    assert result.exit_code == 0 and "Proven: " in result.stdout
    assert wb.Variant(**json.loads(Path("better.json").read_text())).examples["sort"]
    assert Path("app.py").read_text() == APP

    def gate():
        """In a process of its own, which reads the file as it is now."""
        Path("arms.json").write_text('{"now": {}}')
        command = [sys.executable, "-m", "workbench", "compare", *IMPROVE[1:3], "arms.json"]
        options = [*IMPROVE[3:], "--baseline", "baseline.json", "--p95", "none"]
        return subprocess.run([*command, *options], capture_output=True, text=True)

    assert "FAILED  now, exact_label" in gate().stdout
    subprocess.run(["git", "apply", "better.diff"], check=True)
    patched = gate()
    assert patched.returncode == 0, patched.stdout + patched.stderr


def test_with_nothing_proven_it_fails_and_writes_nothing(ollama):
    ollama.script = lambda request: answer(KINDS[0])
    result = cli(*IMPROVE, "--patch", "better.diff")
    assert result.exit_code == 1 and "Nothing is proven" in result.stdout
    assert not Path("better.diff").exists()


@pytest.mark.parametrize(
    ("option", "path", "message"),
    [("--patch", "app.py", "must end in .diff"), ("--variant", "gone/a.json", "no folder gone")],
)
def test_a_wrong_output_is_refused_before_the_search(ollama, option, path, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        cli(*IMPROVE, option, path)
    assert not ollama.requests


def test_compare_prints_where_the_losses_start(ollama):
    ollama.script = script("n2")
    Path("planted_app.py").write_text(
        "from tests.support.planted import is_right, shapes\ngraph = shapes(3)['chain'].graph"
    )
    Path("topics.csv").write_text("topic\ncoal\noil")
    Path("arms.json").write_text('{"old": {"model": "other"}, "new": {}}')
    files = ("planted_app.py:graph", "topics.csv", "arms.json")
    result = cli("compare", *files, "--scorer", "planted_app.py:is_right", "--blame")
    assert "'new': 2 of 2 start in `n2`, which" in result.stdout
    assert "'new', case 1: The failure starts in step 2, node 'n2'." in result.stdout


def test_blame_takes_the_wrong_cases_of_a_lone_variant(ollama):
    ollama.script = learner
    Path("arms.json").write_text('{"now": {}}')
    result = cli("compare", *IMPROVE[1:3], "arms.json", *IMPROVE[3:], "--blame")
    assert "'now', case " in result.stdout
