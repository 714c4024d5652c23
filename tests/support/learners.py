"""A made-up sorting task, and stand-in models that examples do or do not help."""

import json
import random

from tests.support.graphs import chain, model
from tests.support.planted import Work

KINDS = ["red_thing", "green_thing", "blue_thing"]


def cases(count=40):
    return [{"topic": f"item{n} code{n % 3}", "text": KINDS[n % 3]} for n in range(count)]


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
