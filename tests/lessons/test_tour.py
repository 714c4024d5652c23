"""A run explains itself, and becomes a lesson."""

import itertools
import shutil
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict

import nbformat
import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from pydantic import BaseModel

import workbench as wb
from tests.support.graphs import Notes, chain, looping, writer
from tests.support.shapes import SHAPES
from tests.support.shops import APPROVE
from workbench.cli import app
from workbench.lessons import claims
from workbench.testing import check_lesson


class AsDict(TypedDict, total=False):
    amount: int
    claimant: str
    decision: str


@dataclass
class AsData:
    amount: int = 0
    claimant: str = ""
    decision: str = ""


class AsModel(BaseModel):
    amount: int = 0
    claimant: str = ""
    decision: str = ""


@pytest.mark.parametrize("schema", [AsDict, AsData, AsModel])
def test_reads_and_routes_are_seen_for_each_kind_of_state(bench, schema):
    def field(state, name):
        return state[name] if isinstance(state, dict) else getattr(state, name)

    def by_size(state):
        return "large" if field(state, "amount") > 500 else "small"

    def known(state):
        return "check" if field(state, "claimant") else END

    graph = StateGraph(schema).add_node("check", lambda s: {"decision": field(s, "claimant")})
    graph.add_node("escalate", lambda s: {"decision": str(s if schema is AsDict else vars(s))})
    graph.add_conditional_edges(START, known)
    graph.add_conditional_edges("check", by_size, {"large": "escalate", "small": END})
    run = bench.debug(graph.compile(), {"amount": 900, "claimant": "ada"}).resume()
    assert run.reads[["node", "fields", "whole", "complete"]].values.tolist() == [
        ["check", ("claimant",), False, True],
        ["escalate", ("amount", "claimant", "decision"), True, True],
    ]
    assert run.routes[["step", "router", "to", "read"]].values.tolist() == [
        [0, "known", "check", {"claimant": "ada"}],
        [1, "by_size", "escalate", {"amount": 900}],
    ]
    assert bench._store.runs.ids() == [run.id]


@pytest.mark.filterwarnings("ignore::workbench.WorkbenchWarning", "ignore:create_react_agent")
@pytest.mark.parametrize("name", SHAPES)
def test_every_execution_of_every_shape_is_observed(bench, name):
    run = bench.debug(*SHAPES[name](Counter())).resume()
    assert sorted(run.reads.node) == sorted(run.steps.node)
    # A node that fails at first is tried once, and a model with no protocol cannot be replayed.
    is_partial = name in ("retry", "langchain_agent", "supervisor")
    assert run.reads.complete.all() != is_partial


def test_looking_calls_no_model_and_acts_on_nothing_even_if_all_is_allowed(bench, ollama, shop):
    def pay(state):
        Path("paid.txt").write_text(state["topic"])
        return {"count": state["count"]}

    bench.allow = True
    plain = bench.debug(chain(pay), {"topic": "x", "count": 1}).resume()
    Path("paid.txt").unlink()
    assert (plain.reads.complete.item(), Path("paid.txt").exists()) == (False, False)
    run = bench.debug(shop.graph, {"messages": ["Refund 108."]}).resume().answer(APPROVE).resume()
    world, asked = shop.world, len(ollama.requests)
    assert run.reads.complete.all()
    assert (shop.world, len(ollama.requests)) == (world, asked)


def test_a_route_after_an_edit_is_read_from_the_edited_state(bench):
    run = bench.debug(writer(), {"topic": "coal"}).step().edit({"facts": ["a", "b"]}).resume()
    assert run.routes.to.tolist() == ["write"]
    assert run.reads.fields.tolist() == [("facts", "topic"), ("facts",)]


PROJECT = '''
from tests.support.graphs import END, Notes, START, StateGraph, model

def draft(state):
    """Writes a *first* <b>draft</b>."""
    return {"report": model().invoke(f"Draft ``` {state['topic']}").text}

def by_length(state):
    print("Measuring")
    return "trim" if len(state["report"]) > 5 else END

def trim(state):
    return {"report": state["report"][:5]}

graph = StateGraph(Notes).add_node(draft).add_node(trim).add_edge(START, "draft")
graph = graph.add_conditional_edges("draft", by_length).compile()
'''


