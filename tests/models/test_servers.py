"""Servers differ: in their slots, in what they say of their weights, and in their age."""

import base64
import threading

import pytest
from langgraph.graph import START, StateGraph

import workbench as wb
from tests.support.calling import (
    ask,
    by_openai,
    openai_model,
    saying,
    stored_calls,
)
from tests.support.graphs import Notes, model
from tests.support.ollama import Reply, StandIn
from workbench.models.servers import launcher
from workbench.settings import settings

SECRET = "made-up-secret-123"


def side_by_side(*llms):
    graph = StateGraph(Notes)
    for n, llm in enumerate(llms):
        graph.add_node(f"n{n}", lambda s, n=n, llm=llm: {"facts": [llm.invoke(str(n)).text]})
        graph.add_edge(START, f"n{n}")
    return graph.compile()


def test_a_server_gets_as_many_calls_at_once_as_it_reports(bench, ollama):
    ollama.slots, together = 3, threading.Barrier(3, timeout=30)
    ollama.script = lambda request: str(together.wait())
    run = bench.debug(side_by_side(*[openai_model()] * 3), {"topic": ""}).resume()
    assert sorted(run.output["facts"]) == ["0", "1", "2"]


def test_a_concurrency_of_ten_sends_ten_calls(bench, ollama, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CONCURRENCY", "10")
    together = threading.Barrier(10, timeout=30)
    ollama.script = lambda request: str(together.wait())
    run = bench.debug(side_by_side(*[openai_model()] * 10), {"topic": ""}).resume()
    assert sorted(run.output["facts"]) == list("0123456789")


def test_a_call_stores_how_long_it_waited_for_its_turn(bench, ollama):
    run = bench.debug(side_by_side(*[openai_model()] * 2), {"topic": ""}).resume()
    waits = [call.details["queued"] for call in stored_calls(run)]
    assert len(waits) == 2
    assert max(waits) > 0


def test_one_server_does_not_wait_for_another(bench, ollama):
    together = threading.Barrier(2, timeout=30)
    second = StandIn(lambda request: str(together.wait()))
    ollama.script = second.script
    run = bench.debug(side_by_side(model(), model(base_url=second.url)), {"topic": ""}).resume()
    second.close()
    assert sorted(run.output["facts"]) == ["0", "1"]


def test_a_server_that_names_no_weights_shares_replies_with_forks_alone(bench, ollama):
    ollama.slots = 1
    run = ask(bench, by_openai).resume()
    assert run.fork(at=0).resume().calls.source[0] == "cache"
    assert ask(bench, by_openai).resume().calls.source[0] == "live"


@pytest.mark.parametrize(
    ("options", "source"), [({}, "live"), ({"num_ctx": 64}, "cache"), ({"num_predict": 2}, "cache")]
)
def test_a_reply_cut_by_the_servers_own_context_is_not_kept_for_others(
    bench, ollama, options, source
):
    ollama.script = lambda request: Reply("two words", finish="length")
    runs = [ask(bench, saying(model(**options))).resume() for _ in range(2)]
    assert runs[1].calls.source[0] == source
    assert runs[1].fork(at=0).resume().calls.source[0] == "cache"


@pytest.mark.parametrize(("version", "shift"), [("0.24.0", False), ("0.30.1-rc2", None)])
def test_shift_is_not_sent_where_it_would_reload_the_model(bench, ollama, version, shift):
    ollama.version = version
    ask(bench, saying(wb.chat_model())).resume()
    assert (ollama.requests[0]["truncate"], ollama.requests[0].get("shift")) == (False, shift)


def test_a_prompt_that_an_older_server_may_have_cut_is_noticed(bench, ollama):
    ollama.version = "0.9.0"
    ask(bench, saying(model(num_ctx=64))).resume()
    with pytest.raises(wb.ModelError, match="64-token context"):
        ask(bench, saying(model(num_ctx=64), "pad " * 64)).resume()
    with pytest.warns(wb.WorkbenchWarning, match="Upgrade Ollama"):
        ask(bench, saying(model(num_ctx=64), "pad" * 200)).resume()


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("box", "http://box:11434"),
        (":1234", "http://127.0.0.1:1234"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("[::]:99", "http://[::1]:99"),
        ("::1", "http://[::1]:11434"),
        (' "box:1/llm/" ', "http://box:1/llm"),
        ("'https://box'", "https://box:443"),
        ("http://me:pw@box/a", "http://box:80/a"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, given, url):
    monkeypatch.delenv("OLLAMA_BASE_URL")
    monkeypatch.setenv("OLLAMA_HOST", given)
    assert settings().base_url == url


def test_a_bad_address_is_refused_without_its_password(monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", f"http://me:{SECRET}@box:port")
    with pytest.raises(wb.WorkbenchError, match="OLLAMA_BASE_URL: it is not an address") as caught:
        settings()
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("how", ["url", "header", "auth", "api key", "settings"])
@pytest.mark.parametrize("is_async", [False, True])
def test_credentials_reach_the_server_and_nothing_else(bench, ollama, monkeypatch, how, is_async):
    url = ollama.url.replace("//", f"//me:{SECRET}@")
    expected = f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"
    if how in ("header", "api key"):
        expected = f"Bearer {SECRET}"
    if how == "settings":
        monkeypatch.setenv("OLLAMA_BASE_URL", url)
        assert launcher.models()
    llm = {
        "url": lambda: model(base_url=url),
        "header": lambda: model(client_kwargs={"headers": {"Authorization": expected}}),
        "auth": lambda: model(client_kwargs={"auth": ("me", SECRET)}),
        "api key": lambda: openai_model(api_key=SECRET),
        "settings": wb.chat_model,
    }[how]()

    async def say(state):
        return {"report": (await llm.ainvoke("hi")).text}

    run = ask(bench, say if is_async else saying(llm))
    ollama.script = lambda request: Reply(f"Wrong key: {expected}", status=401)
    with pytest.raises(Exception, match="Wrong key") as caught:
        run.resume()
    ollama.script = lambda request: "ok"
    run.resume()
    assert {headers["Authorization"] for _, headers in ollama.headers} == {expected}
    assert "/api/tags" in dict(ollama.headers)
    kept = [
        "" if how == "api key" else caught.value,  # OpenAI's client raises the server's own words.
        run.calls.to_csv(),
        run.steps.to_csv(),
        bench.record("r.json").read_text(),
    ]
    assert expected.split()[1] not in str(kept) and SECRET not in str(kept)


def test_the_credentials_in_the_settings_go_to_no_other_server(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", f"http://me:{SECRET}@localhost:{ollama.port}/other")
    wb.chat_model(base_url=ollama.url).invoke("hi")
    assert ollama.headers[0][1]["Authorization"] is None
