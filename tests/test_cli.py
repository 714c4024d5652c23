import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import workbench as wb
from tests.support.scripted import CORPUS, competent
from workbench.cli import app, setup

GRAPH = "tests.support.graphs:writer"


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_run_prints_the_report_alone_and_fails_only_when_the_outcome_does(ollama):
    ollama.script = competent
    good = cli("run", "research", "Kelp fibre prices", "--corpus", CORPUS)
    assert (good.exit_code, good.stdout.splitlines()[0]) == (0, "# Kelp fibre prices")
    assert "tokens in" in good.stderr and "analyze" in good.stderr
    ollama.script = lambda request: ""
    assert cli("run", "research", "Kelp fibre exports", "--corpus", CORPUS).exit_code == 0
    failed = cli("run", "research", "Wheat in Canada", "--corpus", CORPUS)
    assert (failed.exit_code, failed.stdout) == (1, "")
    assert "do not cover" in failed.stderr


def test_a_mistake_gives_a_message_and_no_traceback():
    command = [sys.executable, "-m", "workbench", "run", "reserch", "x"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith(
        "Error: There is no pipeline 'reserch'. Did you mean 'research'?"
    )


def test_runs_are_listed_exported_and_deleted():
    run = cli("run", GRAPH, "coal").stderr.split()[1]
    assert run in cli("runs").stdout
    cli("runs", "export", run, "run.html")
    assert "About fact 0 on coal" in Path("run.html").read_text(encoding="utf-8")
    cli("runs", "delete", run)
    assert cli("runs").stdout == "There are no runs yet.\n"


@pytest.mark.parametrize(("new", "code"), [("shortly", 0), ("at length " * 20, 1)])
def test_compare_exits_with_the_gate(new, code):
    Path("cases.csv").write_text("topic\ncoal\noil")
    Path("arms.json").write_text(
        json.dumps({"a": {}, "b": {"replace": {"write": {"briefly": new}}}})
    )
    assert cli("compare", GRAPH, "cases.csv", "arms.json").exit_code == code


@pytest.fixture
def compare(monkeypatch):
    """The command, on a variant that is right unless it is given other words."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "marks", raising=False)
    Path("marks.py").write_text("def right(output, case): return 'briefly' in output['report']")
    Path("cases.csv").write_text("topic\ncoal\noil")

    def command(*options, words=None):
        overrides = {"replace": {"write": {"briefly": words}}} if words else {}
        Path("arms.json").write_text(json.dumps({"now": overrides}))
        files = ("cases.csv", "arms.json")
        return cli("compare", GRAPH, *files, "--scorer", "marks.py:right", *options)

    return command


def test_a_json_baseline_gates_a_new_store_and_a_failure_does_not_replace_it(compare):
    assert compare("--export", "baseline.json").exit_code == 0
    kept = Path("baseline.json").read_text()
    gated = ("--baseline", "baseline.json", "--p95", "none", "--store", "new.db")
    assert compare(*gated).exit_code == 0
    worse = compare(*gated, "--export", "baseline.json", words="shortly")
    assert (worse.exit_code, "FAILED  now, right" in worse.stdout) == (1, True)
    assert Path("baseline.json").read_text() == kept


def test_an_interrupted_comparison_says_what_is_kept(compare, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt("Interrupted. 1 of 2 runs are kept.")

    monkeypatch.setattr(wb.Bench, "compare", interrupted)
    result = compare()
    assert (result.exit_code, "1 of 2 runs are kept" in result.stderr) == (130, True)


def test_each_limit_of_the_gate_can_be_set(compare):
    compare("--export", "baseline.json")
    wordy = {"words": "briefly " * 20}
    gated = ("--baseline", "baseline.json", "--p95", "none")
    assert "FAILED  now, tokens" in compare(*gated, **wordy).stdout
    assert compare(*gated, "--tokens", "50", **wordy).exit_code == 0
    assert "tokens:" not in compare(*gated, "--tokens", "none", **wordy).stdout
    assert "9 times" in compare("--baseline", "baseline.json", "--p95", "9").stdout
    assert "and 50% must be" in compare("--success", "0.5").stdout
    assert compare("--score", "right=0.9").exit_code == 0
    assert compare("--score", "right=0.9", words="shortly").exit_code == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--score", "rihgt=0.9"], "Did you mean 'right'"),
        (["--score", "right=90%"], "needs a number, not '90%'"),
        (["--tokens", "lots"], "needs a number"),
        (["--baseline", "gone.json"], "gone.json"),
        (["--export", "gone/baseline.json"], "no folder gone"),
        (["--export", "arms.json"], "would overwrite"),
        (["--scorer", "marks:right"], "Two scorers"),
    ],
)
def test_a_wrong_option_is_refused_before_any_model_call(compare, ollama, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        compare(*options)
    assert not ollama.requests


def test_compare_stops_early_once_the_verdict_is_settled(compare):
    Path("many.csv").write_text("topic\n" + "\n".join(f"topic {n}" for n in range(60)))
    worse = {"replace": {"write": {"briefly": "shortly"}}}
    Path("two.json").write_text(json.dumps({"worse": worse, "better": {}}))
    options = (
        "--scorer",
        "marks.py:right",
        "--stop-early",
        "--concurrency",
        "2",
        "--name",
        "early",
    )
    cli("compare", GRAPH, "many.csv", "two.json", *options)
    with wb.Bench() as bench:
        assert 0 < len(bench.experiment("early").results) < 120


def test_doctor_names_a_missing_model_and_model_get_fetches_it(monkeypatch):
    monkeypatch.setenv("OLLAMA_MODEL", "large")
    sick = cli("doctor")
    assert (sick.exit_code, "workbench model get large" in sick.stdout) == (1, True)
    cli("model", "get", "large")
    assert cli("doctor").exit_code == 0
    with pytest.raises(wb.ModelError, match="Could not get 'missing'"):
        cli("model", "get", "missing")


def test_a_failed_download_does_not_stop_the_lab(capsys):
    setup._fetch("missing")
    assert "still work from recordings" in capsys.readouterr().err


def test_the_course_is_copied_but_never_over_a_change(tmp_path):
    Path("fixtures").mkdir()
    Path("fixtures/topics.csv").write_text("mine")
    setup.copy_course(tmp_path)
    assert Path("fixtures/topics.csv").read_text() == "mine"
    assert Path(setup.FIRST_LESSON).exists()


def test_the_notebook_user_imports_none_of_the_service():
    code = "import sys, workbench.cli; print({'fastapi', 'streaq', 'psycopg'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_graph_is_found_by_its_path_and_a_factory_must_need_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("by_path.py").write_text("from tests.support.graphs import looping, writer")
    assert cli("run", f"{tmp_path}/by_path.py:writer", "coal").exit_code == 0
    with pytest.raises(wb.WorkbenchError, match="must need no arguments"):
        cli("run", "./by_path.py:looping", "coal")
    with pytest.raises(wb.StoreError, match="A store is a path"):
        cli("runs", "--store", "postgresql:/x://")