def run_cells(path):
    names = {}
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code":
            try:
                exec(cell.source, names)
            except BaseException:
                names["bench"].close()
                raise
    names["bench"].close()


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("", "", None),
        ("[:5]", "[:4]", "In step 2, 'trim' now writes something else"),
        ("Draft", "Write", "In step 1, 'draft' now fails, or sends another prompt"),
        ("> 5", "> 500", "In step 1, 'draft' is now followed by another route"),
    ],
)
def test_a_lesson_runs_elsewhere_with_no_server_and_says_when_it_is_stale(
    bench, ollama, monkeypatch, capsys, old, new, change
):
    Path("team/docs").mkdir(parents=True)
    Path("team/flow.py").write_text(PROJECT)
    run = bench.debug(wb.load_graph("team/flow.py:graph"), {"topic": "coal"}).resume()
    lesson = run.note(2, "Mind the cut.").to_notebook(
        "team/docs/tour.ipynb", graph="team/flow.py:graph"
    )
    text = "\n".join(cell.source for cell in nbformat.read(lesson, 4).cells)
    for part in (
        "- `trim`: It read `report`, and changed `report`.",
        "Writes a &#42;first",
        'topic = "coal"',
        'return "trim" if len(state["report"]) > 5 else END',
        "`by_length` read",
        'return {"report": state["report"][:5]}',
        "Mind the cut.",
        "The run took 2 steps.",
        "# flow.py, line 4\ndef draft(state):",
    ):
        assert part in text
    assert "````text\nuser: Draft ``` coal\n````" in text

    ollama.close()
    shutil.move("team", "colleague")
    monkeypatch.chdir("colleague/docs")
    Path("../flow.py").write_text(PROJECT.replace(old, new) if old else PROJECT)
    if change is None:
        capsys.readouterr()
        run_cells("tour.ipynb")
        assert capsys.readouterr().out == "The code still does what is shown.\n"
    else:
        with pytest.raises(AssertionError, match=change):
            run_cells("tour.ipynb")


def test_a_long_loop_is_folded(bench):
    graph = looping(lambda state: {"count": state["count"] + 1}, lambda state: state["count"] > 9)
    lesson = bench.debug(graph, {"count": 0}).resume().to_notebook("loop.ipynb", graph="app:graph")
    starts = [cell.source.partition("\n")[0] for cell in nbformat.read(lesson, 4).cells[3:7]]
    assert [each[:9] for each in starts] == ["## Step 1", "## Step 2", "<details>", "## Step 1"]
    assert "Steps 3 to 9" in starts[2]


def step_of(lesson, number):
    cells = nbformat.read(lesson, 4).cells
    return next(cell.source for cell in cells if cell.source.startswith(f"## Step {number}:"))


class Inbox(TypedDict):
    mails: list[str]
    sent: int


def inbox():
    def send(state):
        return {**state, "sent": state["sent"] + 1}

    def count(state):
        return {"sent": state["sent"]}

    def take(state):
        state["mails"].pop()
        return "done"

    graph = StateGraph(Inbox).add_sequence([send, count]).add_edge(START, "send")
    return graph.add_conditional_edges("count", take, {"again": "send", "done": END}).compile()


def test_what_was_read_is_the_value_from_before_it_was_changed_in_place(bench):
    run = bench.debug(inbox(), {"mails": ["a", "b"], "sent": 0}).resume()
    assert run.routes.read.item() == {"mails": ["a", "b"]}


def test_a_step_tells_its_changes_from_idle_writes_edits_and_changes_in_place(bench):
    run = bench.debug(inbox(), {"mails": ["a", "b"], "sent": 0}).step().edit({"sent": 7}).resume()
    lesson = run.to_notebook("inbox.ipynb", graph="app:graph")
    first, second = step_of(lesson, 1), step_of(lesson, 2)
    assert "**It wrote:**\n\n```text\nsent = 1\n```\n\nIt wrote `mails` with no change." in first
    assert "A fixed edge leads on to `count`." in first
    assert "edited the state:**\n\n```text\nsent = 7\n" in first
    assert "next: `send` or the end?" in second and "To the end, by the edge `done`." in second
    assert 'alters a list in place:\n\n```text\nmails = ["a"]\n' in second
    assert "in place" not in first


