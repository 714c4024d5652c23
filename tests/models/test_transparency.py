"""Generated clients and servers: each sees the same under `invoke()` and on a bench."""

import asyncio
import gc
import gzip
import json
import random
from itertools import pairwise

import httpx
import ollama as ollama_sdk
import openai
import pytest
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from tests.support.calling import HELLO
from tests.support.graphs import chain
from tests.support.wire import Answer, Wire, completion, whole

SEEDS = range(300)
WORDS = ["Refund ", "1", "00 ", "€", "煤", "\n", '"', " ", ""]
FINISHES = ["stop"] * 4 + ["length", "content_filter", "abort", "repetition", None]
FAULTS = [None] * 5 + ["status", "page", "silence", "cut", "ends early", "error chunk", "garbage"]
EXTRAS = [
    {},
    {},
    {"reasoning_content": "hm"},
    {"reasoning_details": [{"type": "reasoning.encrypted", "data": "abc", "index": 0}]},
    {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "pay", "arguments": "{}"}}]},
]


def ollama_chunks(rng, is_streamed):
    words, finish = rng.choices(WORDS, k=rng.randrange(1, 5)), rng.choice(FINISHES)

    def chunk(text, **rest):
        return {"model": "m", "message": {"role": "assistant", "content": text}, **rest}

    end = {"done": bool(finish), "done_reason": finish, "prompt_eval_count": 3, "eval_count": 2}
    if not is_streamed:
        return [chunk("".join(words), **end)]
    return [*(chunk(word, done=False) for word in words), chunk("", **end)]


def openai_chunks(rng, is_streamed):
    words, finish = rng.choices(WORDS, k=rng.randrange(1, 5)), rng.choice(FINISHES)
    if not is_streamed:
        return [completion("".join(words), finish, **rng.choice(EXTRAS))]

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {"id": "1", "created": 1, "model": "m", "choices": [choice]}

    said = [chunk({"role": "assistant", "content": word, **rng.choice(EXTRAS)}) for word in words]
    counts = [{**completion(""), "choices": []}] * rng.randrange(2)
    return [*said, chunk({}, finish), *counts]


def generated_answer(rng, is_openai, is_streamed):
    fault, headers = rng.choice(FAULTS), {"x-served-by": str(rng.random()), "retry-after-ms": "1"}
    error = {"error": {"message": "No."} if is_openai else "No."}
    if fault == "status":
        return whole(error, rng.choice([400, 401, 404, 422, 429, 500, 503]), **headers)
    if fault == "page":
        return Answer([b"<html>\n", b"Sign in</html>"], rng.choice([200, 403, 502]), headers)
    if fault == "silence":
        return Answer([], None)

    chunks = (openai_chunks if is_openai else ollama_chunks)(rng, is_streamed)
    lines = [json.dumps(chunk, ensure_ascii=False) for chunk in chunks]
    lines += ["[DONE]"] * (is_openai and is_streamed)
    if fault in ("ends early", "error chunk", "garbage"):
        last = {"ends early": [], "error chunk": [json.dumps(error)], "garbage": ['{"a']}[fault]
        lines[rng.randrange(len(lines)) :] = last
    is_events = is_openai and is_streamed
    form = rng.choice(["data: {}\n\n", ": ping\r\ndata:{}\r\n\r\n"]) if is_events else "{}\n"
    content = "".join(map(form.format, lines)).encode()
    headers["content-type"] = "text/event-stream" if is_events else "application/json"
    if rng.random() < 0.2:
        content, headers["content-encoding"] = gzip.compress(content, mtime=0), "gzip"
    if fault == "cut":
        content = content[: rng.randrange(len(content) + 1)]
    edges = [0, *sorted(rng.choices(range(len(content) + 1), k=3)), len(content)]
    pieces = [content[start:end] for start, end in pairwise(edges)]
    return Answer(pieces, headers=headers, is_cut=fault == "cut")


