"""Results of tools and retrievers that are given again, and runs that may only replay."""

import itertools
import uuid
from datetime import date, datetime

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_ollama import OllamaEmbeddings
from langgraph.types import Command, interrupt

import workbench as wb
from tests.support.calling import (
    ask,
    by_invoke,
    by_openai,
    events,
    openai_model,
    scope_of,
)
from tests.support.graphs import chain, looping, model, writer
from tests.support.ollama import Reply
from workbench.agents import side_effect
from workbench.models.failures import NotStored


@pytest.fixture
def replaying(tmp_path):
    with wb.Bench(tmp_path / "replaying.db", replay_tools=True) as bench:
        yield bench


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


def test_a_fork_gets_the_whole_result_and_the_tool_does_not_run(replaying, ollama, email, sent):
    run = agent_run(replaying, ollama, email)
    fork = run.fork(at=0).resume()
    last = fork.fork(at=0, variant=wb.Variant(model="other")).resume()
    _, asked, result, _ = last.output["messages"]
    assert sent == ["ada"]
    assert (len(result.content), result.artifact) == (30_014, {1: date(2020, 1, 2)})
    assert result.tool_call_id == asked.tool_calls[0]["id"]
    assert set(fork.calls.source) == {"cache"}
    assert events(last, "tool")[0]["digest"] == events(run, "tool")[0]["digest"]


def test_without_replay_a_repeated_call_is_warned_of(bench, ollama, email, sent):
    run = agent_run(bench, ollama, email)
    run.fork(at=2).resume()  # after the tool
    with pytest.warns(wb.WorkbenchWarning, match="'email' .* runs again.*replay_tools=True"):
        fork = run.fork(at=1).resume()
    assert sent == ["ada", "ada"]
    assert events(fork, "tool")[0]["digest"] != events(run, "tool")[0]["digest"]


def test_a_command_is_replayed_under_the_new_call_id(replaying, ollama, sent):
    @tool
    async def note(to: str, runtime: ToolRuntime) -> Command:
        """Takes a note."""
        sent.append(to)
        return Command(update={"messages": [ToolMessage("Ok", tool_call_id=runtime.tool_call_id)]})

    run = agent_run(replaying, ollama, note, openai_model)
    messages = run.fork(at=0, variant=wb.Variant(model="other")).resume().output["messages"]
    assert (sent, messages[2].tool_call_id) == (["ada"], messages[1].tool_calls[0]["id"])


def test_equal_calls_get_their_results_in_order_and_a_new_call_runs(replaying):
    counter = itertools.count(1)

    @tool
    def draw(box: str) -> int:
        """Draws a ticket."""
        return next(counter)

    def work(state):
        return {"facts": [draw.invoke({"box": state["topic"]}) for _ in range(2)]}

    run = replaying.debug(looping(work, lambda s: s["facts"][3:]), {"topic": "a"}).resume()
    assert [run.fork(at=at).resume().output["facts"] for at in (0, 1)] == [[1, 2, 3, 4]] * 2
    assert run.fork(at=1).edit({"topic": "b"}).resume().output["facts"] == [1, 2, 5, 6]


def test_a_retrievers_documents_are_replayed_unless_it_is_set_otherwise(replaying, ollama):
    index = InMemoryVectorStore(OllamaEmbeddings(model="stand-in", base_url=ollama.url))
    index.add_documents([Document("banana", metadata={"n": (1,)}), Document("tutu")])

    def finding(k):
        retriever = index.as_retriever(search_kwargs={"k": k})
        return chain(("find", lambda state: {"facts": retriever.invoke("papaya")}))

    run = replaying.debug(finding(1), {"topic": ""}).resume()
    index.add_documents([Document("papaya")])
    fork = run.fork(at=0).resume()
    assert fork.output == run.output and fork.output["facts"][0].metadata == {"n": (1,)}
    assert fork.calls.input_tokens.sum() == run.calls.input_tokens.sum() == 1
    assert len(run.fork(at=0, graph=finding(3)).resume().output["facts"]) == 3


