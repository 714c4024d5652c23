"""Answering an interrupt, and approving a tool call, from the debugger."""

import inspect
from collections import Counter
from typing import Literal

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import interrupt

from tests.support.shapes import wired
from tests.support.views import Screen, bank

MODES = [{}]
if "interrupt_mode" in inspect.signature(HumanInTheLoopMiddleware).parameters:
    MODES.append({"interrupt_mode": "per_call"})


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=MODES, ids=lambda mode: mode.get("interrupt_mode", "batched"))
def waiting(request, bench, paid):
    def start(*amounts, **options):
        agent = bank(amounts, paid, **options, **request.param)
        return Screen(bench.debug(agent, {"messages": ["Pay."]}).resume())

    return start


def test_a_call_is_approved_with_a_button(waiting, paid):
    screen = waiting(50)
    screen.click("Approve")
    assert (paid, screen.run.status) == ([50], "finished")


def test_each_of_several_calls_is_edited_or_rejected(waiting, paid):
    screen = waiting(50, 60)
    screen.type("pay['amount']", "5")
    screen.type("Message about pay", "Too much.", nth=1)
    screen.click("Approve")
    assert screen.run.status == "waiting"
    screen.click("Reject", nth=-1)
    assert paid == [5]
    assert any("Too much." in each.text for each in screen.run.state["messages"])


def test_only_the_allowed_decisions_are_offered(waiting):
    screen = waiting(50, allowed=["approve"])
    assert [each.text for each in screen.select("[data-slot=questions] button")] == ["Approve"]
    assert not screen.select("[data-slot=questions] textarea")


def test_the_card_never_approves_another_amount_than_it_shows(waiting, paid):
    screen = waiting(50)
    stale = screen.select("[data-act=answer]")[0]["data-arg"]
    screen.send("edit", "messages")
    screen.type("messages[1].tool_calls[0]['args']['amount']", "5000")
    screen.click("Apply")
    assert not screen.text("questions")
    screen.click("Continue")
    assert screen.value("pay['amount']") == "5000"
    screen.send("answer", stale)
    assert "no longer open" in screen.text("notices")
    screen.click("Approve")
    assert paid == [5000]


def test_answering_one_question_keeps_what_was_typed_for_another(bench):
    asks = {name: lambda s, name=name: {"log": [interrupt(name)]} for name in "ab"}
    graph = wired(Counter(), "START>a START>b", nodes=asks).compile()
    screen = Screen(bench.debug(graph, {"n": 0}).resume())
    screen.click("Answer")
    assert "Type an answer first" in screen.text("notices")
    screen.type("Answer", "one")
    screen.type("Answer", '"two"', nth=1)
    screen.type("Format", "json", nth=1)
    screen.click("Answer")
    screen.click("Answer")
    assert sorted(screen.run.output["log"]) == ["one", "two"]


def asking(bench, question, **schema):
    ask = {"a": lambda s: {"log": [interrupt(question, **schema)]}}
    graph = wired(Counter(), "START>a a>b", nodes=ask).compile()
    return Screen(bench.debug(graph, {"n": 0}))


@pytest.mark.parametrize(
    ("question", "answer"), [("Go on?", False), ("Go on? (yes/no)", "no"), ("Sure [Y/n]", "n")]
)
def test_a_yes_or_no_question_has_two_buttons(bench, question, answer):
    screen = asking(bench, question)
    screen.click("Continue")
    screen.click("No")
    assert screen.run.output["log"][0] == answer


@pytest.mark.skipif(
    "response_schema" not in inspect.signature(interrupt).parameters, reason="An older LangGraph"
)
@pytest.mark.parametrize(
    ("kind", "offered"),
    [(bool, ["Yes", "No"]), (Literal["red", "blue"], ["red", "blue"]), (str, ["Answer"])],
)
def test_a_question_that_declares_its_answers_offers_those(bench, kind, offered):
    screen = asking(bench, "Which?", response_schema=kind)
    screen.click("Continue")
    assert [each.text for each in screen.select("[data-slot=questions] button")] == offered


def test_an_answer_given_while_stepping_takes_one_step(bench):
    screen = asking(bench, "Go on?")
    screen.click("Step")
    screen.click("Yes")
    assert screen.run.next == ("b",)
