"""Graphs with long-term memory, approvals, tools, documents and pydantic states."""

import threading
from typing import TypedDict

import pytest
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.graph import MessagesState
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from pydantic import BaseModel

import workbench as wb
from tests.support.experiments import CASES, VARIANTS, figures
from tests.support.graphs import chain, model, writer
from tests.support.ollama import Reply
from workbench.experiments.experiment import run_experiment
from workbench.experiments.plan import CaseSet, Plan, arms_of
from workbench.experiments.runner.runner import Options

ALONE = {"variants": {"a": wb.Variant()}, "scorers": {}}


def reports(experiment):
    return [experiment.run("a", case).output["report"] for case in experiment.results.case]


@pytest.mark.parametrize("compiled_in", [False, True])
def test_each_run_sees_the_store_as_it_was_at_the_start(compare, compiled_in):
    def remember(state):
        before = get_store().get(("user",), "last").value["topic"]
        get_store().put(("user",), "last", {"topic": state["topic"]})
        return {"report": before}

    store = InMemoryStore()
    store.put(("user",), "last", {"topic": "start"})
    graph = chain(remember, store=store if compiled_in else None)
    experiment = compare(CASES[:3], graph, store=None if compiled_in else store, **ALONE)
    assert reports(experiment) == ["start"] * 3
    assert store.get(("user",), "last").value == {"topic": "start"}


def test_answers_replies_to_each_question_from_its_case(compare):
    async def answers(question, case):
        return f"{question.value} {case['topic']}"

    graph = chain(("ask", lambda state: {"report": f"{interrupt('a')}, {interrupt('b')}"}))
    assert reports(compare(CASES[:2], graph, answers=answers, **ALONE)) == [
        "a t0, b t0",
        "a t1, b t1",
    ]
    assert "Give answers=" in compare(CASES[:1], graph, **ALONE).warnings[0]
    with pytest.raises(wb.WorkbenchError, match=r"answers= raised KeyError.*case 0"):
        compare(CASES[:1], graph, answers=lambda question, case: case["none"], **ALONE)


@pytest.mark.parametrize("where", ["interrupt_before", "interrupt_after"])
def test_with_answers_a_compiled_in_breakpoint_is_passed(compare, where):
    nodes = [(name, lambda state: {"report": "done"}) for name in "abc"]
    graph = chain(*nodes, **{where: ["b"]})
    assert reports(compare(CASES[:1], graph, answers=lambda q, case: None, **ALONE)) == ["done"]


def test_concurrency_is_the_number_of_calls_at_once(compare, ollama):
    together = threading.Barrier(3, timeout=30)
    ollama.script = lambda request: together.wait() >= 0 and Reply("ok")
    graph = chain(("write", lambda state: {"report": model().invoke(state["topic"]).text}))
    assert reports(compare(CASES[:6], graph, concurrency=3, **ALONE)) == ["ok"] * 6
    with pytest.raises(wb.WorkbenchError, match="whole number from 1"):
        compare(concurrency=0)


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(f"All about {query}", metadata={"page": 1})]


class Search(TypedDict, total=False):
    topic: str
    documents: list[Document]
    report: str


class Typed(BaseModel):
    topic: str
    report: str = ""


def retrieval():
    def write(state):
        return {"report": model().invoke(f"briefly: {state['documents'][0].page_content}").text}

    return chain(("find", lambda s: {"documents": Shelf().invoke(s["topic"])}), write, state=Search)


def typed():
    return chain(
        ("write", lambda state: {"report": model().invoke(f"briefly: {state.topic}").text}),
        state=Typed,
    )


def approved_chat():
    def write(state):
        return {"messages": [model().invoke([("system", "Say briefly"), *state["messages"]])]}

    return chain(write, ("approve", lambda state: interrupt("Send?") and {}), state=MessagesState)


CHATS = [{"messages": [("user", f"turn {n} of {chat}") for n in range(40)]} for chat in "abc"]


@pytest.mark.parametrize(
    ("build", "cases"),
    [(retrieval, CASES[:3]), (typed, CASES[:3]), (approved_chat, CHATS), (writer, CASES[:3])],
)
def test_it_goes_on_with_unchanged_code_and_asks_nothing_twice(bench, ollama, build, cases):
    def compared(**options):
        scorers = {"long": lambda output, case: "length" in str(output)}
        options |= {"variants": VARIANTS, "scorers": scorers, "answers": lambda q, case: True}
        return bench.compare(build(), cases, **options)

    partial, whole = compared(budget=1), compared()
    assert (whole.id, whole.warnings) == (partial.id, [])
    assert whole.changes.change.tolist() == ["fixed"] * 3
    assert len(ollama.prompts) == len(set(ollama.prompts))
    assert figures(whole) == figures(compared())


def test_an_experiment_with_an_owner_is_hidden_and_goes_with_it(bench):
    graph = writer()
    run = bench.debug(graph, CASES[0])
    plan = Plan(arms_of(graph, VARIANTS), CaseSet.of(CASES, [graph], {}).subset([1, 2]), {})
    hidden = run_experiment(bench._registry, plan, Options(owner=run.id, progress=False))
    assert hidden.cases.topic.tolist() == ["t1", "t2"]
    assert (len(bench.experiments), len(bench.runs)) == (0, 1)
    bench.delete(run.id)
    with pytest.raises(wb.WorkbenchError, match="no experiment"):
        bench.experiment(hidden.id)


@pytest.mark.parametrize("way", ["thread", "after"])
def test_a_shadow_run_starts_as_the_stored_run_did(bench, compare, way):
    def answer(state):
        user, mood = get_config()["configurable"]["user"], get_runtime().context["mood"]
        known = get_store().get(("user",), "likes").value["food"]
        return {"facts": [f"{user} {mood} {known}"]}

    graph, store, runs = chain(answer, checkpointer=InMemorySaver()), InMemoryStore(), []
    store.put(("user",), "likes", {"food": "kelp"})
    for user in ("ada", "bo"):
        given = {"config": {"thread_id": user, "user": user}, "context": {"mood": "calm"}}
        if way == "thread":
            graph.copy({"store": store}).invoke({"facts": ["first"]}, **given)
        else:
            given["after"] = bench.debug(graph, {"facts": ["first"]}, store=store, **given).resume()
        runs.append(bench.debug(graph, {"facts": ["second"]}, store=store, **given).resume())
    experiment = compare(runs, graph, **ALONE)
    assert runs[1].output["facts"] == ["first", "bo calm kelp", "second", "bo calm kelp"]
    assert [experiment.run("a", case).output for case in (0, 1)] == [run.output for run in runs]
    assert "different input" not in experiment.verdict


def test_a_run_that_failed_gets_no_credit_where_all_others_are_perfect(compare):
    graph = chain(("write", lambda state: {"count": 1 // int(state["topic"][1:])}))
    experiment = compare(CASES[:2], graph, **ALONE | {"scorers": {"recall": lambda o, c: 1.0}})
    assert experiment.results.recall.tolist() == [0, 1]