def test_a_tool_runs_again_only_if_the_variant_changes_its_own_model_call(replaying, sent):
    @tool
    def expert(question: str) -> str:
        """Asks a model."""
        sent.append(question)
        return model().invoke(question).text

    graph = chain(("a", lambda s: {"facts": [expert.invoke("why")]}), ("b", by_invoke))
    run = replaying.debug(graph, {"topic": ""}).resume()
    run.fork(at=0, variant=wb.Variant(system={"b": "Hm."})).resume()
    assert sent == ["why"]
    with pytest.warns(wb.WorkbenchWarning, match="it calls a model"):
        fork = run.fork(at=0, variant=wb.Variant(system={"a": "Hm."})).resume()
    assert fork.output["facts"] == ["About Hm.\nwhy"]


def test_a_tool_that_asks_for_approval_asks_again(replaying):
    @tool
    def pay(euros: int) -> str:
        """Pays."""
        return "paid" if interrupt("Pay?") else "refused"

    graph = chain(("a", lambda state: {"report": pay.invoke({"euros": 5})}))
    run = replaying.debug(graph, {"topic": ""}).resume().answer(True).resume()
    with pytest.warns(wb.WorkbenchWarning, match="interrupt"):
        assert run.fork(at=0).resume().answer(False).resume().output["report"] == "refused"


def test_an_agents_tool_is_replayed_even_with_side_effects_off(replaying, ollama, sent):
    @side_effect
    def post(to: str, idempotency_key: str) -> str:
        sent.append(to)
        return "posted"

    call = '{"tool": "post", "arguments": {"to": "ada"}}'
    ollama.script = lambda request: '{"answer": "ok"}' if "posted" in str(request) else call
    agent = wb.Agent("a", "On {{ topic }}", reads=["topic"], writes="report", tools=[post])
    run = ask(replaying, ("a", agent)).resume()
    fork = run.fork(at=0, variant=wb.Variant(config={"side_effects": False})).resume()
    assert (sent, fork.tools.result.tolist()) == (["ada"], ["posted"])


def test_the_arms_of_an_experiment_share_one_result(replaying, email, sent):
    graph = chain(("a", lambda state: {"facts": [email.invoke(state["topic"])]}), by_invoke)
    variants = {"a": wb.Variant(), "b": wb.Variant(model="other")}
    replaying.compare(graph, [{"topic": name} for name in "xyz"], variants=variants)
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


def only_replaying(bench, graph, earlier):
    run = bench.debug(graph, {"topic": "x"})
    scope_of(run).replay_only, scope_of(run).earlier_runs = True, lambda: [earlier.id]
    return run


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
        run = ask(bench, node)
        scope_of(run).sample = sample
        run.resume()
    first, second = (request.get("options", request) for request in ollama.requests)
    assert first["seed"] != second["seed"] and first["temperature"] > 0


def test_a_fork_of_a_deleted_run_warns_that_a_tool_may_run_again(replaying, ollama, email):
    run = agent_run(replaying, ollama, email)
    fork = run.fork(at=0)
    replaying.delete(run.id)
    with pytest.warns(wb.WorkbenchWarning, match="perhaps for a second time"):
        fork.resume()


def test_a_shadow_run_gets_the_stored_runs_tool_results(replaying, ollama, email, sent):
    run = agent_run(replaying, ollama, email)
    replaying.compare(create_agent(model(), [email]), [run], variants={"a": wb.Variant()})
    assert sent == ["ada"]


def test_a_change_that_replay_hid_is_named_and_fails_the_gate(replaying):
    def graph(found):
        search = tool("search", description="Searches.")(lambda query: found)
        return chain(("find", lambda state: {"report": search.invoke(state["topic"])}))

    old, cases = graph("right"), [{"topic": "kelp"}]
    experiment = replaying.compare(old, cases, variants={"old": old, "new": graph("wrong")})
    assert "shared the results of 'search'" in experiment.verdict
    assert experiment.gate(p95=None).checks.query("not passed").check.tolist() == ["tools"]
    alike = replaying.compare(old, cases, variants={"a": wb.Variant(), "b": wb.Variant()})
    assert "shared" not in alike.verdict


def test_asking_afresh_changes_no_other_forks_reply(bench, ollama):
    numbers = itertools.count()
    ollama.script = lambda request: str(next(numbers))
    graph = chain(("write", lambda state: {"report": model().invoke("Go").text}))
    run = bench.debug(graph, {"topic": ""}).resume()
    fresh = run.fork(at=0).step(fresh=True)
    assert [each.fork(at=0).resume().output["report"] for each in (run, fresh)] == ["0", "1"]
