"""The scorers of an agent's calls and replies."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

import workbench as wb
from tests.support.graphs import model
from tests.support.ollama import Reply
from tests.support.shops import approve, clerk
from workbench.experiments.tool_calls import Call, reason, wanted_in

LOOK, PAY = Call("look", {"order": 7}, batch=0), Call("refund", {"order": 7, "why": "x"}, batch=1)
SEVEN = {"name": "refund", "args": {"order": 7}}


@pytest.mark.parametrize(
    ("wanted", "made", "match", "expected"),
    [
        ([SEVEN, "look"], [LOOK, PAY], "unordered", None),
        ('[{"name": "refund", "args": {"order": "7"}}]', [PAY], "strict", None),
        ([], [], "strict", None),
        ([], [LOOK], "unordered", "unwanted look(order=7)"),
        ([SEVEN], [], "unordered", "wanted refund(order=7), got no such call"),
        ([SEVEN], [PAY, PAY], "subset", 'unwanted refund(order=7, why="x")'),
        ([SEVEN, "look"], [LOOK], "subset", None),
        ([SEVEN], [LOOK, PAY], "superset", None),
        (["refund", SEVEN], [PAY, Call("refund", {"order": 0})], "unordered", None),
        ([SEVEN, "look"], [Call("look", {}, batch=1), PAY], "strict", None),
        (
            [SEVEN],
            [LOOK, Call("refund", {"order": 0})],
            "superset",
            "wanted refund(order=7), got refund(order=0)",
        ),
        (
            [SEVEN, "look"],
            [LOOK, PAY],
            "strict",
            'wanted refund(order=7) then look(), got look(order=7) then refund(order=7, why="x")',
        ),
    ],
)
def test_calls_match_or_the_reason_says_how_they_differ(wanted, made, match, expected):
    assert reason(wanted_in(wanted), made, match) == expected


@pytest.mark.parametrize("cell", ["refund(7)", [{"name": "a", "arguments": {}}], [{"args": {}}], 7])
def test_calls_that_could_be_misread_are_refused(compare, ollama, cell):
    with pytest.raises(wb.WorkbenchError, match=r"'calls' of case 0\. Write the calls as"):
        compare([{"topic": "x", "calls": cell}], scorers={"tools": wb.scorers.tool_calls()})
    assert not ollama.requests


def test_an_unknown_match_is_refused():
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'strict'"):
        wb.scorers.tool_calls(match="strickt")


def test_an_agent_is_scored_on_the_calls_of_every_turn(bench, ollama, shop):
    ollama.script, bench.allow = clerk, ["get_order"]
    bench.stubs = {"refund": lambda **_: "Refunded."}
    look, pay = ({"name": name, "args": {"order": 101}} for name in ("get_order", "refund"))
    cases = [
        {"turns": ["Where is 101?", "Refund 101."], "calls": [look, pay], "reply": "REFUNDED"},
        {"turns": ["Hello"]},
    ]
    generous = wb.Variant(replace={"model": {"Be brief.": "Be generous."}})
    results = bench.compare(
        shop.graph,
        cases,
        variants={"now": wb.Variant(), "generous": generous},
        scorers={"tools": wb.scorers.tool_calls(match="strict"), "says": wb.scorers.contains()},
        answers=approve,
    ).results
    assert results.tools.dropna().to_dict() == {0: True, 2: False}
    assert results.tools_reason[2] == "wanted get_order(order=101), got refund(order=101)"
    assert results.says.dropna().tolist() == [True, True]


def test_what_a_tool_calls_is_not_the_agents_call(bench, ollama):
    @tool
    def inner() -> str:
        """Helps."""
        return "done"

    @tool
    def outer() -> str:
        """Delegates."""
        return inner.invoke({})

    ollama.script = lambda r: "ok" if r["messages"][1:] else Reply("", tool_calls=[("outer", {})])
    bench.allow = True
    experiment = bench.compare(
        create_agent(model(), [outer]),
        [{"messages": "go", "calls": ["outer"]}],
        variants={"a": wb.Variant(), "b": wb.Variant(options={"seed": 1})},
        scorers={"tools": wb.scorers.tool_calls()},
    )
    assert experiment.results.tools.tolist() == [True, True]


CHAT = [HumanMessage("Is it a lamp?"), AIMessage("A rug."), ToolMessage("lamp", tool_call_id="1")]


@pytest.mark.parametrize(
    ("value", "wanted", "expected"),
    [
        ("Order 7 is  LATE.", "is late", (True, None)),
        ("Order 7", 7.0, (True, None)),
        ("Order 7", '["order", "late"]', (False, 'wanted "late", got "Order 7"')),
        (CHAT, "lamp", (False, 'wanted "lamp", got "A rug."')),
        ([*CHAT, HumanMessage("A rug?")], "rug", (False, 'wanted "rug", got ""')),
        (CHAT, " ", None),
    ],
)
def test_contains_reads_a_field_or_the_last_reply(value, wanted, expected):
    assert wb.scorers.contains("said", "want")({"said": value}, {"want": wanted}) == expected
