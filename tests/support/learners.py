"""A made-up sorting task, and stand-in models that examples do or do not help."""

import json
import random
from pathlib import Path

from tests.support.graphs import chain, model
from tests.support.planted import Work

KINDS = ["red_thing", "green_thing", "blue_thing"]
APP = """\
import json
from typing import TypedDict

from langgraph.graph import StateGraph

import workbench as wb

llm = wb.chat_model(temperature=0)


class Ticket(TypedDict):
    text: str
    category: str


def sort(state):
    reply = llm.invoke(f"Sort this. {state['text']}")
    return {"category": json.loads(reply.text)["kind"].replace(" ", "_")}


graph = StateGraph(Ticket).add_node(sort).set_entry_point("sort").compile()
"""


def cases(count=40):
    return [{"topic": f"item{n} code{n % 3}", "text": KINDS[n % 3]} for n in range(count)]


def write_project():
    """A user's app.py and tickets.csv, in the current folder."""
    Path("app.py").write_text(APP)
    rows = (f"{case['topic']},{case['text']}\n" for case in cases(24))
    Path("tickets.csv").write_text("text,category\n" + "".join(rows))


def sorter(preamble="", tidy=False):
    llm = model()

    def clean(state):
        return {"topic": llm.invoke(f"Repeat: {state['topic']}").text}

    def sort(state):
        reply = llm.invoke(f"{preamble}Sort this. {state['topic']}").text
        return {"text": json.loads(reply)["kind"].replace(" ", "_")}

    return chain(*([clean] if tidy else []), sort, state=Work)


def answer(kind):
    return json.dumps({"kind": kind.replace("_", " ")})


def learner(request):
    """It knows the first kind alone, and any other from an example with the same code."""
    *shown, last = [message["content"] for message in request["messages"]]
    if last.startswith("Repeat: "):
        return last.removeprefix("Repeat: ")
    taught = {asked[-5:]: said for asked, said in zip(shown[-2::-2], shown[::-2], strict=False)}
    return taught.get(last[-5:], answer(KINDS[0]))


def guesser(salt):
    """No prompt is better than another: each request gets a kind at random."""
    return lambda request: answer(random.Random(f"{salt}{request}").choice(KINDS))
