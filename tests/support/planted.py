"""Graphs with a fault planted at a known node, and a stand-in model that commits it."""

import operator
import random
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from tests.support.graphs import chain, looping, model
from tests.support.ollama import prompt_of


class Work(TypedDict, total=False):
    topic: str
    text: str
    aside: str
    count: int
    parts: Annotated[list[str], operator.add]


@dataclass
class Planted:
    graph: object
    places: dict  # by the label in a prompt: its step and its node


def script(*faults, rescue=0.5):
    """The faulty labels get a bad reply, always at temperature 0 and else by chance.

    Damage is handed on. Good replies differ by seed and model, so every step of a fork differs.
    """

    def reply(request):
        prompt, options = prompt_of(request), request.get("options", {})
        dice = random.Random(f"{prompt} {options.get('seed')} {request['model']}")
        unlucky = not options.get("temperature") or dice.random() > rescue
        commits = prompt.split(":")[0] in faults and request["model"] == "stand-in" and unlucky
        return f"{'BAD' if commits or 'BAD' in prompt else 'fine'} {dice.randrange(1000)}"

    return reply


def is_right(output, case):
    return "BAD" not in output["text"]


def shapes(length=6):
    llm = model()

    def ask(label, text):
        return llm.invoke(f"{label}: {text}").text

    def link(name):
        def node(state):
            text = ask(name, state.get("text", state["topic"]))
            return {"text": text, "aside": text.split()[-1]}

        return name, node

    def work(state):
        count = state.get("count", 0) + 1
        return {"text": ask(f"pass{count}", state.get("text", state["topic"])), "count": count}

    def part(name):
        return lambda state: {"parts": [ask(name, state["text"])]}

    def join(state):
        return {"text": ask("join", " ".join(state["parts"]))}

    def around_a_fan():
        graph = StateGraph(Work).add_node(*link("plan")).add_node(join)
        return graph.add_edge(START, "plan").add_edge("join", END)

    fan, branches = around_a_fan(), ["left", "middle", "right"]
    for name in branches:
        fan.add_node(name, part(name)).add_edge("plan", name)
    fan.add_edge(branches, "join")
    sends = around_a_fan().add_node("worker", lambda sent: part(sent["aside"])(sent))
    sends.add_conditional_edges(
        "plan", lambda state: [Send("worker", {**state, "aside": name}) for name in branches]
    )
    sends.add_edge("worker", "join")
    ends = {"plan": (1, "plan"), "join": (3, "join")}
    names = [f"n{n}" for n in range(1, length + 1)]
    inner = chain(*map(link, ["x", "y", "z"]), state=Work)
    return {
        "chain": Planted(
            chain(*map(link, names), state=Work),
            {name: (step, name) for step, name in enumerate(names, start=1)},
        ),
        "loop": Planted(
            looping(work, lambda state: state["count"] == length, Work),
            {f"pass{step}": (step, "work") for step in range(1, length + 1)},
        ),
        "fan": Planted(fan.compile(), ends | {name: (2, name) for name in branches}),
        "sends": Planted(sends.compile(), ends | dict.fromkeys(branches, (2, "worker"))),
        "subgraph": Planted(
            chain(link("first"), ("inner", inner), link("last"), state=Work),
            {"first": (1, "first"), "last": (3, "last")} | {n: (2, f"inner/{n}") for n in "xyz"},
        ),
    }
