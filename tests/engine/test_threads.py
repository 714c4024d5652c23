"""Starting from a thread of the graph's own checkpointer."""

import asyncio
from collections import Counter

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import workbench as wb
from tests.support.shapes import wired

THREAD = {"configurable": {"thread_id": "t"}}


def two_turns(ran):
    graph = wired(ran, "START>a a>b a>c b+c>d").compile(checkpointer=InMemorySaver())
    for n in (1, 2):
        graph.invoke({"n": n}, THREAD)
    return graph, list(graph.get_state_history(THREAD))


@pytest.mark.parametrize("given", [None, {"n": 7}], ids=["replay", "new input"])
def test_a_run_starts_from_any_checkpoint_as_invoke_does(bench, given):
    graph, history = two_turns(ran := Counter())
    for snapshot in history:
        ran.clear()
        ours = bench.debug(graph, given, config=snapshot.config).resume().output, ran.copy()
        ran.clear()
        assert ours == (graph.invoke(given, snapshot.config), ran), snapshot.metadata


def test_a_checkpoint_that_cannot_be_started_from_is_refused(bench):
    graph, history = two_turns(Counter())
    real = history[2].config["configurable"]
    for code, configurable, message in [
        (graph, {**real, "checkpoint_id": "nope"}, "no checkpoint 'nope'"),
        (graph, {**real, "thread_id": "other"}, "no checkpoint"),
        (graph, {**real, "checkpoint_ns": "sub:1"}, "inside a subgraph"),
        (wired(Counter(), "START>a").compile(), real, "compile the graph with the checkpointer"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            bench.debug(code, None, config={"configurable": configurable})
    assert bench.runs.empty


def test_an_old_question_of_a_thread_gets_a_new_answer(bench):
    nodes = {"b": lambda s: {"log": [interrupt("?")]}}
    graph = wired(Counter(), "START>a a>b b>c", nodes=nodes).compile(checkpointer=InMemorySaver())
    graph.invoke({"n": 0}, THREAD)
    waiting = graph.get_state(THREAD).config
    graph.invoke(Command(resume="old"), THREAD)
    replayed = bench.debug(graph, None, config=waiting).resume().answer("new")
    for run in (replayed, bench.debug(graph, Command(resume="new"), config=waiting)):
        assert run.resume().output["log"] == ["a", "new", "c"]


def test_a_thread_in_an_async_saver_is_read_from_a_cell_whose_loop_is_running(bench):
    aio = pytest.importorskip("langgraph.checkpoint.sqlite.aio")

    async def cell():
        async with aio.AsyncSqliteSaver.from_conn_string("app.db") as saver:
            graph = wired(Counter(), "START>a").compile(checkpointer=saver)
            await graph.ainvoke({"n": 0}, THREAD)
            run = bench.debug(graph, {"n": 1}, config=THREAD).resume()
            assert run.output == await graph.ainvoke({"n": 1}, THREAD)

    asyncio.run(cell())


def test_a_thread_in_a_sync_saver_is_read(bench):
    sqlite = pytest.importorskip("langgraph.checkpoint.sqlite")
    with sqlite.SqliteSaver.from_conn_string("app.db") as saver:
        graph = wired(Counter(), "START>a").compile(checkpointer=saver)
        graph.invoke({"n": 0}, THREAD)
        run = bench.debug(graph, {"n": 1}, config={"thread_id": "t"}).resume()
        assert run.output["log"] == ["a", "a"]
