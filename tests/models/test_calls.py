"""What happens between a graph that knows nothing of the workbench, and its model."""

import signal
import threading
from contextlib import nullcontext
from pathlib import Path

import httpx
import openai
import pandas as pd
import pytest
from langchain_ollama import OllamaEmbeddings
from langchain_openai import OpenAIEmbeddings
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

import workbench as wb
from tests.support.calling import (
    OLLAMA_WAYS,
    OPENAI_WAYS,
    ask,
    by_async_sdk,
    by_bare_client,
    by_invoke,
    by_openai,
    openai_model,
    saying,
    scope_of,
    stored_calls,
    v1,
)
from tests.support.graphs import Notes, chain, looping, model, writer
from tests.support.needs import eventually
from tests.support.ollama import Reply, StandIn
from tests.support.wire import Wire, completion, whole
from workbench.models.request import reply_of


async def by_a_hooked_async_client(state):
    async def hook(request):
        pass

    llm = model(async_client_kwargs={"event_hooks": {"request": [hook]}})
    return {"report": (await llm.ainvoke("one two", stream=False)).text}


@pytest.mark.parametrize("node", OLLAMA_WAYS + OPENAI_WAYS)
def test_every_way_of_calling_is_counted_varied_and_cached(bench, ollama, node):
    variant = {"model": "other", "replace": {node.__name__: {"two": "2"}}}
    runs = [ask(bench, node, **variant).resume() for _ in range(2)]
    (request,) = ollama.requests
    assert request["model"] == "other"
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
    ask(bench, by_openai).resume()
    assert "煤" in bench.record("replies.json").read_text(encoding="utf-8")
    ollama.close()
    with wb.Bench("new.db", recordings="replies.json") as new:
        run = new.debug(writer(), {"topic": "煤"}).resume()
        assert (run.output, set(run.calls.source)) == (expected, {"recording"})
        assert ask(new, by_openai).resume().output["report"] == "About one two"
        with pytest.raises(wb.ModelUnavailableError, match="ollama serve"):
            new.debug(writer(), {"topic": "oil"}).step()


def test_a_recording_that_cannot_be_written_leaves_the_old_one(bench, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError(28, "No space left on device")

    before = bench.record("replies.json").read_bytes()
    ask(bench).resume()
    monkeypatch.setattr("os.fsync", disk_is_full)
    with pytest.raises(wb.WorkbenchError, match="No space"):
        bench.record("replies.json")
    assert Path("replies.json").read_bytes() == before


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply("the input length exceeds the context length", status=400), "Raise num_ctx"),
        (Reply("model not found", status=404), "workbench model get stand-in"),
        (Reply("server busy", status=503), "Try again soon"),
        (Reply(wait=2), "raise the client's timeout"),
    ],
)
def test_a_bad_day_says_what_to_do_and_the_run_goes_on(bench, ollama, reply, message):
    graph = writer(client_kwargs={"timeout": 1 if reply.wait else 30})
    run, healthy = bench.debug(graph, {"topic": "x"}).step(), ollama.script
    ollama.script = lambda request: reply
    with pytest.raises(wb.ModelError, match=message):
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


@pytest.mark.parametrize("node", [*OLLAMA_WAYS, *OPENAI_WAYS, by_a_hooked_async_client])
@pytest.mark.parametrize("how", ["stop", "kernel interrupt"])
def test_stopping_reaches_the_model(bench, ollama, node, how):
    ollama.script = lambda request: Reply("word " * 5000, pace=0.01)
    run = ask(bench, node)

    def stop():
        eventually(lambda: ollama.requests)
        run.stop() if how == "stop" else signal.pthread_kill(
            threading.main_thread().ident, signal.SIGINT
        )

    (stopper := threading.Thread(target=stop)).start()
    with nullcontext() if how == "stop" else pytest.raises(KeyboardInterrupt):
        run.step()
    stopper.join()
    assert ollama.hung_up.wait(20)
    assert (run.status, run.next) == ("paused", (node.__name__,))
    assert eventually(lambda: run.calls.finish.tolist()) == ["aborted"]


def test_stopping_closes_a_connection_that_was_kept_alive(bench):
    def script(body, headers):
        if len(wire.posts) == 2:
            run.stop()
            received.append(wire.connections[1].recv(1))
        return whole(completion("ok"))

    def say_twice(state):
        return {"facts": [llm.invoke(prompt).text for prompt in "ab"]}

    with Wire(script) as wire:
        llm, received = openai_model(base_url=wire.url), []
        run = ask(bench, say_twice)
        run.step()
        assert eventually(lambda: received) == [b""]
    assert wire.connections[0] is wire.connections[1]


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


