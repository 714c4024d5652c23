"""What a run leaves behind in its own process, and in one that it forks."""

import multiprocessing
import os
import threading

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send

import workbench as wb
from tests.support.calling import ask, by_ainvoke, by_invoke
from tests.support.graphs import Notes
from tests.support.needs import eventually

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
pytestmark = pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")


def in_a_child(work):
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(work()))
    child.start()
    try:
        return results.get(timeout=60)
    finally:
        child.kill()
        child.join()


@forks
def test_a_child_of_a_node_calls_the_model_and_leaves_the_store_alone(bench):
    def node(state):
        return {**by_invoke(state), "facts": [in_a_child(lambda: by_invoke(state))["report"]]}

    run = ask(bench, node).resume()
    assert (run.output["facts"], len(run.calls)) == (["About one two"], 1)


@forks
def test_a_child_can_use_a_bench_of_its_own(bench):
    def work():
        with wb.Bench("child.db") as own:
            return ask(own, by_ainvoke).resume().output

    assert ask(bench, by_ainvoke).resume().output == in_a_child(work)


def test_the_threads_of_a_fan_end_with_it(bench):
    together, threads = threading.Barrier(50, timeout=60), []

    def leaf(n):
        threads.append(threading.current_thread())
        together.wait()

    graph = StateGraph(Notes).add_node(leaf)
    graph.add_conditional_edges(START, lambda state: [Send("leaf", n) for n in range(50)])
    bench.debug(graph.compile(), {"topic": ""}).resume()
    assert len(set(threads)) == 50
    assert eventually(lambda: not any(thread.is_alive() for thread in threads))
