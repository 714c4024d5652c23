"""`workbench improve` and `workbench compare --blame`."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import workbench as wb
from tests.support.learners import KINDS, answer, cases, learner
from tests.support.planted import script
from workbench.cli import app

SORTER = """\
import json
from typing import TypedDict

from langgraph.graph import StateGraph

import workbench as wb

llm = wb.chat_model(temperature=0)


class Item(TypedDict):
    topic: str
    category: str


def sort(state):
    reply = llm.invoke(f"Sort this. {state['topic']}")
    return {"category": json.loads(reply.text)["kind"].replace(" ", "_")}


graph = StateGraph(Item).add_node(sort).set_entry_point("sort").compile()
"""
IMPROVE = ("improve", "sorting_app.py:graph", "cases.csv", "--scorer", "exact_label")


def cli(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "sorting_app", raising=False)
    Path("sorting_app.py").write_text(SORTER)
    pd.DataFrame(cases(24)).rename(columns={"text": "category"}).to_csv("cases.csv", index=False)


def test_a_proven_change_is_written_as_a_patch_that_passes_its_own_gate(ollama):
    ollama.script = learner
    files = ("--patch", "better.diff", "--variant", "better.json", "--baseline", "baseline.json")
    result = cli(*IMPROVE, *files)
    assert result.exit_code == 0 and "Proven: " in result.stdout
    assert wb.Variant(**json.loads(Path("better.json").read_text())).examples["sort"]
    assert Path("sorting_app.py").read_text() == SORTER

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
    assert "'new': 2 of 2 losses start in `n2`." in result.stdout
    assert "'new', case 1: The failure starts in step 2, node 'n2'." in result.stdout
