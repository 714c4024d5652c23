"""What is the user's stays as it was: stores, checkpointers, caches and live objects."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypedDict

import pytest
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy

import workbench as wb
from tests.support.calling import by_invoke
from tests.support.graphs import Notes, chain, model

ARMS = {"a": wb.Variant(), "b": wb.Variant()}


def charge(state):
    store = get_store()
    left = store.get(("users",), "ada").value["credit"] - 10
    store.put(("users",), "ada", {"credit": left})
    store.put(("receipts",), str(left), {})
    return {"facts": [f"{left} after {len(store.search(('receipts',)))}"]}


@pytest.fixture
def memory():
    store = InMemoryStore()
    store.put(("users",), "ada", {"credit": 100})
    return store


def contents(store):
    return [item.dict() for item in store.search(())]


def test_a_fork_sees_the_store_as_it_was_at_its_step(bench, memory):
    graph = chain(("one", charge), ("two", charge), store=memory)
    run = bench.debug(graph, {"topic": ""}).resume()
    graph.invoke({"topic": "a later customer"})
    before = contents(memory)
    forks = [
        run.fork(at=0).resume(),
        run.fork(at=1).resume(),
        run.fork(at=0).step().fork().resume(),
    ]
    shadow = bench.compare(graph, [run], variants=ARMS).run("b", 0)
    assert run.output["facts"] == ["90 after 1", "80 after 2"]
    assert [each.output for each in (*forks, shadow)] == [run.output] * 4
    assert contents(memory) == before


def test_a_write_to_the_store_by_its_own_name_is_held(bench, memory):
    graph = chain(("keep", lambda state: memory.put(("users",), "bob", {})), store=memory)
    assert "InMemoryStore" in bench.debug(graph, {"topic": ""}).fork().resume().message
    assert len(contents(memory)) == 1


def test_an_inner_graph_writes_to_no_checkpointer_or_store_of_its_own(bench, memory):
    inner = chain(charge, checkpointer=InMemorySaver(), store=memory)
    thread = {"configurable": {"thread_id": "ada"}}

    def ask_twice(state):
        with ThreadPoolExecutor() as pool:
            asked = [pool.submit(apart, {"topic": ""}).result() for _ in range(2)]
        return {"facts": asked[-1]["facts"]}

    def apart(input):
        var_child_runnable_config.set(None)  # Or it would use its parent's checkpointer.
        return inner.invoke(input, thread)

    inner.invoke({"topic": ""}, thread)
    before = contents(memory), len(list(inner.get_state_history(thread)))
    fork = bench.debug(chain(ask_twice), {"topic": ""}).fork().resume()
    assert fork.output["facts"] == ["90 after 1", "80 after 2", "70 after 3"]
    assert (contents(memory), len(list(inner.get_state_history(thread)))) == before


def test_a_run_neither_reads_nor_fills_the_node_cache(bench):
    graph = StateGraph(Notes).add_node("n", by_invoke, cache_policy=CachePolicy())
    graph = graph.add_edge(START, "n").compile(cache=InMemoryCache())
    pirate = wb.Variant(system={"n": "Pirate."})
    for _ in range(2):
        assert (
            "Pirate" in bench.debug(graph, {"topic": ""}, variant=pirate).resume().output["report"]
        )
        assert "Pirate" not in graph.invoke({"topic": ""})["report"]


class Cart:
    def __init__(self):
        self.items, self.lock = [], threading.Lock()


@dataclass
class Context:
    cart: Cart = field(default_factory=Cart)
    llm: Any = None


def test_arms_do_not_share_their_context(bench):
    def add(state, runtime):
        runtime.context.cart.items.append(runtime.context.llm.invoke("hi").text)
        return {"count": len(runtime.context.cart.items)}

    graph = StateGraph(Notes, context_schema=Context).add_node(add).add_edge(START, "add").compile()
    context = Context(llm=model())
    experiment = bench.compare(graph, [{"topic": ""}], variants=ARMS, context=context)
    assert [experiment.run(name, 0).output["count"] for name in ARMS] == [1, 1]
    assert context.cart.items == []


class Basket(TypedDict):
    cart: Any


@pytest.mark.filterwarnings("ignore:.*cannot be stored")
def test_a_fork_has_its_own_copy_of_a_live_object_or_is_refused(bench):
    graph = chain(("add", lambda state: state["cart"].items.append(1)), state=Basket)
    run = bench.debug(graph, {"cart": Cart()})
    assert (run.fork().resume().state["cart"].items, run.state["cart"].items) == ([1], [])
    lazy = bench.debug(graph, {"cart": (n for n in range(3))})
    with pytest.raises(wb.WorkbenchError, match="'cart' holds a generator"):
        lazy.fork()
    assert len(bench.runs) == 3


def test_an_exports_replies_answer_only_that_run_and_its_forks(bench, ollama):
    graph = chain(by_invoke)
    ollama.script = lambda request: "theirs"
    with wb.Bench("theirs.db") as theirs:
        theirs.debug(graph, {"topic": ""}).resume().export("run.db")
    ollama.script = lambda request: "mine"
    loaded = bench.load("run.db", graph)
    assert loaded.fork(at=0).resume().output["report"] == "theirs"
    assert bench.debug(graph, {"topic": ""}).resume().output["report"] == "mine"


def test_a_search_on_a_remote_server_needs_a_budget_and_a_judge_counts(bench, monkeypatch):
    monkeypatch.setattr("workbench.models.calls.call.is_local", lambda url: False)
    run = bench.debug(chain(by_invoke), {"topic": ""}).resume()

    def judge(output, case):
        return model().invoke("word " * 500).text == "right"

    with pytest.raises(wb.WorkbenchError, match="budget="):
        run.blame(judge)
    with pytest.raises(wb.WorkbenchError, match="budget="):
        bench.improve(
            chain(by_invoke), [{"topic": str(n)} for n in range(30)], scorers={"j": judge}
        )
    assert len(run.blame(judge, budget=100).evidence) == 0
