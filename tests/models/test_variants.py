"""What each override changes, under a Bench and in a graph that carries it."""

import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

import workbench as wb
from tests.support.calling import (
    ask,
    by_invoke,
    by_openai,
    openai_model,
    saying,
    stored_calls,
)
from tests.support.graphs import Notes, chain, model, writer
from workbench.models.policy import CallEdit
from workbench.run import fork_before
from workbench.variant.application import merged_context
from workbench.variant.record import restored

BOTH = pytest.mark.parametrize("llm", [model, openai_model])


@tool
def pay(euros: int) -> str:
    """Pays."""
    return f"Paid {euros}."


def turns(request):
    return [(message["role"], message["content"]) for message in request["messages"]]


@BOTH
@pytest.mark.parametrize("own", [[], [("system", "Be a clerk.")]])
def test_system_and_examples_come_first_and_leave_the_rest(bench, ollama, llm, own):
    node = saying(llm(), [*own, ("user", "Be a clerk.")])
    run = ask(bench, node, system={"say": "French."}, examples={"say": [("a", "b")]}).resume()
    added = [("system", "French."), ("user", "a"), ("assistant", "b")]
    assert turns(ollama.requests[0]) == [*added, ("user", "Be a clerk.")]
    assert stored_calls(run)[0].details["used"] == [["system", "say"], ["examples", "say"]]


@BOTH
def test_a_replace_reports_the_messages_that_it_hit(bench, ollama, llm):
    prompt = [
        ("system", "Be brief."),
        ("user", "Hi"),
        ("user", [{"type": "text", "text": "brief"}]),
    ]
    run = ask(bench, saying(llm(), prompt), replace={"say": {"brief": "long"}}).resume()
    assert "brief" not in str(ollama.requests[0])
    hits = [["say", "brief", 0, "system"], ["say", "brief", 2, "user"]]
    assert stored_calls(run)[0].details["hits"] == hits


@BOTH
def test_a_tool_is_described_anew(bench, ollama, llm):
    ask(bench, saying(llm().bind_tools([pay])), tools={"pay": "Sends money."}).resume()
    function = ollama.requests[0]["tools"][0]["function"]
    assert (function["description"], function["parameters"]["required"]) == (
        "Sends money.",
        ["euros"],
    )


def test_an_agent_is_told_the_new_description_of_its_tool(bench, ollama):
    agent = wb.Agent("say", "On {{ topic }}", reads=["topic"], writes="report", tools=[pay])
    run = ask(bench, ("say", agent), tools={"pay": "Sends money."}).resume()
    assert "pay(euros): Sends money." in ollama.prompts[0]
    assert stored_calls(run)[0].details["used"] == [["tools", "pay"]]


