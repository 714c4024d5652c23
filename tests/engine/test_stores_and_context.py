"""What a graph is given besides its input: a LangGraph store and a context."""

import asyncio
import runpy
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from langgraph.config import get_store
from langgraph.runtime import get_runtime
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

import workbench as wb
from tests.support.graphs import chain

NOTES = ("notes",)


def count(state):
    seen = get_store().get(NOTES, "count").value["n"]
    get_store().put(NOTES, "count", {"n": seen + 1})
    return {"facts": [str(seen)]}


def counting(**options):
    return chain(("a", count), ("b", count), **options)


@pytest.fixture
def store():
    store = InMemoryStore()
    store.put(NOTES, "count", {"n": 0})
    return store


def test_each_run_and_fork_sees_the_store_as_it_was_at_the_start(bench, store):
    run = bench.debug(counting(), {}, store=store).resume()
    assert store.get(NOTES, "count").value == {"n": 0}
    store.put(NOTES, "count", {"n": 99})
    for each in (run, run.fork(at=0), run.fork(at=1), run.rerun("b")):
        assert each.resume().output["facts"] == ["0", "1"]


def test_a_runs_store_survives_a_restart_and_is_carried_to_the_next_turn(bench, store):
    run = bench.debug(counting(), {}, store=store).step()
    with wb.Bench("bench.db") as later:
        run = later.open(run.id, counting()).resume()
        for given in ({}, {"store": store}):
            run = later.debug(counting(), {}, after=run, **given).resume()
        assert run.output["facts"] == list("012345")


def test_the_arms_of_an_experiment_do_not_share_a_store(bench, store):
    variants = {"a": wb.Variant(), "b": counting()}
    experiment = bench.compare(counting(), [{"topic": "x"}], variants=variants, store=store)
    assert [experiment.run(name, 0).output["facts"] for name in "ab"] == [["0", "1"]] * 2


def test_a_graphs_own_store_is_written_to_as_under_invoke(bench, store):
    bench.debug(counting(store=store), {}).resume()
    assert store.get(NOTES, "count").value == {"n": 2}


def test_search_by_meaning_works_and_embeds_no_item_again(bench):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return [[float("cat" in text), float("dog" in text)] for text in texts]

    def recall(state):
        return {"report": get_store().search(NOTES, query=state["topic"], limit=1)[0].key}

    store = InMemoryStore(index={"embed": embed, "dims": 2, "fields": ["text"]})
    for animal in ("cat", "dog"):
        store.put(NOTES, animal, {"text": f"a {animal}"})
    graph = chain(("forget", lambda s: get_store().delete(NOTES, "cat")), recall)
    run = bench.debug(graph, {"topic": "cat"}, store=store).resume()
    assert run.fork(at=1).resume().output["report"] == run.output["report"] == "dog"
    assert embedded == ["a cat", "a dog", "cat", "cat"]
    with wb.Bench("bench.db") as later:
        fork = later.open(run.id, graph).fork(at=1)
        with pytest.raises(wb.WorkbenchError, match=r"store=\.\.\."):
            fork.resume()
        assert later.open(fork.id, store=store).resume().output["report"] == "dog"


class Batched(AsyncBatchedBaseStore):
    """As LangGraph's async stores are built, with no database behind it."""

    def __init__(self):
        super().__init__()
        self.items = InMemoryStore()

    async def abatch(self, ops):
        return self.items.batch(ops)


@asynccontextmanager
async def async_store(kind):
    if kind == "batched":
        yield Batched()
    else:
        aio = pytest.importorskip("langgraph.store.sqlite.aio")
        async with aio.AsyncSqliteStore.from_conn_string("memory.db") as store:
            await store.setup()
            yield store


@pytest.mark.parametrize("kind", ["batched", "sqlite"])
@pytest.mark.parametrize("compiled_in", [True, False])
def test_an_async_store_from_a_cell_whose_loop_is_running(bench, kind, compiled_in):
    async def read(state):
        return {"count": (await get_store().aget(NOTES, "count")).value["n"]}

    async def cell():
        async with async_store(kind) as store:
            await store.aput(NOTES, "count", {"n": 4})
            graph = chain(count, read, store=store if compiled_in else None)
            run = bench.debug(graph, {}, store=None if compiled_in else store).resume()
            assert run.output["count"] == 5
            assert (await store.aget(NOTES, "count")).value["n"] == (5 if compiled_in else 4)

    asyncio.run(cell())


def test_a_written_test_holds_the_store_as_the_node_saw_it(bench, store):
    run = bench.debug(counting(), {}, store=store).resume()
    path = run.to_test("written.py", "b", graph=f"{__name__}:counting")
    written = runpy.run_path(str(path))
    assert written["WRITES"] == {"facts": ["1"]}
    Path("other").mkdir()
    written["test_b"](Path("other"))


def test_what_is_not_a_store_is_refused(bench):
    with pytest.raises(wb.WorkbenchError, match="LangGraph store"):
        bench.debug(counting(), {}, store={})


@dataclass(frozen=True)
class Context:
    greeting: str = "Hello"
    name: str = "you"


def greeting():
    def greet(state):
        return {"report": "{0.greeting}, {0.name}".format(get_runtime().context)}

    builder = chain(greet).builder
    builder.context_schema = Context
    return builder.compile()


@pytest.mark.parametrize(
    ("context", "name"), [(Context(name="Ada"), "Ada"), ({"name": "Ada"}, "Ada"), (None, "you")]
)
def test_a_variants_context_is_merged_into_the_runs(bench, context, name):
    variant = wb.Variant(context={"greeting": "Hi"})
    run = bench.debug(greeting(), {}, context=context, variant=variant)
    assert (
        run.fork(variant=wb.Variant(context={"name": "Bo"})).resume().output["report"]
        == "Hello, Bo"
    )
    assert run.resume().output["report"] == f"Hi, {name}"


def test_a_misspelt_context_field_is_refused_and_leaves_no_run(bench):
    variant = wb.Variant(context={"greting": "Hi"})
    run = bench.debug(greeting(), {})
    for start in (run.fork, lambda variant: bench.debug(greeting(), {}, variant=variant)):
        with pytest.raises(wb.WorkbenchError, match="Did you mean 'greeting'"):
            start(variant=variant)
    assert len(bench.runs) == 1
