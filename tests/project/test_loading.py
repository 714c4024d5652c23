"""Loading the graphs of made-up projects."""

import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app, arguments

SOURCE = """
import os
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_store
from langgraph.graph import START, StateGraph

from .words import GREETING

WHO = os.environ.get("SHOP_OWNER", "nobody")
closed = []


class State(TypedDict):
    topic: str
    report: str


def greet(state):
    return {"report": f"{GREETING} {WHO}" + " (closed)" * len(closed)}


def remember(state):
    get_store().put(("topics",), state["topic"], {})
    return {"report": "kept"}


builder = StateGraph(State).add_node(greet).add_edge(START, "greet")
graph = builder.compile()
memory = StateGraph(State).add_node(remember).add_edge(START, "remember").compile()


@dataclass
class Context:
    tone: str = "kindly"


def speak(state, runtime):
    return {"report": runtime.context.tone}


toned = StateGraph(State, context_schema=Context).add_node(speak).add_edge(START, "speak")


def plain():
    return graph


def configured(settings: RunnableConfig):
    assert settings["configurable"] == {}
    return builder


async def waiting(config):
    return graph


@contextmanager
def connected():
    try:
        yield graph
    finally:
        closed.append(True)


@asynccontextmanager
async def connected_later(config):
    try:
        yield graph
    finally:
        closed.append(True)


def needy(llm):
    return graph
"""
FILE = "./src/shop/graph.py"


@pytest.fixture(autouse=True)
def project():
    package = Path("my project/src/shop")
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "words.py").write_text("GREETING = 'Hello'")
    (package / "graph.py").write_text(SOURCE)
    Path("my project/.env").write_text("SHOP_OWNER=Ada")
    describe(agent=f"{FILE}:graph")


def describe(more=None, **graphs):
    described = {"dependencies": [".", "numpy"], "graphs": graphs, "env": "./.env", **(more or {})}
    Path("my project/langgraph.json").write_text(json.dumps(described))


def report(bench, *where):
    return bench.debug(wb.load_graph(*where), {"topic": "kelp"}).resume().output["report"]


@pytest.mark.parametrize("where", ["my project", "my project/langgraph.json", "my project:agent"])
def test_a_project_is_imported_after_its_env_file_is_read(bench, where):
    assert report(bench, where) == "Hello Ada"


def test_a_variable_that_is_set_wins_over_the_projects(bench):
    os.environ["SHOP_OWNER"] = "Grace"
    assert report(bench, Path("my project")) == "Hello Grace"


def test_the_longer_forms_of_a_graph_and_of_env_are_read(bench):
    more = {"env": {"SHOP_OWNER": "Mary"}, "dependencies": ["./src"]}
    describe(more, agent={"path": "shop.graph:graph", "description": "Greets"})
    assert report(bench, "my project") == "Hello Mary"


@pytest.mark.parametrize(
    "name", ["graph", "builder", "plain", "configured", "waiting", "connected", "connected_later"]
)
def test_every_kind_of_factory_gives_its_graph_and_stays_open(bench, name):
    assert report(bench, f"my project/{FILE}", name) == "Hello nobody"


def test_a_project_gets_the_store_that_the_server_would_give_it(bench):
    describe({"store": {"index": {"dims": 8}}}, memory=f"{FILE}:memory")
    with pytest.warns(wb.WorkbenchWarning, match="not ranked by meaning"):
        assert report(bench, "my project") == "kept"


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("my project", "name it. Choose from 'agent', 'needy', 'gone', 'word'"),
        ("my project:agnt", "Did you mean 'agent'"),
        ("my project:needy", "no arguments but `config`.*'llm'"),
        ("my project:gone", "There is no file .*gone.py"),
        ("my project:word", "Expected a compiled LangGraph, not a str"),
        ("my project/src", "There is no langgraph.json at"),
        (f"my project/{FILE}:grahp", "Did you mean 'graph'"),
        ("no_such_module:graph", "No module named 'no_such_module'"),
    ],
)
def test_a_mistake_is_named(where, message):
    describe(agent=f"{FILE}:graph", needy=f"{FILE}:needy", gone="gone.py:x", word=f"{FILE}:WHO")
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.load_graph(where)


@pytest.mark.parametrize(("text", "message"), [("{", "line 1"), ("{}", "graphs: Field required")])
def test_a_damaged_project_file_is_named(text, message):
    Path("my project/langgraph.json").write_text(text)
    with pytest.raises(wb.WorkbenchError, match=f"langgraph.json.*{message}"):
        wb.load_graph("my project")


def test_another_module_of_the_same_name_is_never_taken_for_the_file():
    Path("json.py").write_text("loads = None")
    with pytest.raises(wb.WorkbenchError, match="the name 'json' belongs to"):
        wb.load_graph("json.py:loads")


def test_the_commands_load_a_project_and_need_no_ollama_for_it(ollama, monkeypatch):
    ollama.close()
    monkeypatch.setattr("workbench.models.servers.launcher.ollama_program", lambda: None)
    result = CliRunner().invoke(app, ["run", "my project", "kelp"], catch_exceptions=False)
    assert result.stdout == "Hello Ada\n"
    describe(agent=f"{FILE}:graph", other=f"{FILE}:plain")
    served = arguments.Sources(None, None, None, None, None).catalogue(["my project"])
    assert list(served) == ["agent", "other"]


def test_a_command_gives_a_context_its_defaults():
    describe(agent=f"{FILE}:toned")
    result = CliRunner().invoke(app, ["run", "my project", "kelp"], catch_exceptions=False)
    assert result.stdout == "kindly\n"
