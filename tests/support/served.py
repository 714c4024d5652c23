"""Graphs for the service to serve."""

from pathlib import Path

from langgraph.types import interrupt

import workbench as wb
from tests.support.graphs import chain
from workbench.agents import Toolbox, node, side_effect

llm = wb.chat_model(temperature=0)


async def ask(state):
    return {"facts": [(await llm.ainvoke(state["topic"])).text]}


def write(state):
    return {"report": "; ".join(state["facts"])}


def fail(state):
    if not Path("mended").exists():
        raise RuntimeError("secret internals")
    return {"report": "mended"}


@side_effect
def send(topic: str, idempotency_key: str) -> None:
    with Path("sent.txt").open("a") as file:
        file.write(f"{topic} {idempotency_key}\n")


@node(reads=["topic"], writes=["facts"])
def deliver(state):
    Toolbox([send]).use("send", topic=state["topic"])
    return {"facts": [str(llm.invoke(f"sent {state['topic']}").text)]}


echo = chain(ask, write, name="echo")
approval = chain(("approve", lambda state: {"report": interrupt("May I?")}))
broken = chain(fail)
sender = chain(ask, deliver, write)
