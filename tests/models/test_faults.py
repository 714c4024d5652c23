"""No result rests on a server's fault, or on a change that was never carried out."""

import itertools
import json
from contextlib import suppress

import pytest
from langchain_openai import AzureChatOpenAI, ChatOpenAI

import workbench as wb
from tests.support.calling import (
    HELLO,
    ask,
    by_bare_client,
    by_openai,
    openai_model,
    saying,
    scope_of,
    stored_calls,
)
from tests.support.graphs import chain, model
from tests.support.ollama import Reply
from tests.support.wire import Answer, Wire, completion, whole
from workbench.experiments import outages

CASES = [{"topic": f"t{n}"} for n in range(3)]
BOTH = pytest.mark.parametrize("llm", [model, openai_model])


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Those that were asked for. None is made."""
    asked, pause = [], outages.Patience._pause
    monkeypatch.setattr(outages.Patience, "_pause", lambda *a: asked.append(pause(*a)) or 0)
    return asked


@pytest.fixture
def wire():
    with Wire(lambda body, headers: whole(completion("right"))) as server:
        yield server


def hosted(wire, **options):
    connection = {"base_url": f"{wire.url}/v1", "api_key": "none", "max_retries": 0}
    return ChatOpenAI(**{"model": "m", "temperature": 0, **connection, **options})


def answering(llm):
    """It hides every error, as many nodes do."""

    def say(state):
        with suppress(Exception):
            return {"report": llm.invoke(state["topic"]).text}
        return {"report": "sorry"}

    return chain(say)


def compared(bench, graph, other=None):
    variants = {"old": wb.Variant(), "new": other or wb.Variant(system={"say": "Take care."})}
    scorers = {"right": lambda output, case: output["report"] == "right"}
    return bench.compare(graph, CASES, variants=variants, scorers=scorers)


@BOTH
@pytest.mark.parametrize(
    "fault",
    [
        Reply(page="<html>Sign in</html>"),
        Reply(page="<html>Blocked</html>", status=403),
        Reply(page='{"status": "maintenance"}'),
        Reply(page='{"done": true, "message": "hi", "choices": ["hi"]}'),
        Reply(page="[]"),
        Reply("Overloaded", status=503),
        Reply("The key has expired", status=401),
    ],
)
def test_what_turns_one_arm_away_is_never_laid_to_it(bench, ollama, llm, fault):
    ollama.script = lambda r: fault if r["messages"][0]["content"].startswith("t") else "right"
    with pytest.raises(wb.ModelUnavailableError, match="goes on"):
        compared(bench, answering(llm()))
    ollama.script = lambda request: "right"
    assert compared(bench, answering(llm())).results.right.all()


@pytest.mark.parametrize(
    ("headers", "pause"), [({"retry_after": "40"}, 40), ({"retry_after_ms": "20000"}, 20), ({}, 15)]
)
def test_a_rate_limit_is_waited_out(bench, wire, pauses, headers, pause):
    tries = itertools.count()

    def script(body, _):
        if [each["content"] for each in body["messages"]][1:] == ["t0"] and next(tries) < 10:
            return whole({"error": {"message": "Tokens per minute"}}, 429, **headers)
        return whole(completion("right"))

    wire.script = script
    experiment = compared(bench, answering(hosted(wire)))
    assert experiment.results.right.all() and not experiment.warnings
    assert (len(pauses), pauses[-1], len(wire.posts), wire.gets) == (10, pause, 16, [])


@pytest.mark.parametrize("headers", [{}, {"retry_after": "Fri, 01 Jan 2100 00:00:00 GMT"}])
def test_a_rate_limit_that_does_not_end_stops_the_experiment(bench, wire, pauses, headers):
    wire.script = lambda *_: whole({"error": {"message": "Over quota"}}, 429, **headers)
    with pytest.raises(wb.ModelUnavailableError, match="Over quota"):
        compared(bench, answering(hosted(wire)))
    assert bool(pauses) == (not headers)


def test_a_hosted_server_gets_no_request_that_no_node_made(bench, wire):
    def script(body, _):
        is_poison = [each["content"] for each in body["messages"]][1:] == ["t0"]
        return whole({"error": "Crashed"}, 500) if is_poison else whole(completion("right"))

    wire.script = script
    assert "a request kept failing" in compared(bench, answering(hosted(wire))).verdict
    assert (len({json.dumps(body) for body in wire.bodies}), wire.gets) == (6, [])


@pytest.mark.parametrize("temperature", [0, 1])
def test_an_error_that_the_clients_retry_got_past_is_no_outage(bench, wire, temperature):
    answers = [whole(completion("right")), whole({"error": "No"}, 500, retry_after_ms="1")]
    wire.script = lambda *_: answers.pop()
    run = ask(bench, saying(hosted(wire, max_retries=1, temperature=temperature))).resume()
    assert run.calls.finish.tolist() == ["error", "stop"]
    assert scope_of(run).outages == outages.stored(stored_calls(run), bool) == []


def test_a_second_sample_does_not_make_up_for_one_that_was_lost(bench, ollama):
    def sample(state):
        for _ in range(2):
            with suppress(Exception):
                model(temperature=1).invoke("Roll.")

    ollama.script = lambda request: Reply(status=429) if len(ollama.requests) == 1 else "4"
    run = ask(bench, sample).resume()
    (stored,) = outages.stored(stored_calls(run), bool)
    assert (len(scope_of(run).outages), stored.error.status_code) == (1, 429)


@pytest.mark.parametrize(
    ("finish", "again"),
    [("length", "cache"), ("tool_calls", "cache"), ("content_filter", "live"), ("abort", "live")],
)
def test_a_finish_reason_is_kept_and_only_a_whole_reply_is_cached(bench, wire, finish, again):
    wire.script = lambda *_: whole(completion("Half", finish))
    run = ask(bench, saying(hosted(wire))).resume()
    assert (run.calls.finish[0], run.fork(at=0).resume().calls.source[0]) == (finish, again)
    assert len(scope_of(run).outages) == (finish == "abort")


def test_a_stream_is_replayed_with_its_fragments_apart(bench, wire):
    signed = [{"reasoning_details": [{"type": "encrypted", "data": part}]} for part in "aab"]
    deltas = [*signed, {"content": "ri"}, {"content": "ght"}, {}]
    choices = [{"delta": delta, "finish_reason": None if delta else "stop"} for delta in deltas]
    events = [f"data: {json.dumps({'choices': [each]})}\n\n".encode() for each in choices]
    wire.script = lambda *_: Answer(events)

    def read(state):
        chunks = hosted(wire).client.create(model="m", messages=HELLO, stream=True)
        return {"facts": [chunk.choices[0].delta.to_dict() for chunk in chunks]}

    fork = ask(bench, read).resume().fork(at=0).resume()
    assert (fork.calls.source[0], fork.calls.reply[0]) == ("cache", "right")
    assert fork.output["facts"] == [*signed, {"content": "right"}, {}]


@pytest.mark.parametrize(
    "route",
    [
        lambda name: {"default_headers": {"x-config": name}},
        lambda name: {"default_query": {"config": name}},
        lambda name: {"api_key": name},
        lambda name: {"extra_body": {"api_key": name}},
    ],
)
def test_arms_that_a_gateway_routes_apart_share_no_reply(bench, wire, route):
    wire.script = lambda *_: whole(completion("right" if "good" in str(wire.posts[-1]) else "no"))
    good, bad = (answering(hosted(wire, **route(name))) for name in ("good", "bad"))
    results = compared(bench, good, bad).results
    assert results.groupby("variant").right.mean().to_dict() == {"old": 1, "new": 0}


def test_a_header_that_only_names_the_request_does_not_defeat_the_cache(bench, wire):
    def say(state):
        llm = hosted(wire, default_headers={"x-request-id": str(len(wire.posts))})
        return {"report": llm.invoke("hi").text}

    assert ask(bench, say).resume().fork(at=0).resume().calls.source[0] == "cache"


def azure(wire, **options):
    connection = {"azure_endpoint": wire.url, "api_version": "2024-10-21", "api_key": "none"}
    return AzureChatOpenAI(azure_deployment="big", **connection, **options)


@pytest.mark.parametrize("how", ["compare", "apply"])
@pytest.mark.parametrize(
    ("llm", "overrides", "message"),
    [
        (hosted, {"model": "does-not-exist"}, "'does-not-exist', and 'm' answered"),
        (azure, {"model": "tiny"}, "the deployment 'big'"),
        (hosted, {"options": {"temperature": 1, "num_ctx": 99}}, "no place for the option num_ctx"),
        (lambda wire: openai_model(), {"options": {"top_k": 2}}, "Ollama does not read top_k"),
        (lambda wire: hosted(wire, use_responses_api=True), {"system": {"say": "Hm"}}, "responses"),
    ],
)
def test_an_override_that_cannot_be_carried_out_is_refused(
    bench, wire, how, llm, overrides, message
):
    graph, variant = answering(llm(wire)), wb.Variant(**overrides)
    with pytest.raises(wb.WorkbenchError, match=message):
        compared(bench, graph, variant) if how == "compare" else variant.apply(graph).invoke(
            CASES[0]
        )


def test_a_run_raises_the_refusal_itself_and_sends_nothing(bench, ollama):
    with pytest.raises(wb.WorkbenchError, match="no place for the option num_ctx"):
        ask(bench, by_openai, options={"num_ctx": 99}).resume()
    with pytest.raises(wb.WorkbenchError, match="no place for examples"):
        ask(bench, by_bare_client, examples={"by_bare_client": [("a", "b")]}).resume()
    assert ollama.requests == []


@pytest.mark.parametrize(
    ("named", "answered"),
    [("gpt-4o", "gpt-4o-2024-08-06"), ("openai/o3", "o3"), ("tiny", "/models/Tiny.gguf")],
)
def test_a_model_may_answer_under_its_full_name(bench, wire, named, answered):
    wire.script = lambda *_: whole(completion("right", model=answered))
    assert ask(bench, saying(hosted(wire)), model=named).resume().output["report"] == "right"


def test_a_call_that_names_no_model_is_counted_and_varied(bench, wire):
    run = ask(bench, saying(azure(wire)), system={"say": "Hm."}).resume()
    assert (run.calls.model[0], wire.bodies[0]["messages"][0]["content"]) == ("big", "Hm.")


@pytest.mark.parametrize(
    ("own", "says", "sent"),
    [
        ({}, {}, ["max_completion_tokens"]),
        ({"max_tokens": 99}, {}, ["max_completion_tokens"]),
        ({"extra_body": {"max_tokens": 99}}, {}, ["max_tokens"]),
        ({}, {"system_fingerprint": "fp_ollama"}, ["max_completion_tokens", "max_tokens"]),
    ],
)
def test_a_limit_is_sent_under_the_name_that_the_server_reads(bench, wire, own, says, sent):
    wire.script = lambda *_: whole(completion("right") | says)
    ask(bench, saying(hosted(wire, **own)), options={"num_predict": 5}).resume()
    limits = [item for body in wire.bodies for item in body.items() if "max_" in item[0]]
    assert limits == [(name, 5) for name in sent]


@BOTH
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_prompt_that_ollama_cut_is_an_error(bench, ollama, llm, is_streamed):
    def chat(words):
        turns = [("user", "pad " * words), ("assistant", "Yes."), ("user", "And now?")]
        return saying(llm(**{"streaming": True} if is_streamed else {}), turns)

    ollama.context = 200
    assert ask(bench, chat(150)).resume().calls.finish[0] == "stop"
    for _ in range(2):
        with pytest.raises(wb.ModelError, match="more than fits in the 200-token context"):
            ask(bench, chat(250)).resume()


@pytest.mark.parametrize(
    ("finish", "context", "source"),
    [("stop", 90, "cache"), ("stop", 4, "live"), ("length", 50, "cache"), ("length", 90, "live")],
)
def test_a_cached_reply_must_hold_for_the_loaded_context(bench, ollama, finish, context, source):
    ollama.script, ollama.context = lambda request: Reply("a b c d", finish=finish), 50
    ask(bench).resume()
    ollama.context = context
    assert ask(bench).resume().calls.source[0] == source


def test_keys_go_to_the_server_and_into_no_call_or_recording(bench, wire):
    def llm(key):
        return hosted(wire, extra_body={"api_key": f"b{key}"}, default_query={"key": f"q{key}"})

    run = ask(bench, saying(llm("hush")), system={"say": "Hm."}).resume()
    assert (wire.bodies[0]["api_key"], wire.posts[0][0][-9:]) == ("bhush", "key=qhush")
    wire.script = lambda *_: whole({"error": {"message": "No route /v1?key=qhush"}}, 400)
    failed = ask(bench, saying(llm("hush")))
    with pytest.raises(Exception, match="No route"):
        failed.resume()
    calls = [(c.request, c.error, c.details) for c in stored_calls(run) + stored_calls(failed)]
    assert "hush" not in str(calls) + bench.record("replies.json").read_text()
    with wb.Bench("new.db", recordings="replies.json") as new:
        again = ask(new, saying(llm("other")), system={"say": "Hm."}).resume()
        assert again.calls.source[0] == "recording"
