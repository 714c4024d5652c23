"""Programs written against a release keep working, and what a release stored still opens."""

import inspect
import shutil
from collections import Counter

import pytest
from langchain_core.documents import Document

import workbench as wb
from scripts import docs, surface
from tests.support.chats import chat
from tests.support.graphs import writer
from tests.support.learners import answer, cases, learner, sorter
from tests.support.needs import ROOT
from tests.support.shapes import SHAPES

DATA = ROOT / "tests/data"


def test_nothing_public_has_gone():
    released = set((DATA / "surface.txt").read_text().splitlines())
    assert released - surface.lines() == set()


def test_every_public_name_has_a_docstring_and_is_in_the_reference():
    assert [name for name, thing in surface.names().items() if not inspect.getdoc(thing)] == []
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == docs.reference()


def test_a_store_of_format_0002_opens_whole_and_goes_on():
    with wb.Bench(shutil.copy(DATA / "store-0002.db", "old.db")) as bench:
        ids = bench.runs.groupby("name").id.first()
        paused = bench.open(ids["paused"], writer())
        assert paused.steps.node.tolist() == ["collect", "(edit)"]
        assert paused.resume().output["report"] == "About Write well: 煤炭; About fact 1 on coal"
        values = bench.open(ids["values"]).state["facts"]
        assert (values[0].a.tolist(), values[1].content, values[2]) == ([1, 2], "hello", (1, {2}))
        assert bench.open(ids["waiting"]).interrupts[0].value == "May I?"
        assert bench.experiment("old").results[["tokens", "size"]].values.tolist() == [
            [43, 61],
            [43, 58],
        ]


def test_a_store_of_format_0002_goes_on_inside_a_subgraph():
    with wb.Bench(shutil.copy(DATA / "store-0002-inside.db", "old.db")) as bench:
        ids = bench.runs.set_index("name").id
        graph, given = SHAPES["subgraph_checkpointer_None"](ran := Counter())
        output = bench.open(ids["inside"], graph).resume().output
        assert ran == {"y": 2, "z": 2, "i": 1, "x": 1}
        assert output == graph.invoke(given)
        error, address = bench.open(ids["values"]).state["facts"]
        assert (repr(error), error.code, address.host) == ("TimeoutError('late')", 7, "a.example")


def test_a_store_of_format_0003_opens_whole_and_goes_on():
    with wb.Bench(shutil.copy(DATA / "store-0003.db", "old.db")) as bench:
        ids = bench.runs.groupby("name").id.first()
        orphan = bench.open(ids["gone"], chat(4))  # a fork whose parent was deleted
        assert orphan.steps.output_tokens.tolist() == [0, 46, 0, 136, 0]
        assert len(orphan.resume().output["messages"]) == 8
        document = Document("kelp " * 2000, metadata={1: "one"})
        assert bench.open(ids["values"]).state["facts"] == [document]
        results = bench.experiment("rated").results
        assert results.right.tolist() == [True, False, False] * 2
        assert results.rating[0] == 4


@pytest.mark.parametrize("format", ["0002", "0003"])
def test_a_run_export_opens_and_forks_with_no_server(bench, ollama, format):
    ollama.close()
    run = bench.load(DATA / f"export-{format}.db", writer())
    assert run.fork(at=1).resume().output == run.output


@pytest.mark.parametrize("is_harmed", [False, True])
def test_a_baseline_of_format_1_still_gates(bench, ollama, is_harmed):
    ollama.script = (lambda request: answer("not a thing")) if is_harmed else learner
    scorers = {"right": wb.scorers.exact_label("text")}
    now = bench.compare(sorter(), cases(3), variants={"now": wb.Variant()}, scorers=scorers)
    assert bool(now.gate(DATA / "baseline-1.json", tokens=1.1, p95=None)) != is_harmed


def test_a_recording_of_format_1_replays(ollama):
    ollama.close()
    with wb.Bench(recordings=DATA / "recording-1.json") as bench:
        run = bench.debug(writer(model="smollm2-360m-instruct", num_predict=12), {"topic": "coal"})
        assert run.resume().calls.source.tolist() == ["recording"] * 3
