"""A graph that carries a Variant, and whose nodes are chains."""

import asyncio

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import START, StateGraph

import workbench as wb
from tests.support.graphs import Notes, model


async def streamed(graph, input):
    return [each async for each in graph.astream(input, stream_mode="messages")]


WAYS = {
    "invoke": lambda graph, input: graph.invoke(input),
    "ainvoke": lambda graph, input: asyncio.run(graph.ainvoke(input)),
    "astream": lambda graph, input: asyncio.run(streamed(graph, input)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_inner", [False, True])
def test_an_override_reaches_the_model_of_its_own_node_alone(ollama, way, is_inner):
    builder = StateGraph(Notes)
    for name in ("first", "second", "third"):
        template = ChatPromptTemplate([("user", name + " {topic}")])
        builder.add_node(name, template | model() | (lambda reply: {"facts": [reply.text]}))
    builder.add_edge(START, "first").add_edge("first", "second").add_edge("second", "third")
    graph = wb.Variant(system={"second": "Be brief."}).apply(builder.compile())
    if is_inner:
        graph = StateGraph(Notes).add_node("inner", graph).add_edge(START, "inner").compile()
    WAYS[way](graph, {"topic": "coal"})
    firsts = [request["messages"][0]["content"] for request in ollama.requests]
    assert firsts == ["first coal", "Be brief.", "third coal"]
