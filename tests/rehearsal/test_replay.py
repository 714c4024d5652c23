"""Results of tools and retrievers that are given again, and runs that may only replay."""

import gc
import itertools
import uuid
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any

import pandas as pd
import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_ollama import OllamaEmbeddings
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

import workbench as wb
from tests.support.calling import (
    ask,
    by_invoke,
    by_openai,
    openai_model,
    scope_of,
)
from tests.support.graphs import chain, looping, model, writer
from tests.support.ollama import Reply
from workbench.agents import side_effect
from workbench.engine.setups import RunSetup
from workbench.models.failures import NotStored
from workbench.models.policy import Policy
from workbench.run import run_of


@pytest.fixture
def sent():
    return []


@pytest.fixture
def email(sent):
    @tool(response_format="content_and_artifact")
    def email(to: str):
        """Sends an email."""
        sent.append(to)
        return f"Sent number {len(sent)}." + "." * 30_000, {1: date(2020, 1, 2)}

    return email


def agent_run(bench, ollama, tool, llm=model):
    def script(request):
        is_answered = request["messages"][-1]["role"] == "tool"
        return "Done." if is_answered else Reply("", tool_calls=[(tool.name, {"to": "ada"})])

    ollama.script, ollama.version = script, "0.24.0"
    return bench.debug(create_agent(llm(), [tool]), {"messages": [("user", "Mail Ada.")]}).resume()


def test_a_fork_gets_the_whole_result_and_the_tool_does_not_run(bench, ollama, email, sent):
    run = agent_run(bench, ollama, email)
    fork = run.fork(at=0).resume()
    last = fork.fork(at=0, variant=wb.Variant(model="other")).resume()
    _, asked, result, _ = last.output["messages"]
    assert sent == ["ada"]
    assert (len(result.content), result.artifact) == (30_014, {1: date(2020, 1, 2)})
    assert result.tool_call_id == asked.tool_calls[0]["id"]
    assert set(fork.calls.source) == {"cache"}
    assert [each.tools.source.item() for each in (run, fork, last)] == ["real", *["replayed"] * 2]


def test_without_replay_an_equal_call_is_a_new_one(ollama, email, sent):
    with wb.Bench(replay_tools=False) as bench:
        fork = agent_run(bench, ollama, email).fork(at=1).resume()
        assert (fork.status, sent) == ("paused", ["ada"])
        bench.allow += ["email"]
        assert (fork.resume().status, sent) == ("finished", ["ada", "ada"])


def test_a_command_is_replayed_under_the_new_call_id(bench, ollama, sent):
    @tool
    async def note(to: str, runtime: ToolRuntime) -> Command:
        """Takes a note."""
        sent.append(to)
        return Command(update={"messages": [ToolMessage("Ok", tool_call_id=runtime.tool_call_id)]})

    run = agent_run(bench, ollama, note, openai_model)
    messages = run.fork(at=0, variant=wb.Variant(model="other")).resume().output["messages"]
    assert (sent, messages[2].tool_call_id) == (["ada"], messages[1].tool_calls[0]["id"])


def test_equal_calls_get_their_results_in_order_and_a_new_call_runs(bench):
    counter, bench.allow = itertools.count(1), ["draw"]

    @tool
    def draw(box: str) -> int:
        """Draws a ticket."""
        return next(counter)

    def work(state):
        return {"facts": [draw.invoke({"box": state["topic"]}) for _ in range(2)]}

    run = bench.debug(looping(work, lambda s: s["facts"][3:]), {"topic": "a"}).resume()
    assert [run.fork(at=at).resume().output["facts"] for at in (0, 1)] == [[1, 2, 3, 4]] * 2
    assert run.fork(at=1).edit({"topic": "b"}).resume().output["facts"] == [1, 2, 5, 6]


def test_a_retrievers_documents_are_replayed_unless_it_is_set_otherwise(bench, ollama):
    index = InMemoryVectorStore(OllamaEmbeddings(model="stand-in", base_url=ollama.url))
    index.add_documents([Document("banana", metadata={"n": (1,)}), Document("tutu")])

    def finding(k):
        retriever = index.as_retriever(search_kwargs={"k": k})
        return chain(("find", lambda state: {"facts": retriever.invoke("papaya")}))

    run = bench.debug(finding(1), {"topic": ""}).resume()
    index.add_documents([Document("papaya")])
    fork = run.fork(at=0).resume()
    assert fork.output == run.output and fork.output["facts"][0].metadata == {"n": (1,)}
    assert fork.calls.input_tokens.sum() == run.calls.input_tokens.sum() == 1
    assert len(run.fork(at=0, graph=finding(3)).resume().output["facts"]) == 3


