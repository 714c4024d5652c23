"""From a chat in the debugger to a case in a file."""

import json
from pathlib import Path

import pytest

import workbench as wb
from tests.support.experiments import answering
from tests.support.shops import approve, clerk
from tests.support.views import Screen


def kept():
    return [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]


@pytest.fixture
def form(bench, ollama, shop):
    ollama.script = clerk
    run = bench.debug(shop.graph, {"messages": "Hello."}).resume().send("Money back for 101.")
    screen = Screen(run.resume())
    screen.click("Keep as a case")
    return screen


def test_what_is_corrected_becomes_what_is_expected(form, bench, shop):
    assert form.value("case['calls']") == "get_order(order=101)"
    assert form.value("case['reply']") == "Order 101 is a lamp for $10."
    form.type("case['calls']", "refund(order=101)\n")
    form.type("case['reply']", "Refunded")
    form.click("Keep")
    assert "Kept in" in form.text()
    calls = [{"name": "refund", "args": {"order": 101}}]
    turns = ["Hello.", "Money back for 101."]
    assert kept() == [{"turns": turns, "reply": "Refunded", "calls": calls}]
    bench.allow, bench.stubs = ["get_order"], {"refund": lambda **_: "Refunded."}
    generous = wb.Variant(replace={"model": {"Be brief.": "Be generous."}})
    results = bench.compare(
        shop.graph,
        "cases.jsonl",
        variants={"now": wb.Variant(), "generous": generous},
        scorers={"tools": wb.scorers.tool_calls(), "says": wb.scorers.contains()},
        answers=approve,
    ).results
    assert results[["tools", "says"]].values.tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize("line", ["refund(order=late)", "refund(1, 2)", "refund(7", "(a=1)"])
def test_a_call_that_cannot_be_read_keeps_the_form_and_writes_nothing(form, line):
    form.type("case['calls']", line)
    form.click("Keep")
    assert "Write a call as refund(order=7" in form.text()
    assert not Path("cases.jsonl").exists()


def test_a_graph_that_does_not_chat_keeps_its_outputs_as_labels(bench):
    graph = answering(str.upper)
    screen = Screen(bench.debug(graph, {"question": "a"}).resume())
    screen.click("Keep as a case")
    screen.click("Keep")
    assert kept() == [{"question": "a", "outputs": {"answer": "A"}}]
    right = {"right": wb.scorers.exact_label("answer")}
    experiment = bench.compare(graph, "cases.jsonl", variants={"a": wb.Variant()}, scorers=right)
    assert experiment.results.right.tolist() == [True]