def test_a_nodes_own_options_and_thinking_reach_it_alone(bench, ollama):
    variant = wb.Variant(options={"top_k": 1, "write": {"top_k": 9}}, think={"write": False})
    bench.debug(writer(), {"topic": "x"}, variant=variant).resume()
    sent = [(request["options"]["top_k"], request.get("think")) for request in ollama.requests]
    assert sent == [(1, None), (1, None), (9, False)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"promts": {}}, "Did you mean 'prompts'"),
        ({"options": {"temprature": 1}}, "Did you mean 'temperature'"),
        ({"options": {"write": {"temprature": 1}}}, "Did you mean 'temperature'"),
        ({"options": {"mirostat": 1}}, "no longer reads"),
        ({"options": {"temperature": "0.7"}}, "takes a number, not '0.7'"),
        ({"options": {"write": {"min_p": float("nan")}}}, "takes a number"),
        ({"options": {"seed": True}}, "takes a whole number"),
        ({"options": {"num_ctx": 0.5}}, "takes a whole number"),
        ({"options": {"stop": "END"}}, "takes a list of texts"),
        ({"think": "hard"}, "'low', 'medium' or 'high'"),
        ({"examples": {"write": ["asked", "answered"]}}, "asked, answered"),
    ],
)
def test_an_override_that_could_not_work_is_refused(overrides, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Variant(**overrides)


def test_a_variant_survives_being_stored(bench):
    variant = wb.Variant(
        think=False, examples={"write": [("a", "b")]}, options={"write": {"seed": 1}}
    )
    assert wb.Variant.model_validate_json(variant.model_dump_json()) == variant
    assert wb.Variant(**variant.overrides()) == variant
    assert restored({"options": {"mirostat": 1}}).options == {"mirostat": 1}


def test_an_edit_reaches_one_call_whatever_the_variant(bench, ollama):
    graph = chain(("a", by_invoke), ("b", by_invoke))
    run = bench.debug(graph, {"topic": ""}, variant=wb.Variant(options={"seed": 1})).resume()
    call = stored_calls(run)[0]
    edit = CallEdit.of(call, [{"role": "user", "content": "3"}])
    fork = fork_before(run, call.task, call.step, variant=wb.Variant(model="other"), edits=(edit,))
    assert fork.resume().calls.reply.tolist() == ["About 3", "About one two"]


RUNNERS = {
    "invoke": lambda graph, *given: graph.invoke(*given),
    "ainvoke": lambda graph, *given: asyncio.run(graph.ainvoke(*given)),
    "stream": lambda graph, *given: list(graph.stream(*given, stream_mode="values"))[-1],
    "batch": lambda graph, *given: graph.batch([given[0]])[0],
    "configured": lambda graph, *given: graph.with_config(tags=["x"]).invoke(*given),
}


@pytest.mark.parametrize("how", RUNNERS)
def test_an_applied_variant_gives_what_it_gave_under_a_bench(bench, ollama, tmp_path, how):
    graph = chain(("outer", writer()), ("last", by_openai))
    variant = wb.Variant(system={"outer/write": "Hm.", "last": "So."}, model={"collect": "other"})
    shipped = RUNNERS[how](variant.apply(graph), {"topic": "x"})
    sent = [(request["model"], turns(request)) for request in ollama.requests]
    assert shipped["report"] == "About So.\none two"
    assert graph.invoke({"topic": "x"})["report"] == "About one two"
    ollama.requests.clear()
    assert bench.debug(graph, {"topic": "x"}, variant=variant).resume().output == shipped
    assert [(request["model"], turns(request)) for request in ollama.requests] == sent


def test_an_applied_variant_stays_inside_its_graph(ollama):
    inner = wb.Variant(system={"say": "In."}, model="other").apply(chain(saying(model())))
    chain(("inner", inner), saying(model())).invoke({"topic": ""})
    for _ in inner.stream({"topic": ""}):
        model().invoke("between")
    assert ollama.prompts == ["In.\none two", "one two", "In.\none two", "between"]
    assert [request["model"] for request in ollama.requests] == ["other", "stand-in"] * 2


@pytest.mark.parametrize("node", ["wirte", "outer/wirte"])
def test_applying_an_override_for_a_misspelt_node_is_refused(node):
    with pytest.raises(wb.WorkbenchError, match=f"no node '{node}'.*Did you mean 'write'"):
        wb.Variant(system={node: "Hm."}).apply(chain(("outer", writer())))


def test_an_applied_variant_reaches_a_graph_that_a_node_builds(ollama):
    graph = chain(("outer", lambda state: writer().invoke(state)))
    wb.Variant(system={"outer/write": "Hm."}).apply(graph).invoke({"topic": "x"})
    assert ollama.prompts[-1].startswith("Hm.")


def test_an_applied_graph_can_be_debugged_and_varied_again(bench):
    graph = wb.Variant(system={"by_invoke": "A."}).apply(chain(by_invoke))
    variant = wb.Variant(replace={"by_invoke": {"A.": "B."}})
    run = bench.debug(graph, {"topic": ""}, variant=variant).resume()
    assert run.output["report"] == "About B.\none two"


@dataclass(frozen=True)
class Shop:
    name: str = "Tea"
    town: str = "Rye"


class CheckedShop(BaseModel):
    name: str = "Tea"
    town: str = "Rye"


@pytest.mark.parametrize("given", [Shop(town="Ely"), CheckedShop(town="Ely"), {"town": "Ely"}])
def test_an_applied_variant_sets_context_config_and_prompts(given):
    def node(state, config, runtime):
        values = {"shop": runtime.context, "given": config["configurable"]}
        return {"report": wb.prompt("p", "unused", **values)}

    schema = CheckedShop if isinstance(given, CheckedShop) else Shop
    graph = StateGraph(Notes, schema).add_node(node).add_edge(START, "node")
    template = "{{ shop.name }} {{ shop.town }} {{ given.n }} {{ given.thread_id }}"
    variant = wb.Variant(context={"name": "Jam"}, config={"n": 2}, prompts={"p": template})
    shipped = variant.apply(graph.compile(InMemorySaver()))
    config = {"configurable": {"thread_id": "t", "n": 1}}
    assert shipped.invoke({"topic": ""}, config, context=given)["report"] == "Jam Ely 2 t"
    assert shipped.get_state(config).values["report"] == "Jam Ely 2 t"
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'name'"):
        merged_context(given, {"nmae": "Jam"}, schema)


def test_a_variant_applies_to_a_prebuilt_agent(ollama):
    agent = create_agent(model(), [pay], system_prompt="Be a clerk.")
    wb.Variant(system={"model": "French."}).apply(agent).invoke({"messages": ["Hi"]})
    assert turns(ollama.requests[0]) == [("system", "French."), ("user", "Hi")]


def test_a_model_that_is_not_served_is_refused_by_name(bench):
    variants = {"now": wb.Variant(), "other": wb.Variant(model="nope")}
    with pytest.raises(wb.WorkbenchError, match=r"'nope' is not served.*workbench model get nope"):
        bench.compare(writer(), [{"topic": "kelp"}], variants=variants)