def test_a_tool_runs_again_only_if_the_variant_changes_its_own_model_call(bench, sent):
    @tool
    def expert(question: str) -> str:
        """Asks a model."""
        sent.append(question)
        return model().invoke(question).text

    graph = chain(("a", lambda s: {"facts": [expert.invoke("why")]}), ("b", by_invoke))
    run = bench.debug(graph, {"topic": ""}).resume()
    run.fork(at=0, variant=wb.Variant(system={"b": "Hm."})).resume()
    assert sent == ["why"]
    fork = run.fork(at=0, variant=wb.Variant(system={"a": "Hm."})).resume()
    assert "it calls a model" in fork.message
    bench.allow = ["expert"]
    assert fork.resume().output["facts"] == ["About Hm.\nwhy"]


@pytest.mark.parametrize("allow", [[], ["pay"]])
def test_an_approved_payment_is_asked_about_again_and_not_paid_again(bench, sent, allow):
    @tool
    def pay(euros: int) -> str:
        """Pays."""
        if not interrupt("Pay?"):
            return "refused"
        sent.append(euros)
        return "paid"

    bench.allow = allow
    graph = chain(("a", lambda state: {"report": pay.invoke({"euros": 5})}))
    run = bench.debug(graph, {"topic": ""}).resume().answer(True).resume()
    again = run.rerun("a")
    assert again.interrupts[0].value == "Pay?"
    assert (again.answer(True).resume().output["report"], sent) == ("paid", [5])
    refused = run.fork(at=0).resume().answer(False).resume()
    if not allow:
        assert "its question got another answer" in refused.message
        bench.allow = ["pay"]
    assert (refused.resume().output["report"], sent) == ("refused", [5])


def test_a_tool_that_acted_and_then_raised_gives_its_error_again(bench, sent):
    class Declined(Exception):
        pass

    @tool
    def pay(euros: int) -> str:
        """Pays."""
        sent.append(euros)
        raise Declined("after paying")

    def node(state):
        try:
            pay.invoke({"euros": 5})
        except Declined as error:
            return {"report": str(error)}

    bench.allow = True
    fork = ask(bench, node).resume().fork(at=0)
    gc.collect()  # The original has left memory.
    assert (fork.resume().output["report"], sent) == ("after paying", [5])
    assert fork.tools[["status", "source"]].values.tolist() == [["error", "replayed"]]


def test_what_a_replayed_tool_remembers_keeps_its_class_after_the_original_has_gone(bench):
    @dataclass
    class Note:
        text: str

    @tool
    def remember(text: str) -> str:
        """Keeps a note."""
        get_store().put(("notes",), "last", {"note": Note(text)})
        return "Kept."

    def node(state):
        remember.invoke({"text": "kelp"})
        return {"report": get_store().get(("notes",), "last").value["note"].text}

    fork = bench.debug(chain(node, store=InMemoryStore()), {"topic": ""}).resume().fork(at=0)
    gc.collect()
    assert fork.resume().output["report"] == "kelp"
    assert fork.tools.source.tolist() == ["replayed"]


def test_arguments_are_equal_by_their_whole_value(bench):
    @tool
    def total(table: Any, scale: Annotated[int, InjectedToolArg]) -> int:
        """Adds up."""
        return int(table.n.sum()) * scale

    def node(state):
        table = pd.DataFrame({"n": [0] * 50 + [state["count"]] + [0] * 50})
        return {"report": total.invoke({"table": table, "scale": len(state["topic"])})}

    bench.allow = ["total"]
    run = bench.debug(chain(node), {"count": 1, "topic": "a"}).resume()
    forks = [run.fork(at=0).edit(edit).resume() for edit in ({}, {"count": 7}, {"topic": "abc"})]
    assert [(each.output["report"], each.tools.source.item()) for each in forks] == [
        (1, "replayed"),
        (7, "real"),
        (3, "real"),
    ]


def test_a_mended_tool_does_not_get_the_old_ones_result(bench):
    def graph(body):
        search = tool("search", description="Searches.")(body)
        return chain(("find", lambda state: {"report": search.invoke(state["topic"])}))

    run = bench.debug(graph(lambda query: "wrong"), {"topic": "kelp"}).resume()
    assert run.fork(at=0, graph=graph(lambda query: "wrong")).resume().status == "finished"
    assert "code has changed" in run.fork(at=0, graph=graph(lambda query: "right")).resume().message


def test_an_agents_tool_is_replayed_even_with_side_effects_off(bench, ollama, sent):
    @side_effect
    def post(to: str, idempotency_key: str) -> str:
        sent.append(to)
        return "posted"

    call = '{"tool": "post", "arguments": {"to": "ada"}}'
    ollama.script = lambda request: '{"answer": "ok"}' if "posted" in str(request) else call
    agent = wb.Agent("a", "On {{ topic }}", reads=["topic"], writes="report", tools=[post])
    run = ask(bench, ("a", agent)).resume()
    fork = run.fork(at=0, variant=wb.Variant(config={"side_effects": False})).resume()
    assert (sent, fork.tools.result.tolist()) == (["ada"], ["posted"])