def test_a_stop_frees_the_slot_of_a_call_whose_server_is_silent(bench, ollama):
    release = threading.Event()
    ollama.script = lambda request: str(release.wait(60)) if len(ollama.requests) == 1 else "ok"
    run = ask(bench)
    stopping = threading.Thread(target=lambda: eventually(lambda: ollama.requests) and run.stop())
    stopping.start()
    run.step()
    stopping.join()
    assert run.step().output["report"] == "ok"
    release.set()
    assert run.calls.finish.tolist() == ["aborted", "stop"]


def test_a_call_made_while_reading_another_does_not_wait_for_ever(bench):
    def nested(state):
        return {"facts": [model().invoke(f"on {chunk.text}").text for chunk in model().stream("a")]}

    assert ask(bench, nested).resume().output["facts"][0] == "About on About a"


def test_our_timeout_is_retried_as_the_clients_own_would_be(bench, ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_TIMEOUT", "1")
    ollama.script = lambda request: Reply(wait=30 if len(ollama.requests) == 1 else 0)
    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(Notes).add_node(saying(wb.chat_model()), retry_policy=policy)
    run = bench.debug(graph.add_edge(START, "say").compile(), {"topic": ""}).resume()
    assert "raise OLLAMA_TIMEOUT" in run.calls.error[0]
    assert run.calls.finish.tolist() == ["error", "stop"]


@pytest.mark.parametrize("llm", [model, openai_model, lambda: openai_model(timeout=60)])
def test_our_timeout_does_not_reach_the_users_client(bench, ollama, monkeypatch, llm):
    monkeypatch.setenv("OLLAMA_TIMEOUT", "0.01")
    ollama.script = lambda request: Reply(wait=0.2)
    assert ask(bench, saying(llm())).resume().output["report"] == "ok"


@pytest.mark.parametrize("node", [by_invoke, by_bare_client, by_openai, by_async_sdk])
@pytest.mark.parametrize("trouble", ["down", 500, 400])
def test_an_outage_is_told_from_a_refusal(bench, ollama, node, trouble):
    ollama.script = lambda request: Reply("no", status=trouble) if "one" in str(request) else "ok"
    ask(bench, saying(openai_model(), "Answered before.")).resume()
    if trouble == "down":
        ollama.close()
    run = ask(bench, node)
    with pytest.raises(openai.APIError if node in OPENAI_WAYS else wb.ModelError):
        run.resume()
    probes = [outage.probe() for outage in scope_of(run).outages]
    assert probes == {"down": [False], 500: [True], 400: []}[trouble]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_clients_own_transport_gets_its_request_and_nothing_else(bench, kind):
    seen = []

    def serve(request):
        seen.append(request.url.path)
        said = {"message": {"role": "assistant", "content": "mocked"}, "done": True}
        return httpx.Response(200, json=said)

    llm = model(client_kwargs={"transport": httpx.MockTransport(serve)})

    async def say(state):
        return {"report": (await llm.ainvoke("hi")).text}

    run = ask(bench, saying(llm) if kind == "sync" else say).resume()
    assert run.calls.reply.tolist() == [run.output["report"]] == ["mocked"]
    assert seen == ["/api/chat"]


def test_embeddings_are_counted_cached_recorded_and_not_varied(bench, ollama):
    embedders = [
        OllamaEmbeddings(model="stand-in", base_url=ollama.url),
        OpenAIEmbeddings(model="stand-in", check_embedding_ctx_length=False, **v1()),
    ]

    def embed(state):
        return {"facts": [each.embed_query("a banana") for each in embedders], **by_invoke(state)}

    first, second = ask(bench, embed).resume(), ask(bench, embed, model="other").resume()
    assert first.output["facts"] == second.output["facts"] == [[4.01, 0.01, 0.01, 0.01, 0.01]] * 2
    assert first.calls.input_tokens.tolist() == [2, 2, 2]
    assert second.calls.source.tolist() == ["cache", "cache", "live"]
    bench.record("replies.json")
    ollama.close()
    with wb.Bench("new.db", recordings="replies.json") as new:
        assert ask(new, embed).resume().output == first.output


def test_tool_calls_over_the_openai_protocol_arrive_whole_live_and_cached(bench, ollama):
    wanted = [("pay", {"euros": 50}), ("pay", {"euros": 7})]
    ollama.script = lambda request: Reply("", tool_calls=wanted, thinking="Two bills.")

    def whole(state):
        return {"facts": openai_model().invoke("Pay.").tool_calls}

    def streamed(state):
        first, *rest = openai_model().stream("Pay.")
        return {"facts": sum(rest, first).tool_calls}

    for node in (whole, streamed) * 2:
        run = ask(bench, node).resume()
        assert [(call["name"], call["args"]) for call in run.output["facts"]] == wanted
    (call,) = stored_calls(run)
    reply = reply_of(call.request, call.response)
    assert (reply.thinking, reply.tool_calls[1].arguments) == ("Two bills.", {"euros": 7})
    assert len(ollama.requests) == 2
