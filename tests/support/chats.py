"""A made-up chat that goes on by itself, for measuring what long conversations cost."""

import random

from langchain_core.messages import HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph

from tests.support.graphs import model

LIMITLESS = {"recursion_limit": 100_000}
_letters = random.Random(0)
_WORDS = [
    "".join(_letters.choices("abcdefghijklmnopqrstuvwxyz", k=_letters.randint(2, 9)))
    for _ in range(20_000)
]


def prose(seed, characters=290):
    """Random words, which compress less than real text does."""
    return " ".join(random.Random(str(seed)).choices(_WORDS, k=characters // 3))[:characters]


def chat(turns, characters=290):
    """Each turn is two steps: a person says something, and the model gets the whole history."""
    llm = model()

    def person(state):
        return {"messages": [HumanMessage(prose(len(state["messages"]), characters))]}

    def assistant(state):
        return {"messages": [llm.invoke(state["messages"])]}

    def more(state):
        return "person" if len(state["messages"]) < 2 * turns else END

    graph = StateGraph(MessagesState).add_sequence([person, assistant]).add_edge(START, "person")
    return graph.add_conditional_edges("assistant", more, ["person", END]).compile()
