"""Small graphs that know nothing of the workbench."""

import operator
import os
import time
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_ollama import ChatOllama
from langgraph.graph import END, START, StateGraph


class Notes(TypedDict, total=False):
    topic: str
    count: int
    facts: Annotated[list[str], operator.add]
    report: str


def chain(*nodes, state=Notes, **options):
    graph = StateGraph(state).add_sequence(nodes)
    first = nodes[0][0] if isinstance(nodes[0], tuple) else nodes[0].__name__
    return graph.add_edge(START, first).compile(**options)


def model(**options):
    url = os.environ["OLLAMA_BASE_URL"]
    return ChatOllama(**{"model": "stand-in", "base_url": url, "temperature": 0, **options})


def writer(**options):
    """collect, until there are two facts, then write."""
    llm = model(**options)

    def collect(state):
        """Finds one more fact."""
        question = f"fact {len(state['facts'])} on {state['topic']}"
        return {"facts": [llm.invoke(question).text]}

    def write(state):
        return {"report": llm.invoke(f"Write briefly: {'; '.join(state['facts'])}").text}

    def enough(state):
        return "enough" if len(state["facts"]) >= 2 else "too few"

    graph = StateGraph(Notes).add_node(collect).add_node(write).add_edge(START, "collect")
    graph.add_conditional_edges("collect", enough, {"too few": "collect", "enough": "write"})
    return graph.add_edge("write", END).compile()


def looping(body, until, state=Notes):
    graph = StateGraph(state).add_node("work", body).add_edge(START, "work")
    graph.add_conditional_edges("work", lambda s: END if until(s) else "work", ["work", END])
    return graph.compile()


def diary():
    """Three nodes that log each execution to a file. `b` waits while the file `hold` exists."""

    def step(name):
        def node(state):
            with Path("diary.txt").open("a") as file:
                file.write(name)
            while name == "b" and Path("hold").exists():
                time.sleep(0.02)
            return {"facts": [model().invoke(name).text]}

        return name, node

    return chain(*map(step, "abc"))
