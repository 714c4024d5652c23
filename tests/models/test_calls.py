"""What happens between a graph that knows nothing of the workbench, and Ollama."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import ollama as client
import pandas as pd
import pytest
from langchain_core.runnables.config import ContextThreadPoolExecutor

import workbench as wb
from tests.support.graphs import chain, looping, model, writer
from tests.support.needs import eventually
from tests.support.ollama import Reply, StandIn
from workbench.models.queue import CallQueue, Ticket


async def by_ainvoke(state):
    return {"report": (await model().ainvoke("one two")).text}


def by_invoke(state):
    return {"report": model().invoke("one two").text}


def by_stream(state):
    return {"report": "".join(chunk.text for chunk in model().stream("one two"))}


def by_bare_client(state):
    return {"report": client.Client(model().base_url).generate("stand-in", "one two").response}


def ask(bench, node=by_invoke, **variant):
    return bench.debug(chain(node), {"topic": ""}, variant=wb.Variant(**variant))


@pytest.mark.parametrize("node", [by_invoke, by_ainvoke, by_stream, by_bare_client])
def test_every_way_of_calling_is_counted_varied_and_cached(bench, ollama, node):
    variant = {"model": "other", "replace": {node.__name__: {"two": "2"}}}
    runs = [ask(bench, node, **variant).resume() for _ in range(2)]
    (request,) = ollama.requests
    assert (request["model"], request["truncate"], request["shift"]) == ("other", False, False)
    for run, source in zip(runs, ("live", "cache"), strict=True):
        call = run.calls.iloc[0]
        assert run.output["report"] == "About one 2"
        assert (call.node, call.input_tokens, call.output_tokens) == (node.__name__, 2, 3)
        assert call.source == source


def test_outside_a_run_nothing_is_touched(bench, ollama):
    for _ in range(2):
        chain(by_invoke).invoke({"topic": ""})
    assert ["truncate" in request for request in ollama.requests] == [False, False]


def test_no_change_of_model_weights_or_option_is_served_stale(bench, ollama):
    ask(bench).resume()
    ask(bench, model="other").resume()
    ask(bench, options={"top_k": 3}).resume()
    ask(bench).step(fresh=True)
    ollama.models["stand-in"] = "retrained"
    ask(bench).resume()
    assert len(ollama.requests) == 5


def test_a_sampled_request_that_recurs_is_asked_again(bench, ollama):
    ollama.script = lambda request: str(len(ollama.requests))
    graph = looping(
        lambda s: {"facts": [model(temperature=1).invoke("roll").text]}, lambda s: s["facts"][2:]
    )
    for _ in range(2):
        assert bench.debug(graph, {"topic": ""}).resume().output["facts"] == ["1", "2", "3"]


def test_an_aborted_reply_is_flagged_has_no_count_and_is_not_cached(bench, ollama):
    ollama.script = lambda request: Reply("the the the", finish=None)
    for _ in range(2):
        run = ask(bench).resume()
        assert (run.calls.finish[0], run.calls.source[0]) == ("aborted", "live")
        assert run.calls.output_tokens[0] is run.steps.output_tokens[0] is pd.NA


def test_recordings_replay_with_no_server(bench, ollama):
    expected = bench.debug(writer(), {"topic": "煤"}).resume().output
    assert "煤" in bench.record("replies.json").read_text(encoding="utf-8")
    ollama.close()
    with wb.Bench("new.db", recordings="replies.json") as new:
        run = new.debug(writer(), {"topic": "煤"}).resume()
        assert (run.output, set(run.calls.source)) == (expected, {"recording"})
        with pytest.raises(wb.ModelUnavailableError, match="ollama serve"):
            new.debug(writer(), {"topic": "oil"}).step()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply("the input length exceeds the context length", status=400), "Raise num_ctx"),
        (Reply("model not found", status=404), "workbench model get stand-in"),
        (Reply("server busy", status=503), "Try again soon"),
        (Reply(wait=2), "raise OLLAMA_TIMEOUT"),
    ],
)
def test_a_bad_day_says_what_to_do_and_the_run_goes_on(bench, ollama, monkeypatch, reply, message):
    run, healthy = bench.debug(writer(), {"topic": "x"}).step(), ollama.script
    ollama.script = lambda request: reply
    with monkeypatch.context() as patch, pytest.raises(wb.ModelError, match=message):
        patch.setenv("OLLAMA_TIMEOUT", "0.5" if reply.wait else "30")
        run.step()
    assert (run.status, len(run.state["facts"])) == ("failed", 1)
    ollama.script = healthy
    assert run.resume().calls.finish.tolist() == ["stop", "error", "stop", "stop"]


def test_a_run_goes_on_when_ollama_comes_back(bench, ollama):
    run = ask(bench)
    ollama.close()
    with pytest.raises(wb.ModelUnavailableError):
        run.step()
    again = StandIn(port=ollama.port)
    assert run.step().status == "finished"
    again.close()


@pytest.mark.parametrize("node", [by_invoke, by_ainvoke])
@pytest.mark.parametrize("how", ["stop", "kernel interrupt"])
def test_stopping_reaches_the_model(bench, ollama, node, how):
    ollama.script = lambda request: Reply("word " * 5000, pace=0.01)
    run = ask(bench, node)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    def stop():
        eventually(lambda: any(call.reply for call in run._driver.scope.streaming))
        run.stop() if how == "stop" else signal.pthread_kill(
            threading.main_thread().ident, signal.SIGINT
        )

    threading.Thread(target=stop).start()
    with nullcontext() if how == "stop" else pytest.raises(KeyboardInterrupt):
        run.step()
    assert ollama.hung_up.wait(20)
    assert (run.status, run.next) == ("paused", (node.__name__,))
    assert eventually(lambda: run.calls.finish.tolist()) == ["aborted"]


def test_cost_is_missing_without_a_price(bench):
    run = ask(bench).resume()
    assert run.calls.cost[0] is pd.NA
    bench.prices = {"stand-in": (1e6, 2e6)}
    assert run.calls.cost[0] == 2 + 3 * 2


def test_a_named_prompt_is_replaced_and_sandboxed(bench):
    def node(state):
        return {"report": wb.prompt("p", "Hi {{ name }}", name="Ada")}

    assert ask(bench, node, prompts={"p": "Bye {{ name }}"}).resume().output["report"] == "Bye Ada"
    for template in ("{{ nmae }}", "{{ name.__class__.__mro__ }}"):
        with pytest.raises(wb.WorkbenchError, match="It may use: name"):
            ask(bench, node, prompts={"p": template}).resume()


@pytest.mark.parametrize("overrides", [{"promts": {}}, {"options": {"temprature": 1}}])
def test_a_misspelt_override_is_refused(overrides):
    with pytest.raises(wb.WorkbenchError, match="Did you mean"):
        wb.Variant(**overrides)


def test_the_gate_keeps_slots_for_planners_and_reviewers():
    gate, ordinary = CallQueue(), [Ticket("m", "", slots=10) for _ in range(8)]
    for ticket in ordinary:
        threading.Thread(target=gate.enter, args=[ticket], daemon=True).start()
    eventually(lambda: len(gate._waiting) == 1)
    assert gate.enter(Ticket("m", "", priority=True, slots=10))
    assert sum(ticket.decided.is_set() for ticket in ordinary) == 7


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ContextThreadPoolExecutor])
def test_a_call_from_a_thread_pool_is_counted_or_else_warned_of(bench, pool):
    def fan_out(state):
        with pool() as threads:
            return {"report": threads.submit(model().invoke, "hi").result().text}

    run = bench.debug(chain(fan_out), {"topic": ""})
    plain = pool is ThreadPoolExecutor
    with pytest.warns(wb.WorkbenchWarning, match="thread pool") if plain else nullcontext():
        run.resume()
    assert len(run.calls) == (0 if plain else 1)
