"""Graphs of one node that calls a model, in each way that a project might."""

import os

import ollama
import openai
from langchain_openai import ChatOpenAI

import workbench as wb
from tests.support.graphs import chain, model
from workbench.store.events import Event

HELLO = [{"role": "user", "content": "one two"}]
COUNTED = {"include_usage": True}


def v1():
    return {"base_url": f"{os.environ['OLLAMA_BASE_URL']}/v1", "api_key": "none", "max_retries": 0}


def openai_model(**options):
    return ChatOpenAI(**{"model": "stand-in", "temperature": 0, **v1(), **options})


def by_invoke(state):
    return {"report": model().invoke("one two").text}


async def by_ainvoke(state):
    return {"report": (await model().ainvoke("one two")).text}


async def by_blocking_the_loop(state):
    return by_invoke(state)


def by_stream(state):
    return {"report": "".join(chunk.text for chunk in model().stream("one two"))}


def by_bare_client(state):
    return {"report": ollama.Client(model().base_url).generate("stand-in", "one two").response}


def by_openai(state):
    return {"report": openai_model().invoke("one two").text}


async def by_openai_astream(state):
    chunks = openai_model(stream_usage=True).astream("one two")
    return {"report": "".join([chunk.text async for chunk in chunks])}


def by_sdk_stream(state):
    create = openai.OpenAI(**v1()).chat.completions.create
    chunks = create(model="stand-in", messages=HELLO, stream=True, stream_options=COUNTED)
    return {"report": "".join(each.delta.content or "" for c in chunks for each in c.choices)}


async def by_async_sdk(state):
    async with openai.AsyncOpenAI(**v1()) as client:
        answer = await client.chat.completions.create(model="stand-in", messages=HELLO)
    return {"report": answer.choices[0].message.content}


OLLAMA_WAYS = [by_invoke, by_ainvoke, by_blocking_the_loop, by_stream, by_bare_client]
OPENAI_WAYS = [by_openai, by_openai_astream, by_sdk_stream, by_async_sdk]


def ask(bench, node=by_invoke, **variant):
    return bench.debug(chain(node), {"topic": ""}, variant=wb.Variant(**variant))


def saying(llm, prompt="one two"):
    """A node named `say`."""

    def say(state):
        return {"report": llm.invoke(prompt).text}

    return say


def scope_of(run):
    return run._driver.scope


def stored_calls(run):
    return run._history.store.calls.of(run.id)


def events(run, kind):
    return [event for event in run._history.events(Event) if event.kind == kind]
