"""Taking up the present code of a graph that was built in a cell, or imported by hand."""

import sys
from types import ModuleType

import pytest

import workbench as wb
from tests.support.ollama import Reply
from tests.support.projects import agent, said, write
from workbench.project.loader import has_changed, reloaded

START = """
from functools import partial, wraps
from typing import TypedDict
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

class State(TypedDict, total=False):
    said: str

def one(node):
    return StateGraph(State).add_node("say", node).add_edge(START, "say").compile()

def logged(function):
    @wraps(function)
    def wrapper(state):
        return function(state)
    return wrapper
"""
SAY = "def say(state): return {{'said': {!r}}}"
GRAPHS = {
    "node": (SAY, "one(say)"),
    "subgraph": (SAY, "one(one(say))"),
    "partial": ("def say(state, end): return {{'said': {!r} + end}}", "one(partial(say, end=''))"),
    "decorated": ("@logged\n" + SAY, "one(say)"),
    "helper": ("def words(): return {!r}", "one(lambda state: {'said': words()})"),
    "entrypoint": (SAY, "entrypoint()(say)"),
    "router": (
        "def route(state): return {!r}",
        "StateGraph(State).add_node('old', lambda s: {'said': 'old'})"
        ".add_node('new', lambda s: {'said': 'new'}).add_conditional_edges(START, route).compile()",
    ),
}


@pytest.fixture
def cell(monkeypatch):
    """Runs code as a notebook does, and returns its graph."""
    notebook = ModuleType("__main__")
    notebook._ih = []
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def run(code):
        notebook._ih.append(code)
        exec(code, vars(notebook))
        return vars(notebook).get("graph")

    run(START)
    return run


@pytest.mark.parametrize("kind", GRAPHS)
def test_a_function_that_is_defined_again_is_taken_up(bench, cell, kind):
    definition, building = GRAPHS[kind]
    graph = cell(f"{definition.format('old')}\ngraph = {building}")
    assert (said(graph), has_changed(graph), reloaded(graph)) == ("old", False, graph)
    cell(definition.format("new"))
    after = reloaded(graph)
    assert (said(after), has_changed(after)) == ("new", False)
    assert bench.debug(after, {}).resume().output == {"said": "new"}
    if kind != "helper":  # Python looks that up on each call.
        assert (has_changed(graph), said(graph)) == (True, "old")


def test_an_agents_tool_is_taken_up_with_its_description(cell, ollama):
    definition = '@tool\ndef price(item: str):\n    "The {0} price."\n    return "{0}"\n'
    building = """
import workbench
from langchain.agents import create_agent
graph = create_agent(workbench.chat_model(), [price])"""
    graph = cell(definition.format("old") + building)
    cell(definition.format("new"))
    asks = Reply("", tool_calls=[("price", {"item": "kelp"})])
    ollama.script = lambda request: asks if len(request["messages"]) == 1 else "Done."
    for each, words in ((reloaded(graph), "new"), (graph, "old")):
        assert each.invoke({"messages": ["Kelp?"]})["messages"][2].text == words
        assert ollama.requests[-1]["tools"][0]["function"]["description"] == f"The {words} price."


def test_an_agents_middleware_is_taken_up(cell, ollama):
    definitions = """
@dynamic_prompt
def told(request): return "{0} prompt"
@before_model
def first(state, runtime): return dict(messages=["{0} message"])
"""
    cell("import workbench; from langchain.agents import create_agent")
    cell("from langchain.agents.middleware import before_model, dynamic_prompt")
    cell(definitions.format("old"))
    graph = cell("graph = create_agent(workbench.chat_model(), middleware=[told, first])")
    cell(definitions.format("new"))
    for each, word in ((reloaded(graph), "new"), (graph, "old")):
        each.invoke({"messages": []})
        sent = [message["content"] for message in ollama.requests[-1]["messages"]]
        assert sent == [f"{word} prompt", f"{word} message"]


def test_the_whole_cell_may_be_run_again(cell):
    graph = cell(SAY.format("old") + "\ngraph = one(say)")
    cell(START + SAY.format("new") + "\ngraph = one(say)")
    assert said(reloaded(graph)) == "new"


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (SAY.format("") + "\ngraph = one(say)", "async def say(state): ...", "in another way"),
        (
            "def build(): return one(lambda s: {'said': 'old'})\ngraph = build()",
            "def build(): return one(lambda s: {'said': 'new'})",
            r"build\(\) has been defined again.*Run the cell that builds the graph",
        ),
        (SAY.format("") + "\ngraph = one(say)", "class State(TypedDict): more: str", "class State"),
        ("graph = one(lambda s: {'said': 1})", "graph = one(lambda s: {'said': 2})", "as `graph`"),
    ],
)
def test_a_change_that_needs_a_new_graph_says_what_to_run(cell, first, second, message):
    graph = cell(first)
    cell(second)
    with pytest.raises(wb.WorkbenchError, match=message):
        reloaded(graph)


def test_a_graph_that_was_imported_by_hand_is_loaded_from_its_module(cell):
    write({"agent.py": agent(), "prompts.py": "WORDS = 'old'"})
    graph = cell("from agent import graph")
    assert not has_changed(graph)
    write({"prompts.py": "WORDS = 'new'"})
    assert has_changed(graph)
    assert (said(reloaded(graph)), said(graph)) == ("new", "old")


def test_the_advice_for_a_file_that_a_cell_imported_can_be_pasted(cell):
    write({"prompts.py": "WORDS = 'old'"})
    building = "from prompts import WORDS\ngraph = one(lambda state: {'said': WORDS})"
    graph = cell(building)
    assert not has_changed(graph)
    write({"prompts.py": "WORDS = 'newer'"})
    with pytest.raises(wb.WorkbenchError, match=r"prompts\.py has changed") as caught:
        reloaded(graph)
    cell(str(caught.value).split("\n\n")[1].strip())
    assert said(reloaded(cell(building))) == "newer"
