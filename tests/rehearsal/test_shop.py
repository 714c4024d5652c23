"""Forks, experiments and searches on the support project leave its world as it was."""

import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import add_messages
from langgraph.prebuilt import InjectedState, ToolNode

import workbench as wb
from tests.support.graphs import chain
from tests.support.shops import APPROVE, approve
from tests.support.views import Screen
from workbench.agents import read_only, side_effect

GENEROUS = wb.Variant(replace={"model": {"Be brief.": "Be generous."}})
ARMS = {"now": wb.Variant(), "generous": GENEROUS}
CASES = [{"messages": [("user", f"Where is order {n}?")]} for n in (101, 102, 103)]


def said(run):
    return run.output["messages"][-1].text


def refunded(bench, shop):
    run = bench.debug(shop.graph, {"messages": [("user", "Refund order 108.")]}).resume()
    return run.answer(APPROVE).resume()


def test_a_fork_ends_as_the_original_did_and_pays_nothing(bench, shop, ollama):
    run = refunded(bench, shop)
    world, asked = shop.world, len(ollama.requests)
    fork = run.fork(at=0).resume().answer(APPROVE).resume()
    assert (said(fork), shop.refunds, shop.world) == (said(run), [108], world)
    # Its memory was as the original found it, and then held what the replayed tool put there.
    assert len(ollama.requests) == asked
    assert "108 was refunded" in fork.calls.messages.iloc[-1][0]["content"]


def test_compare_names_what_it_held_and_goes_on_with_the_pasted_lines(bench, shop):
    world = shop.world
    with pytest.raises(wb.HeldError, match=r"call (get_order|refund)\(order=10") as held:
        bench.compare(shop.graph, CASES, variants=ARMS, answers=approve)
    lines = [line for line in str(held.value).splitlines() if line.startswith("bench.")]
    exec("\n".join(lines), {"bench": bench})
    assert (len(bench.allow), sorted(bench.stubs)) == (1, ["get_order", "refund", "remember"])
    bench.stubs = {"refund": lambda number: "Paid.", "get_order": lambda order: "Lost."}
    with pytest.raises(wb.HeldError, match="stub does not take these arguments"):
        bench.compare(shop.graph, CASES[:1], variants={"a": GENEROUS}, answers=approve, name="x")
    bench.delete(*bench.experiments.query("name == 'x'").id)

    bench.allow, bench.stubs = ["get_order"], {"refund": lambda order: f"Paid {order + 1000}."}
    experiment = bench.compare(shop.graph, CASES, variants=ARMS, answers=approve)
    runs = [experiment.run(name, 0) for name in ARMS]
    assert [said(run) for run in runs] == ["Order 101 is a lamp for $10.", "Paid 1101."]
    assert [run.tools.source.item() for run in runs] == ["real", "stubbed"]
    assert (shop.world, len(bench.experiments), experiment.warnings) == (world, 1, [])


def test_blame_and_improve_are_held_too(bench, shop):
    run = bench.debug(shop.graph, CASES[0], variant=GENEROUS).resume().answer(APPROVE).resume()
    world = shop.world

    def looked_up(output, case):
        return "is a" in output["messages"][-1].text

    with pytest.raises(wb.HeldError, match=r"get_order\(order=101\).*undecided: refund, remember"):
        run.blame(looked_up, against=wb.Variant())
    many = [{"messages": [("user", f"Refund order {n}.")]} for n in range(101, 131)]
    with pytest.raises(wb.HeldError, match="refund"):
        bench.improve(shop.graph, many, scorers={"right": looked_up}, answers=approve)
    bench.allow = ["get_order"]
    assert run.blame(looked_up, against=wb.Variant()).node == "model"
    assert shop.world == world


def test_setup_comes_before_each_run_and_no_tool_is_replayed(bench, shop):
    seen, bench.allow = [], True
    cases = [{"messages": [("user", "Refund order 108.")], "tag": tag} for tag in "ab"]
    bench.compare(
        shop.graph,
        cases,
        variants=ARMS,
        answers=approve,
        setup=lambda case: seen.append((case["tag"], len(shop.refunds))),
    )
    assert seen == [("a", 0), ("a", 1), ("b", 2), ("b", 3)]


@pytest.mark.parametrize("button", ["Run it for real", "Give a result"])
def test_the_debugger_decides_one_held_call(bench, shop, button):
    screen = Screen(bench.debug(shop.graph, CASES[0]).fork())
    screen.click("Continue")
    assert "about to call get_order(order=101)" in screen.text("questions")
    screen.type("Result", "It is lost.")
    screen.click(button)
    screen.click("3 tools")
    screen.click("Model calls")
    is_real = button == "Run it for real"
    assert ("real" if is_real else "stubbed") in screen.text("content")
    assert said(screen.run) == ("Order 101 is a lamp for $10." if is_real else "It is lost.")
    assert bench.allow == []


