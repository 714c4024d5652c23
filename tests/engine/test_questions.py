"""An answer reaches only the question that it was given for."""

from collections import Counter

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import interrupt
from typing_extensions import TypedDict

import workbench as wb
from tests.support.graphs import chain, model
from tests.support.shapes import Caller, wired

APPROVE = {"decisions": [{"type": "approve"}]}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def at_approval(bench, paid):
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    agent = create_agent(Caller(tool="pay", args={"amount": 50}), [pay], middleware=middleware)
    return bench.debug(agent, {"messages": [("user", "pay")]}).resume()


def raise_amount(run):
    messages = run.state["messages"]
    messages[-1].tool_calls[0]["args"]["amount"] = 5000
    return run.edit({"messages": messages})


def amounts(run):
    return [each.value["action_requests"][0]["args"]["amount"] for each in run.interrupts]


def asked(run):
    return [each.value for each in run.interrupts]


def paying(ran=None, **options):
    nodes = {"pay": lambda s: {"log": [interrupt(f"Pay {s['n']}?"), s["n"]]}}
    return wired(ran or Counter(), "START>pay", nodes=nodes, **options).compile()


def test_an_edited_tool_call_is_put_up_for_approval_again(at_approval, paid):
    run = raise_amount(at_approval)
    assert (run.status, run.interrupts) == ("paused", ())
    assert "asks again" in run.message
    assert (amounts(run.resume()), run.message, paid) == ([5000], None, [])
    run.answer(APPROVE).resume()
    assert paid == [5000]


def test_an_approval_from_before_the_edit_is_void(at_approval, paid):
    run = raise_amount(at_approval.answer(APPROVE)).resume()
    assert (amounts(run), paid) == ([5000], [])


def test_an_answer_after_the_edit_is_held_back_if_the_question_has_changed(at_approval, paid):
    with pytest.warns(wb.WorkbenchWarning, match="not delivered"):
        run = raise_amount(at_approval).answer(APPROVE).resume()
    assert (amounts(run), paid) == ([5000], [])


def test_an_answer_after_the_edit_is_delivered_if_the_question_is_the_same(bench):
    run = bench.debug(paying(), {"n": 5}).resume().edit({"log": ["edited"]}).answer("yes")
    assert run.step().output["log"] == ["edited", "yes", 5]


def test_a_question_stays_open_if_the_edit_changes_nothing_that_its_node_reads(bench):
    graph = paying(pay={"input_schema": TypedDict("Amount", {"n": int})})
    run = bench.debug(graph, {"n": 5}).resume().edit({"n": 5}).edit({"log": ["other"]})
    assert (run.status, asked(run)) == ("waiting", ["Pay 5?"])


def test_a_question_inside_a_subgraph_is_asked_again(bench):
    graph = wired(Counter(), "START>sub", nodes={"sub": paying()}).compile()
    run = bench.debug(graph, {"n": 5}).resume().answer("yes").edit({"n": 9})
    assert asked(run.resume()) == ["Pay 9?"]


def test_a_nodes_earlier_questions_are_asked_again_too(bench):
    nodes = {"pay": lambda s: {"log": [interrupt(f"Pay {s['n']}?"), interrupt("From where?")]}}
    run = bench.debug(wired(Counter(), "START>pay", nodes=nodes).compile(), {"n": 5})
    run.resume().answer("yes").resume().edit({"n": 9})
    assert asked(run.resume()) == ["Pay 9?"]


def test_an_approval_is_void_after_a_failure_and_an_edit(bench):
    nodes = {"pay": lambda s: {"log": [interrupt(f"Pay {s['n']}?"), 1 / s["n"]]}}
    run = bench.debug(wired(Counter(), "START>pay", nodes=nodes).compile(), {"n": 0}).resume()
    with pytest.raises(ZeroDivisionError):
        run.answer("yes").resume()
    assert asked(run.edit({"n": 9}).resume()) == ["Pay 9?"]


def test_a_fork_under_another_variant_asks_its_own_question(bench):
    graph = chain(("ask", lambda s: {"report": interrupt(model().invoke("short").text)}))
    run = bench.debug(graph, {}).resume().answer("yes")
    fork = run.fork(variant=wb.Variant(replace={"ask": {"short": "long"}}))
    assert asked(fork.resume()) == ["About long"]
    assert run.fork().resume().output["report"] == "yes"