class Client:
    """One way to call a model. `seen` gets all that the calling code can see."""

    def __init__(self, rng, url):
        self.url, self.seen = url, []
        self.is_openai, self.is_streamed, self.is_async, has_hook = rng.choices([False, True], k=4)
        self.kind = rng.choice(["langchain", "sdk", "httpx"])
        self.retries, self.temperature = rng.randrange(2), rng.randrange(2)
        self.headers = rng.choice([{}, {"x-route": "a"}])
        self.extra = rng.choice([{}, {"api_key": "made-up-key-123"}, {"prompt_logprobs": 1}])
        self.http = {"verify": False}  # Loading certificates takes longer than all the rest.
        if has_hook:
            self.http["event_hooks"] = {"request": [self._ahook if self.is_async else self._hook]}

    def _hook(self, request):
        self.seen.append(("hook", request.method, str(request.url), request.extensions["timeout"]))

    async def _ahook(self, request):
        self._hook(request)

    def node(self, state):
        try:
            result = self._call()
            for each in result if self.is_streamed or self.kind == "httpx" else [result]:
                self._note(each)
        except Exception as error:
            self._note_error(error)

    async def anode(self, state):
        try:
            result = self._call()
            result = await result if hasattr(result, "__await__") else result
            if hasattr(result, "__aiter__"):
                async for each in result:
                    self._note(each)
            else:
                self._note(result)
        except Exception as error:
            self._note_error(error)

    def _note(self, value):
        self.seen.append(
            value.model_dump(exclude={"id"}) if hasattr(value, "model_dump") else value
        )

    def _note_error(self, error):
        self.seen.append((type(error), str(error), getattr(error, "status_code", None)))

    def _call(self):
        return getattr(self, f"_by_{self.kind}")()

    def _openai_http(self):
        kind = openai.DefaultAsyncHttpxClient if self.is_async else openai.DefaultHttpxClient
        return kind(**self.http)

    def _openai_settings(self):
        return {"base_url": f"{self.url}/v1", "api_key": "none", "max_retries": self.retries} | {
            "default_headers": self.headers
        }

    def _by_langchain(self):
        common = {"model": "m", "temperature": self.temperature}
        if self.is_openai:
            http = {"http_async_client" if self.is_async else "http_client": self._openai_http()}
            llm = ChatOpenAI(**common, **self._openai_settings(), **http, extra_body=self.extra)
        else:
            options = {**self.http, "headers": self.headers}
            llm = ChatOllama(**common, base_url=self.url, client_kwargs=options)
        return getattr(llm, "a" * self.is_async + ("stream" if self.is_streamed else "invoke"))(
            "hi"
        )

    def _by_sdk(self):
        body = {"model": "m", "messages": HELLO, "stream": self.is_streamed}
        if self.is_openai:
            kind = openai.AsyncOpenAI if self.is_async else openai.OpenAI
            client = kind(**self._openai_settings(), http_client=self._openai_http())
            return client.chat.completions.create(**body, extra_body=self.extra)
        kind = ollama_sdk.AsyncClient if self.is_async else ollama_sdk.Client
        return kind(self.url, headers=self.headers, **self.http).chat(**body)

    def _by_httpx(self):
        path = "/v1/chat/completions?tenant=7" if self.is_openai else "/api/chat"
        body = {"stream": self.is_streamed, "messages": HELLO, "model": "m", **self.extra}
        request = {"url": self.url + path, "content": json.dumps(body, indent=3)}

        def head(response):
            headers = dict(response.headers)
            if headers.pop("content-encoding", None) or "transfer-encoding" in headers:
                headers.pop("transfer-encoding")
            return response.status_code, response.reason_phrase, headers

        def lines():
            with httpx.Client(**self.http) as client, client.stream("POST", **request) as response:
                yield head(response)
                yield from response.iter_lines()

        async def alines():
            client = httpx.AsyncClient(**self.http)
            async with client, client.stream("POST", **request) as response:
                yield head(response)
                async for line in response.aiter_lines():
                    yield line

        return alines() if self.is_async else lines()


def observed(seed, wire, run):
    """What the node and the server saw."""
    rng = random.Random(seed)
    client, wire.posts = Client(rng, wire.url), []

    def script(body, headers):
        answer = generated_answer(rng, client.is_openai, body["stream"])
        if client.is_async:  # Its open connection would outlast the test.
            answer.headers["connection"] = "close"
        return answer

    wire.script = script
    run(chain(("node", client.anode if client.is_async else client.node)), client)
    return client.seen, wire.posts


def invoked(graph, client):
    given = {"topic": ""}
    return asyncio.run(graph.ainvoke(given)) if client.is_async else graph.invoke(given)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Pydantic serializer warnings")
def test_the_server_and_the_node_see_the_same_on_a_bench(bench, monkeypatch):
    monkeypatch.setattr("openai._base_client.BaseClient._calculate_retry_timeout", lambda *a: 0)
    runs = []

    def on_a_bench(graph, client):
        runs.append(bench.debug(graph, {"topic": ""}).resume())

    with Wire() as wire:
        for seed in SEEDS:
            expected = observed(seed, wire, invoked)
            assert observed(seed, wire, on_a_bench) == expected, f"seed {seed}"
            assert len(runs[-1].calls) == len(wire.posts) > 0, f"seed {seed}"
    finishes = {finish for run in runs for finish in run.calls.finish}
    assert finishes == {*FINISHES, "aborted", "error"} - {None}
    gc.collect()  # The clients' connections, while their warnings are ignored