def test_the_gate_pays_nothing(shop):
    (shop.folder / "cases.csv").write_text("messages\nWhere is order 101?\nRefund 102.\n")
    (shop.folder / "variants.json").write_text('{"now": {}}')
    (shop.folder / "fakes.py").write_text("def pay(order):\n    return 'Paid.'\n")
    command = [sys.executable, "-m", "workbench", "compare", ".", "cases.csv", "variants.json"]

    def run(*options):
        return subprocess.run([*command, *options], cwd=shop.folder, capture_output=True, text=True)

    held = run()
    assert held.returncode and "--allow" in held.stderr
    decisions = ["--allow", "get_order", "--stub", "refund=fakes:pay"]
    assert run(*decisions, "--answers", "tests.support.shops:approve").returncode == 0
    assert shop.refunds == []


def post(to: str, idempotency_key: str) -> str:
    """Posts a letter."""
    return f"posted under {idempotency_key}"


async def apost(to: str, idempotency_key: str) -> str:
    """Posts a letter."""
    return post(to, idempotency_key)


class Post(BaseTool):
    name: str = "post"
    description: str = "Posts a letter."

    def _run(self, to: str, idempotency_key: str) -> str:
        return post(to, idempotency_key)


@pytest.mark.parametrize(
    "marked",
    [
        side_effect(tool(post)),
        tool(side_effect(post)),
        side_effect(tool(apost)),
        tool(side_effect(apost)),
        side_effect(Post()),
        side_effect(tool("post", description="Posts.")(lambda to: f"posted under {to}")),
    ],
)
def test_a_marked_tool_acts_in_a_real_run_and_is_skipped_in_a_rehearsal(bench, marked):
    async def node(state):
        return {"report": await marked.ainvoke({"to": state["topic"]})}

    assert list(convert_to_openai_tool(marked)["function"]["parameters"]["properties"]) == ["to"]
    run = bench.debug(chain(node), {"topic": "ada"}).resume()
    fork = run.fork(at=0).edit({"topic": "bob"}).resume()
    assert run.output["report"].startswith("posted under ")
    assert (fork.output["report"], fork.tools.source.item()) == ("Done.", "skipped")


def test_a_tool_that_only_reads_runs_unasked(bench):
    hinted = tool("hinted", description="Reads.")(lambda query: "a")
    hinted.metadata = {"readOnlyHint": True}
    marked = read_only(tool("marked", description="Reads.")(lambda query: "b"))
    graph = chain(("find", lambda state: {"report": hinted.invoke("x") + marked.invoke("x")}))
    assert bench.debug(graph, {"topic": ""}).fork().resume().output["report"] == "ab"


def test_wrong_arguments_get_their_error_and_no_hold(bench, shop):
    order = shop.graph.nodes["tools"].bound.tools_by_name["get_order"]
    fork = bench.debug(chain(("a", lambda state: order.invoke({}))), {"topic": ""}).fork()
    with pytest.raises(ValueError, match="Field required"):
        fork.resume()


@pytest.mark.parametrize("wrong", [{"allow": "refund"}, {"allow": [len]}, {"stubs": {"a": "ok"}}])
def test_wrong_permissions_are_refused(wrong):
    with pytest.raises(wb.WorkbenchError, match="takes"):
        wb.Bench(**wrong)


def test_one_name_is_not_added_letter_by_letter(bench):
    with pytest.raises(wb.WorkbenchError, match="takes"):
        bench.allow += "refund"
    assert bench.allow == []


def test_a_tool_that_is_given_a_dataclass_state_is_replayed(bench, ollama):
    @dataclass
    class State:
        messages: Annotated[list, add_messages]
        customer: str = "ada"

    @tool
    def greet(state: Annotated[Any, InjectedState]) -> str:
        """Greets."""
        return state.customer

    def ask(state):
        return {"messages": [AIMessage("", tool_calls=[{"name": "greet", "args": {}, "id": "1"}])]}

    graph = chain(ask, ("tools", ToolNode([greet])), state=State)
    run = bench.debug(graph, {"messages": ["Hi."]}).resume()
    assert run.fork(at=0).resume().tools.source.item() == "replayed"
    assert run.fork(at=0).edit({"customer": "bob"}).resume().status == "paused"
