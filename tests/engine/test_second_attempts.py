"""Edits, forks and retries in the middle of a step, where some of its work is already done."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableParallel
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

import workbench as wb
from tests.support import graphs
from tests.support.graphs import model
from tests.support.needs import eventually
from tests.support.ollama import Reply
from tests.support.shapes import HAS_ERROR_HANDLERS, HAS_TIMEOUTS, SHAPES, Log, wired


class Board(Log, total=False):
    items: list
    x: Any


def chain(*, compile=None, **nodes):
    return graphs.chain(*nodes.items(), state=Board, **(compile or {}))


def fan(work):
    graph = wired(Counter(), "START>plan", Board, {"plan": lambda s: {}, "work": work})
    sends = lambda s: [Send("work", {"x": item}) for item in s["items"]]  # noqa: E731
    return graph.add_conditional_edges("plan", sends, ["work"]).compile()


def shout(state):
    if state["x"] == "bad":
        time.sleep(0.2)
        raise ValueError("bad item")
    return {"log": [state["x"].upper()]}


def failed(run):
    with pytest.raises(ValueError, match="bad item"):
        run.resume()
    return run


def sent(run):
    return run.tasks(2).query("node == 'work'").id.tolist()


@pytest.fixture
def sampled(ollama):
    """A model that never says the same twice."""
    replies = itertools.count()
    ollama.script = lambda request: f"reply {next(replies)}"
    return model(temperature=1)


def test_a_result_stays_with_its_item_when_an_edit_moves_the_sends(bench):
    run = failed(bench.debug(fan(shout), {"items": ["bad", "b", "c"]}))
    assert run.edit({"items": ["b", "c"]}).resume().output["log"] == ["B", "C"]
    assert run.snapshots.nodes.iloc[-1] == ("work", "work")


def test_an_answer_stays_with_its_item_when_an_edit_moves_the_sends(bench):
    graph = fan(lambda s: {"log": [interrupt(f"Delete {s['x']}?")]})
    run = bench.debug(graph, {"items": ["scrap", "thesis"]}).resume()
    for question in run.interrupts:
        run.answer("scrap" in question.value, question.id)
    run.edit({"items": ["thesis"]}).resume()
    assert [question.value for question in run.interrupts] == ["Delete thesis?"]


def test_a_subgraph_starts_again_when_its_send_is_edited(bench):
    run = failed(bench.debug(fan(chain(one=lambda s: {}, two=shout)), {"items": ["bad"]}))
    assert run.edit_task(sent(run)[0], {"x": "good"}).resume().output["log"] == ["GOOD"]


def test_a_subgraph_starts_again_on_mended_code(bench):
    inner = chain(one=lambda s: {}, two=shout)
    run = failed(bench.debug(chain(outer=lambda s: inner.invoke({"x": "bad"})), {}))
    mended = chain(outer=lambda s: inner.invoke({"x": "good"}))
    assert run.fork(graph=mended).resume().output["log"] == ["GOOD"]


def test_an_edit_inside_a_subgraph_keeps_the_place(bench):
    graph = chain(outer=chain(one=lambda s: {}, two=shout))
    run = bench.debug(graph, {"x": "old"}).break_at("outer/two").resume().edit({"x": "new"})
    assert run.next == ("outer/two",)
    assert run.resume().output["log"] == ["NEW"]


@pytest.mark.skipif(not HAS_TIMEOUTS, reason="needs a newer LangGraph")
def test_a_pause_is_not_the_outer_nodes_time_and_cannot_time_it_out(bench):
    inner = chain(one=shout)
    started = time.monotonic()
    run = bench.debug(chain(outer=inner), {"x": "a"}).step(into=True)
    time.sleep(1)
    assert run.resume().steps.seconds.max() < time.monotonic() - started - 0.9

    async def outer(state):
        return await inner.ainvoke(state)

    timed = StateGraph(Board).add_node(outer, timeout=60).add_edge(START, "outer").compile()
    with pytest.warns(wb.WorkbenchWarning, match="timeout of 'outer'"):
        assert bench.debug(timed, {"x": "a"}).step(into=True).status == "finished"


def test_deleting_a_run_leaves_whole_another_whose_edit_dropped_a_value(bench):
    nodes = {"plan": lambda s: {}, "work": shout, "refill": lambda s: {"items": ["more " * 99]}}
    graph = wired(Counter(), "START>plan refill>plan", Board, nodes).add_conditional_edges(
        "plan", lambda s: [Send("work", {"x": item}) for item in s["items"]] or "refill"
    )
    other = bench.debug(chain(a=shout), {"x": "a"})
    run = bench.debug(graph.compile(), {"items": ["some " * 99]}).step().edit({"items": []})
    bench.delete(other.id)
    assert run.resume().fork(at=3).resume().output == run.output


def test_a_router_that_asks_a_model_is_varied_counted_and_not_asked_anew_by_an_edit(bench, ollama):
    llm = model(temperature=1)
    ollama.script = lambda request: "yes" if len(ollama.requests) == 1 else "no"
    graph = wired(Counter(), "START>a yes>z no>z", Board)
    graph.add_conditional_edges("a", lambda s: llm.invoke(s["x"]).text)
    run = bench.debug(graph.compile(), {"x": "q"}, variant=wb.Variant(model="other")).step()
    assert run.edit({"n": 1}).next == ("yes",)
    assert run.edit({"x": "another"}).next == ("no",)
    assert [request["model"] for request in ollama.requests] == ["other", "other"]
    assert run.calls.source.tolist() == ["live", "live"]


def test_a_rerun_leaves_behind_a_later_edit_and_its_route(bench):
    graph = wired(ran := Counter(), "START>a START>c yes>z no>z", Board)
    graph.add_conditional_edges("a", lambda s: s["x"], ["yes", "no"])
    run = bench.debug(graph.compile(), {"x": "no"}).step().edit({"x": "yes"})
    assert (run.next, run.rerun("c").next) == (("yes",), ("no",))
    unrelated = run.fork(at=0).step().edit({"n": 1})
    ran.clear()
    assert (unrelated.rerun("c").next, ran) == (("no",), {"c": 1})


def test_an_edit_runs_no_function_around_a_subgraph(bench):
    inner = chain(one=lambda s: {}, two=shout)
    graph = wired(ran := Counter(), "START>outer", Board, {"outer": lambda s: inner.invoke(s)})
    bench.debug(graph.compile(), {"x": "old"}).resume(until="outer/two").edit({"x": "new"})
    assert ran == {"outer": 1}


def test_asking_again_leaves_the_original_reply_to_its_run(bench, sampled):
    run = bench.debug(chain(a=lambda s: {"x": sampled.invoke("hi").text}), {}).resume()
    again = run.rerun("a")
    assert again.output != run.output
    for each in (run, again):
        assert each.fork(at=0).fork().resume().output == each.output


def test_a_fork_gets_the_reply_of_the_attempt_that_counted(bench, sampled):
    def picky(state):
        reply = sampled.invoke("hi").text
        return shout({"x": "bad" if reply == "reply 0" else reply})

    run = failed(bench.debug(chain(a=picky), {})).resume()
    assert run.fork(at=0).resume().output == run.output
    assert run.diff(run).tokens.sum() == run.calls[["input_tokens", "output_tokens"]].sum().sum()


def test_parallel_samples_keep_their_places_in_a_fork(bench, sampled):
    delays = {"a": 0, "b": 0.3}

    def draw(state):
        time.sleep(delays[state["x"]])
        return {"log": [sampled.invoke("hi").text]}

    run = bench.debug(fan(draw), {"items": ["a", "b"]}).resume()
    delays.update(a=0.3, b=0)
    assert run.fork(at=0).resume().output == run.output


def test_a_rerun_of_one_send_keeps_the_calls_inside_the_others(bench):
    llm = model()
    inner = chain(ask=lambda s: {"log": [llm.invoke(s["x"]).text]})
    run = bench.debug(fan(lambda s: {"log": inner.invoke(s)["log"]}), {"items": [*"abc"]}).resume()
    assert sorted(run.rerun(sent(run)[0]).calls.reply) == sorted(run.calls.reply)


def test_a_failure_ends_its_siblings_calls(bench, ollama):
    llm, over = model(), threading.Event()
    ollama.script = lambda request: Reply("word " * 9, pace=0.1)

    def talk(state):
        try:
            return {"log": [llm.invoke(str(n)).text for n in range(9)]}
        finally:
            over.set()

    graph = wired(Counter(), "START>a START>b", Board, {"a": talk, "b": shout}).compile()
    run = failed(bench.debug(graph, {"x": "bad"}))
    over.wait(60)
    assert (len(ollama.requests) < 9, run.stop().status) == (True, "failed")


def test_a_stopped_call_is_counted_with_the_stopped_attempt(bench, ollama):
    llm = model()
    ollama.script = lambda request: Reply("word " * 9999, pace=0.1)
    run = bench.debug(chain(a=lambda s: {"x": llm.invoke("hi").text}), {})
    with ThreadPoolExecutor() as pool:
        pool.submit(run.resume)
        eventually(lambda: ollama.requests)
        with wb.Bench("bench.db") as other, pytest.raises(wb.RunBusyError):
            other.open(run.id).stop()
        run.stop()
    ollama.script = lambda request: "one"
    run.resume()
    eventually(lambda: len(run.calls) == 2)
    assert run.steps.output_tokens.fillna(-1).tolist() == [-1, 1]
    assert run.diff(run.fork(at=0).resume())[["tokens", "token_difference"]].values.tolist() == [
        [2, 0]
    ]


def test_a_request_that_a_busy_server_refused_leaves_the_total_known(bench, ollama):
    ollama.script = lambda request: Reply("busy", status=503) if len(ollama.requests) < 2 else "ok"
    run = bench.debug(chain(a=lambda s: {"x": model().invoke("hi").text}), {})
    with pytest.raises(wb.ModelUnavailableError):
        run.resume()
    run.resume()
    assert bench.runs.tokens.tolist() == [2]


def test_another_chat_model_is_counted_beside_ollama(bench):
    both = RunnableParallel(a=FakeListChatModel(responses=["x"], sleep=0.3), b=model())
    run = bench.debug(chain(a=lambda s: {"x": str(both.invoke("hi"))}), {}).resume()
    assert sorted(run.calls.model) == ["FakeListChatModel", "stand-in"]


def test_a_run_goes_on_under_a_higher_recursion_limit(bench):
    graph, given = SHAPES["loop"](Counter())
    run = bench.debug(graph.with_config(recursion_limit=2), given)
    with pytest.raises(GraphRecursionError):
        run.resume()
    assert run.fork(graph=graph.with_config(recursion_limit=9)).resume().output["n"] == 3
    assert bench.open(run.id, graph, config={"recursion_limit": 9}).resume().output["n"] == 3


def test_an_override_that_a_run_never_used_is_named(bench):
    variant = wb.Variant(replace={"write": {"breifly": "at length"}})
    with pytest.warns(wb.WorkbenchWarning, match="never used .* 'breifly'"):
        bench.debug(graphs.writer(), {"topic": "x"}, variant=variant).resume()


def test_a_cleared_breakpoint_stays_cleared_in_a_fork(bench):
    graph = chain(a=shout, b=shout, compile={"interrupt_before": ["b"]})
    assert bench.debug(graph, {"x": "a"}).clear_break("b").fork().resume().status == "finished"


@pytest.mark.parametrize("called", [False, True], ids=["as a node", "in a function"])
@pytest.mark.skipif(not HAS_ERROR_HANDLERS, reason="needs a newer LangGraph")
def test_a_stop_inside_a_subgraph_is_no_failure_for_its_error_handler(bench, called):
    handled = {"error_handler": lambda s: {"log": ["handled"]}}
    middle = wired(Counter(), "START>deep", Board, {"deep": chain(one=shout)}, deep=handled)
    middle = middle.compile()
    graph = chain(outer=(lambda s: middle.invoke(s)) if called else middle)
    run = bench.debug(graph, {"x": "a"}).resume(until="outer/deep/one").stop()
    time.sleep(0.2)  # for the threads that were stopped to end
    assert run.resume().output == graph.invoke({"x": "a"})
    assert "failed" not in set(run.steps.status)
