"""The exported page walks through a run, and grows with what the run holds and no faster."""

import json
import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

import workbench as wb
from benchmarks.page import chat, long_graph, words
from tests.support.graphs import chain, looping, writer
from tests.support.shapes import SHAPES
from tests.support.shops import APPROVE
from workbench.cli import app
from workbench.views.debugger import replays

FAILING = "from tests.support.graphs import chain\ngraph = chain(('a', lambda s: s['topic'] + 1))"


def test_a_message_is_in_the_page_once_however_many_steps_and_calls_show_it(bench, ollama):
    ollama.script = lambda request: "ok"
    page = chat(bench, 20).resume().to_html("run.html").read_text()
    assert {page.count(words(n)) for n in range(40)} == {1}


def test_the_page_of_200_nodes_is_under_3_mb(bench):
    assert long_graph(bench, 200).resume().to_html("run.html").stat().st_size < 3_000_000


def test_the_last_step_leaves_nothing_out(bench):
    facts = [f"fact {n} " + "x" * 200 for n in range(300)]
    run = bench.debug(writer(), {"topic": "", "facts": facts, "report": "y" * 30_000 + "the end"})
    page = run.to_html("run.html").read_text()
    assert all(fact in page for fact in facts) and "the end" in page


def test_it_says_what_graph_which_model_and_when(bench, ollama):
    run = bench.debug(writer(), {"topic": "kelp"}).resume()
    about = BeautifulSoup(run.to_html("run.html").read_text(), "html.parser").select_one("h1 + *")
    began = datetime.fromtimestamp(run._history.origin.created, UTC)
    assert (
        f"Graph with code in tests/support/graphs.py, of 2 nodes · model {run.calls.model[0]} · "
        in about.text
    )
    assert f"{began:%B %Y, %H:%M} UTC · run {run.id}" in about.text


def told(run, selector="main"):
    page = BeautifulSoup(run.to_html("run.html").read_text(), "html.parser")
    return " ".join(page.select_one(selector).get_text(" ").split())


@pytest.fixture
def run(bench, ollama):
    return bench.debug(writer(), {"topic": "kelp"}).resume()


def test_it_has_the_headings_questions_folds_and_notes_of_the_notebook(run):
    lesson = run.note(2, "Mind <b>this</b>.").to_notebook("tour.ipynb", graph="app:graph")
    cells = [cell.source for cell in nbformat.read(lesson, 4).cells if "## Step" in cell.source]
    assert len(cells) == 3
    for step, cell in enumerate(cells, start=1):
        drawn = BeautifulSoup(MarkdownIt().render(cell), "html.parser")
        parts = [" ".join(it.get_text(" ").split()) for it in drawn.select("h2, p, summary")]
        assert re.search(".*".join(map(re.escape, parts)), told(run, f"[data-step='{step}']"))
    assert "Note: Mind <b>this</b>." in told(run, "[data-step='2']")


def test_without_the_graph_it_says_where_the_run_went_but_not_why(run):
    with wb.Bench("other.db") as other:
        step = told(other.load(run.export("run.db")), "[data-step='2']")
    assert "What it read is not known, since the run was opened without its graph." in step
    assert "Check your answer To write . The reason is not known" in step


def test_a_long_loop_is_folded_and_only_the_rest_is_replayed(bench, monkeypatch):
    monkeypatch.setattr(replays, "MOST_REPLAYS", 4)
    graph = looping(lambda state: {"count": state["count"] + 1}, lambda state: state["count"] > 9)
    run = bench.debug(graph, {"count": 0}).resume()
    assert told(run, "main > details").startswith("Steps 3 to 9 go round the same loop Step 3")
    assert "not replayed. It wrote: count 5" in told(run, "[data-step='5']")
    assert sorted(run._observations) == [0, 1, 2, 10]


@pytest.mark.filterwarnings("ignore::workbench.WorkbenchWarning", "ignore:create_react_agent")
@pytest.mark.parametrize("name", SHAPES)
def test_every_execution_and_call_of_every_shape_is_told(bench, name):
    run = bench.debug(*SHAPES[name](Counter())).resume()
    page = BeautifulSoup(run.to_html("run.html").read_text(), "html.parser")
    headings = [each.text for each in page.select("[data-step] h2")]
    assert sorted(headings) == sorted(
        f"Step {row.step}: {row.node}" for row in run.steps.itertuples()
    )
    assert page.text.count("The prompt that it sent") == len(run.calls)


def test_a_failed_run_ends_in_its_error(bench):
    run = bench.debug(chain(("<i>a", lambda state: state["none"])), {"topic": ""})
    with pytest.raises(KeyError):
        run.resume()
    step = told(run, "[data-step='1']")
    assert step.startswith("Step 1: <i>a") and step.endswith("It failed: KeyError: 'none'")


def test_the_command_writes_the_page_of_a_run_that_fails(ollama):
    Path("flow.py").write_text(FAILING)
    with pytest.raises(TypeError):
        app(
            ["tour", "flow.py:graph", '{"topic": ""}', "--output", "tour.html"],
            standalone_mode=False,
        )
    assert "It failed" in Path("tour.html").read_text()


def test_the_command_takes_an_approval_that_is_typed_as_json(shop, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("typer.prompt", lambda *_, **__: json.dumps(APPROVE))
    assert not app(["tour", "shop", "Refund 108.", "--output", "tour.html"], standalone_mode=False)
    assert "It asked a person" in Path("tour.html").read_text()


def test_a_record_with_many_keys_has_a_row_for_each(bench):
    record = dict.fromkeys(["id", "from", "to", "subject", "body"], "x")
    run = bench.debug(chain(("a", lambda state: {"facts": [record]})), {"topic": ""}).resume()
    assert "facts id x from x to x subject x body x" in told(run, "[data-step='1']")