def test_the_arms_of_an_experiment_share_one_result(bench, email, sent):
    graph = chain(("a", lambda state: {"facts": [email.invoke(state["topic"])]}), by_invoke)
    variants = {"a": wb.Variant(), "b": wb.Variant(model="other")}
    bench.allow = ["email"]
    bench.compare(graph, [{"topic": name} for name in "xyz"], variants=variants)
    assert sorted(sent) == ["x", "y", "z"]


@pytest.mark.parametrize("stamp", [uuid.uuid4, datetime.now])
def test_an_id_or_a_time_that_defeats_the_cache_is_named(bench, stamp):
    stamps = []

    def node(state):
        stamps.append(str(stamp()))
        return {"report": model().invoke(f"At {stamps[-1]}: {state['topic']}").text}

    run = ask(bench, node).resume()
    run.fork(at=0).edit({"topic": "another prompt"}).resume()
    with pytest.warns(wb.WorkbenchWarning, match="defeats the cache") as caught:
        run.fork(at=0).resume()
    assert stamps[-1] in str(caught[0].message)


def under(bench, graph, **policy):
    registry = bench._registry
    policy = Policy(registry.gateway.permissions, **policy)
    return run_of(registry, registry.start(graph, {"topic": "x"}, RunSetup(policy=policy)).history)


def only_replaying(bench, graph, earlier):
    return under(bench, graph, earlier=lambda: [earlier.id], replay_only=True)


def test_a_run_that_only_replays_needs_no_server_and_refuses_anything_new(
    bench, ollama, email, sent
):
    def mail(to):
        return chain(
            ("write", writer(temperature=1)), ("mail", lambda s: {"facts": [email.invoke(to)]})
        )

    run = bench.debug(mail("ada"), {"topic": "x"}).resume()
    bench.delete(cache=True)
    ollama.headers.clear()
    assert only_replaying(bench, mail("ada"), run).resume().output == run.output
    for changed in (mail("bob"), writer(temperature=0.5)):
        again = only_replaying(bench, changed, run)
        with pytest.raises(NotStored):
            again.resume()
        assert len(scope_of(again).not_stored) == 1
    assert (ollama.headers, sent) == ([], ["ada"])


@pytest.mark.parametrize("node", [by_invoke, by_openai])
def test_each_sample_has_its_own_seed_and_its_own_cached_reply(bench, ollama, node):
    for sample in (1, 2, 1):
        under(bench, chain(node), sample=sample).resume()
    first, second = (request.get("options", request) for request in ollama.requests)
    assert first["seed"] != second["seed"] and first["temperature"] > 0


def test_a_fork_of_a_deleted_run_is_held(bench, ollama, email, sent):
    run = agent_run(bench, ollama, email)
    fork = run.fork(at=0)
    bench.delete(run.id)
    assert (fork.resume().status, sent) == ("paused", ["ada"])


def test_a_shadow_run_gets_the_stored_runs_tool_results(bench, ollama, email, sent):
    run = agent_run(bench, ollama, email)
    bench.compare(create_agent(model(), [email]), [run], variants={"a": wb.Variant()})
    assert sent == ["ada"]


def test_arms_share_a_result_only_if_their_tool_and_its_settings_are_the_same(bench, sent):
    def searching(found):
        @tool
        def search(query: str, config: RunnableConfig) -> str:
            """Searches."""
            sent.append(query)
            return config["configurable"].get("found", found)

        return search

    def graph(search):
        return chain(("find", lambda state: {"report": search.invoke(state["topic"])}))

    bench.allow, right = ["search"], searching("right")
    variants = {
        "old": wb.Variant(),
        "same tool": graph(right),
        "other tool": graph(searching("wrong")),
        "other config": wb.Variant(config={"found": "set"}),
    }
    experiment = bench.compare(graph(right), [{"topic": "kelp"}], variants=variants)
    reports = [experiment.run(name, 0).output["report"] for name in variants]
    assert (reports, len(sent)) == (["right", "right", "wrong", "set"], 3)


def test_asking_afresh_changes_no_other_forks_reply(bench, ollama):
    numbers = itertools.count()
    ollama.script = lambda request: str(next(numbers))
    graph = chain(("write", lambda state: {"report": model().invoke("Go").text}))
    run = bench.debug(graph, {"topic": ""}).resume()
    fresh = run.fork(at=0).step(fresh=True)
    assert [each.fork(at=0).resume().output["report"] for each in (run, fresh)] == ["0", "1"]


def test_a_runs_notice_is_in_its_findings_and_once_in_a_verdict(bench):
    def stamped(state):
        return {"report": model().invoke(f"At {uuid.uuid4()}").text}

    with pytest.warns(wb.WorkbenchWarning, match="never used"):
        run = ask(bench, stamped, system={"stamp": "Hm."}).resume()
    assert run.findings.kind.tolist() == ["unused_override"]
    variants = {name: wb.Variant() for name in "abc"}
    with pytest.warns(wb.WorkbenchWarning, match="defeats the cache") as caught:
        experiment = bench.compare(chain(stamped), [run], variants=variants)
    assert len(caught) == bench.experiment(experiment.id).verdict.count("defeats the cache") == 1
