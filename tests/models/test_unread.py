"""A Variant cannot reach a model whose request is not read, so it is refused there."""

import pytest
import requests
from langchain_core.language_models import FakeListChatModel
from langchain_ollama import OllamaLLM

import workbench as wb
from tests.support.calling import ask, saying
from tests.support.graphs import chain


def test_a_model_that_makes_no_request_refuses_the_overrides_of_its_own_node(bench):
    node = saying(FakeListChatModel(responses=["hi"]))
    with pytest.raises(wb.WorkbenchError, match="system message for node 'say' cannot be"):
        ask(bench, node, system={"say": "Hm."}).resume()
    assert ask(bench, node, config={"n": 1}).resume().output["report"] == "hi"


def test_apply_refuses_a_call_by_requests_before_it_is_sent(ollama):
    def say(state):
        requests.post(f"{ollama.url}/api/generate", json={"prompt": "hi"}, timeout=30)

    with pytest.raises(wb.WorkbenchError, match="cannot be carried out"):
        wb.Variant(model="other").apply(chain(say)).invoke({"topic": ""})
    assert ollama.headers == []


def test_improve_says_that_it_could_not_try_a_candidate(bench, ollama):
    llm = OllamaLLM(model="stand-in", base_url=ollama.url)  # It has no place for examples.
    graph = chain(("say", lambda state: {"report": llm.invoke(state["topic"])}))
    topics = [{"topic": str(n)} for n in range(24)]
    scorers = {"even": lambda output, case: int(case["topic"]) % 2 == 0}
    assert "could not try" in bench.improve(graph, topics, scorers=scorers, node="say").verdict
