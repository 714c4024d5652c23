"""Which fields take an edit as messages."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AnyMessage
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages


def keep_error_messages(old, new):
    return old + new


@pytest.mark.parametrize(
    ("kind", "becomes"),
    [
        (Annotated[list[str], keep_error_messages], "str"),
        (Annotated[list, keep_error_messages], "str"),
        (Annotated[list, add_messages], "HumanMessage"),
        (Annotated[list, add_messages(format="langchain-openai")], "HumanMessage"),
        (Annotated[list[AnyMessage], operator.add], "HumanMessage"),
    ],
)
def test_text_becomes_a_message_only_in_a_field_of_messages(bench, kind, becomes):
    graph = StateGraph(TypedDict("State", {"log": kind}))
    graph.add_node("work", lambda state: {}).add_edge(START, "work")
    run = bench.debug(graph.compile(), {"log": []}).edit({"log": ["disk full"]})
    assert [type(item).__name__ for item in run.state["log"]] == [becomes]