def test_a_lesson_shows_an_approval_and_the_tools_own_code(bench, shop):
    run = bench.debug(shop.graph, {"messages": ["Refund 108."]}).resume().answer(APPROVE).resume()
    lesson = run.to_notebook("refund.ipynb", graph="shop")
    assert 'answer = {"decisions": [{"type": "approve"}]}' in step_of(lesson, 2)
    assert 'asked = {"action_requests"' in step_of(lesson, 2)
    assert 'assistant: calls refund({"order": 108})' in step_of(lesson, 4)
    assert "`messages`, which in this step went from 3 to 4 items." in step_of(lesson, 4)
    assert "LangChain supplies it." in step_of(lesson, 4)
    assert "INSERT INTO refunds" in step_of(lesson, 3)
    run_cells(lesson)
    assert shop.refunds == [108]


def test_the_command_makes_a_lesson_of_the_support_project(shop):
    assert not app(["tour", "shop", "Where is order 101?"], standalone_mode=False)
    assert "Order 101 is a lamp" in Path("tour.ipynb").read_text()
    run_cells("tour.ipynb")


def test_a_lesson_holds_a_router_to_its_sends_and_not_to_its_lots(bench):
    def graph(payloads):
        def fan(state):
            return [Send("work", payload) for payload in payloads]

        built = StateGraph(AsDict).add_node("work", lambda state: {})
        built.add_node("heads", lambda state: {}).add_node("tails", lambda state: {})
        lots = itertools.cycle(["heads", "tails"])
        built.add_conditional_edges("work", lambda state: next(lots), ["heads", "tails"])
        return built.add_conditional_edges(START, fan, ["work"]).compile()

    run = bench.debug(graph([{"amount": 1}]), {"amount": 0}).resume()
    claimed = claims.of(run._observed())
    check_lesson(bench.open(run.id, graph([{"amount": 1}])), claimed)
    assert run.routes.read.tolist() == [{}, None]
    with pytest.raises(AssertionError, match="another route"):
        check_lesson(bench.open(run.id, graph([{"sum": 1}])), claimed)


def test_an_agent_reads_its_own_fields_and_not_the_whole_state(bench):
    agent = wb.Agent("decide", "Decide on {{ amount }}.", reads=["amount"], writes=["decision"])
    graph = StateGraph(AsDict).add_node(agent).add_edge(START, "decide").compile()
    given, open_to_all = {"amount": 9, "claimant": "ada"}, wb.Variant(config={"isolation": False})
    reads = bench.debug(graph, given).resume().reads
    assert (reads.fields.item(), reads.whole.item()) == (("amount",), False)
    assert bench.debug(graph, given, variant=open_to_all).resume().reads.whole.item()


def test_a_failed_runs_lesson_says_so_first_and_ends_with_the_code_that_did_not_run(bench):
    def divide(state):
        return {"count": 1 // state["count"]}

    def report(state):
        return {"topic": "never written"}

    run = bench.debug(chain(divide, report), {"count": 0})
    with pytest.raises(ZeroDivisionError):
        run.resume()
    cells = nbformat.read(run.to_notebook("failed.ipynb", graph="app:graph"), 4).cells
    (ending,) = (cell.source for cell in cells if cell.source.startswith("## At the end"))
    assert "**The run failed** in step 1." in cells[0].source
    assert "count = 0" in ending and "never written" in ending and "1 //" not in ending


def test_a_router_with_no_name_of_its_own_is_named_for_what_it_is(bench):
    def towards(state, end):
        return end

    for router, name in ((lambda state: END, "lambda"), (partial(towards, end=END), "towards")):
        graph = StateGraph(Notes).add_node("work", lambda state: None).add_edge(START, "work")
        run = bench.debug(graph.add_conditional_edges("work", router).compile(), {"topic": ""})
        assert run.resume().routes.router.tolist() == [name]
