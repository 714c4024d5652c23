"""What importing the workbench, and shipping a Variant, does to a process."""

import json
import subprocess
import sys

import pytest

PROLOGUE = """
import asyncio, concurrent.futures, http.client, json, socket, subprocess, sys, threading
import httpcore, httpx, langchain_core.tools, langchain_ollama, langgraph.graph

def functions():
    found = {}
    for name, module in list(sys.modules.items()):
        for key, value in list(getattr(module, "__dict__", {}).items()):
            if isinstance(value, type) and value.__module__ == name:
                found |= {f"{name}.{key}.{part}": each for part, each in vars(value).items()}
            found[f"{name}.{key}"] = value
    return {name: value for name, value in found.items() if callable(value)}

before = functions()
import workbench as wb
"""
EPILOGUE = """
after = functions()
replaced = [name for name in before if after.get(name) is not before[name]]
print(json.dumps([sorted(replaced), sorted(sys.modules)]))
"""
GRAPH = """
from langchain_ollama import ChatOllama
from langgraph.graph import START, MessagesState, StateGraph
llm = ChatOllama(model="stand-in", base_url={url!r})
builder = StateGraph(MessagesState).add_node("say", lambda s: {{"messages": llm.invoke("Hi")}})
graph = builder.add_edge(START, "say").compile()
wb.Variant(system={{"say": "Be brief."}}).apply(graph).invoke({{"messages": []}})
"""
HTTPX = {"Client.send", "AsyncClient.send", "HTTP11Connection.handle_request"}
HEAVY = ("sqlalchemy", "alembic", "pandas", "anywidget", "ipywidgets", "workbench.store.database")


def effects_of(code):
    """The functions that it replaces, and the modules that are loaded afterwards."""
    command = [sys.executable, "-c", PROLOGUE + code + EPILOGUE]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    replaced, modules = json.loads(done.stdout)
    return {".".join(name.split(".")[-2:]) for name in replaced}, modules


def test_importing_replaces_nothing_and_loads_only_the_errors():
    replaced, modules = effects_of("")
    assert replaced == set()
    assert [name for name in modules if "workbench" in name] == ["workbench", "workbench.errors"]


def test_a_graph_that_carries_a_variant_needs_no_database_engine_or_view(ollama):
    replaced, modules = effects_of(GRAPH.format(url=ollama.url))
    assert ollama.requests[-1]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert replaced == {*HTTPX, "HTTPConnection.putrequest"}
    rooms = ("workbench.engine", "workbench.history", "workbench.rehearsal", "workbench.views")
    assert [name for name in modules if name.startswith(HEAVY + rooms)] == []


@pytest.mark.parametrize("code", ["wb.chat_model()", "wb.Agent('say', 'Say hello.').ask()"])
def test_a_chat_model_and_an_agent_hook_only_the_http_clients(ollama, code):
    replaced, _ = effects_of(code)
    assert replaced == HTTPX
