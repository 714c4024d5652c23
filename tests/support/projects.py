"""Small projects, written into the working folder."""

import json
import subprocess
from pathlib import Path
from textwrap import dedent

AGENT = """
from typing import TypedDict
from langgraph.graph import START, StateGraph
{top}

class State(TypedDict, total=False):
    said: str

def say(state):
    {body}
    return {{"said": WORDS}}

graph = StateGraph(State).add_node(say).add_edge(START, "say").compile({compiled})
"""


def agent(top="from prompts import WORDS", body="pass", compiled=""):
    return AGENT.format(top=top, body=body, compiled=compiled)


def write(files, folder="."):
    for name, text in files.items():
        file = Path(folder, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text))


def project(folder, source=None, words="old", **more):
    """Its graph says the words in `prompts.py`."""
    described = {"dependencies": ["."], "graphs": {"a": "./agent.py:graph"}, "env": ".env"}
    files = {"agent.py": source or agent(), "prompts.py": f"WORDS = {words!r}"}
    write({"langgraph.json": json.dumps(described | more), **files}, folder)
    return folder


def said(graph):
    return graph.invoke({})["said"]


def git(*arguments):
    who = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    done = subprocess.run(["git", *who, *arguments], check=True, capture_output=True, text=True)
    return done.stdout


def commit():
    git("init")
    git("add", "--all")
    git("commit", "--message", "Work")
