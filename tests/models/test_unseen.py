"""Model calls that cannot be counted, calls from threads, and LangChain's own cache."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_ollama import OllamaLLM

import workbench as wb
from tests.support.calling import (
    ask,
    events,
    openai_model,
    saying,
)
from tests.support.graphs import model

BODY = {"model": "stand-in", "prompt": "hi"}


def in_a_pool(url):
    with ThreadPoolExecutor() as threads:
        threads.submit(model().invoke, "hi").result()


def in_a_thread(url):
    thread = threading.Thread(target=model().invoke, args=["hi"])
    thread.start()
    thread.join()


def by_requests(url):
    requests.post(f"{url}/api/generate", json=BODY, timeout=30)


def by_another_protocol(url):
    httpx.post(f"{url}/v2/ask", json=BODY)


@pytest.mark.parametrize("call", [by_requests, by_another_protocol])
def test_a_call_that_cannot_be_counted_is_an_event_of_its_run(bench, ollama, call):
    with pytest.warns(wb.WorkbenchWarning, match="not counted"):
        run = ask(bench, ("node", lambda state: call(ollama.url))).resume()
    assert (len(ollama.requests), len(run.calls), len(events(run, "unseen_call"))) == (1, 0, 1)


@pytest.mark.parametrize("call", [in_a_pool, in_a_thread])
def test_a_call_from_a_nodes_thread_is_counted_and_varied(bench, ollama, call):
    run = ask(bench, ("node", lambda state: call(ollama.url)), system={"node": "Hm."}).resume()
    assert run.calls.reply.tolist() == ["About Hm.\nhi"]


def test_a_pool_that_a_node_used_serves_others_unchanged(bench, ollama):
    with ThreadPoolExecutor(1) as pool:
        node = ("node", lambda state: {"report": pool.submit(model().invoke, "hi").result().text})
        ask(bench, node, system={"node": "Hm."}).resume()
        assert pool.submit(model().invoke, "hi").result().text == "About hi"


def test_a_call_from_a_thread_that_the_node_did_not_start_is_not_laid_to_it(bench, ollama):
    started = threading.Event()
    other = threading.Thread(target=lambda: started.wait() and model().invoke("hi"))
    other.start()
    run = ask(bench, ("node", lambda state: started.set() or other.join())).resume()
    assert (len(ollama.requests), events(run, "unseen_call")) == (1, [])


@pytest.mark.parametrize("llm", [model, openai_model])
def test_calls_side_by_side_are_each_counted_once(bench, llm):
    def in_a_context_pool(state):
        with ContextThreadPoolExecutor() as threads:
            list(threads.map(llm().invoke, "ab"))

    async def gathered(state):
        await asyncio.gather(*map(llm().ainvoke, "ab"))

    async def generated(state):
        await llm().agenerate([[HumanMessage("a")], [HumanMessage("b")]])

    for node in (in_a_context_pool, gathered, generated):
        run = ask(bench, node).resume()
        assert (sorted(run.calls.reply), events(run, "unseen_call")) == (["About a", "About b"], [])


def test_a_langchain_model_with_no_request_is_counted_as_unknown(bench):
    calls = ask(bench, saying(GenericFakeChatModel(messages=iter(["hi"])))).resume().calls
    assert (calls.reply.tolist(), calls.input_tokens.isna().all()) == (["hi"], True)


@pytest.mark.parametrize("kind", ["chat", "openai", "text"])
def test_a_run_neither_reads_nor_fills_langchains_cache(bench, ollama, kind):
    llm = {
        "chat": model,
        "openai": openai_model,
        "text": lambda cache: OllamaLLM(model="stand-in", base_url=ollama.url, cache=cache),
    }[kind](cache=InMemoryCache())
    node = ("node", lambda state: {"report": str(llm.invoke("hi"))})
    for _ in range(2):
        varied = ask(bench, node, replace={"node": {"hi": "Pirate"}}).resume()
        assert "Pirate" in varied.output["report"]
        assert "Pirate" not in str(llm.invoke("hi"))
    assert len(ollama.requests) == 2
