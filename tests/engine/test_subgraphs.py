"""Standing inside a subgraph, and running one of its nodes alone or again."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.types import Send

import workbench as wb
from tests.support.graphs import chain
from tests.support.needs import eventually
from tests.support.shapes import SHAPES, wired
from workbench.run import fork_before
from workbench.store.encoding.fingerprint import comparable
from workbench.testing import check_node

pytestmark = pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")
NESTED = [name for name in SHAPES if "subgraph" in name or name in ("supervisor", "functional")]


def pending_input(run):
    return run.tasks().query("status == 'pending'").set_index("node").input[run.next[0]]


@pytest.mark.parametrize("name", ["subgraph_checkpointer_None", "subgraph_checkpointer_True"])
@pytest.mark.parametrize("leave", [wb.Run.fork, wb.Run.stop], ids=["fork", "stop"])
def test_a_fork_or_a_stop_inside_a_subgraph_stays_there(bench, name, leave):
    graph, given = SHAPES[name](ran := Counter())
    run = leave(bench.debug(graph, given).resume(until="sub/deep/y"))
    assert (run.next, pending_input(run)["log"]) == (("sub/deep/y",), ["a", "i", "x"])
    with wb.Bench("bench.db") as later:
        assert pending_input(later.open(run.id)) == pending_input(run)
    assert run.step(into=True).next == ("z",)
    assert ran == dict.fromkeys("aixy", 1)


def test_a_subgraph_that_saves_nothing_is_said_to_start_again(bench):
    run = bench.debug(*SHAPES["subgraph_checkpointer_False"](Counter()))
    for node in ("sub/deep", "sub/deep/y"):
        assert run.resume(until=node).fork().next == ("sub",)


def test_a_stop_while_an_inner_node_runs_stays_before_that_node(bench):
    ran, over = Counter(), threading.Event()
    inner = wired(ran, "START>i i>j", nodes={"j": lambda s: {"log": [over.wait(60)]}}).compile()
    run = bench.debug(wired(ran, "START>sub", nodes={"sub": inner}).compile(), {"n": 0})
    with ThreadPoolExecutor() as pool:
        pool.submit(run.resume)
        eventually(lambda: ran["j"] and len(run._history.store.checkpoints.of(run.id, step=1)) > 2)
        run.stop()
    over.set()
    assert (run.next, pending_input(run)["log"]) == (("sub/j",), ["i"])
    assert (run.resume().output["log"], ran["i"]) == (["i", True], 1)


def test_an_inner_node_runs_again_while_its_subgraph_is_still_under_way(bench):
    ran = []
    inner = chain(*((name, lambda state, name=name: ran.append(name)) for name in "abc"))
    run = bench.debug(chain(("outer", inner)), {"topic": "coal"}).resume(until="outer/c")
    run.call("outer/b")
    run.rerun("outer/b")
    assert "".join(ran) == "ab" + "b" + "bc"


def test_an_inner_task_runs_again_and_its_siblings_and_what_came_before_do_not(bench):
    nodes = {"w": lambda s: {"log": [s["n"]]}}
    inner = wired(ran := Counter(), "START>a w>z", nodes=nodes)
    inner.add_conditional_edges("a", lambda s: [Send("w", {"n": n}) for n in range(3)], ["w"])
    graph = wired(ran, "START>sub START>other", nodes={"sub": inner.compile()}).compile()
    run = bench.debug(graph, {"log": []}).resume()
    ran.clear()
    task = run.tasks(1).query("node == 'sub/w'").iloc[1]
    fork = fork_before(run, task.id)
    assert (fork.next, pending_input(fork)) == (("sub/w",), task.input)
    assert (fork.resume().output, ran) == (run.output, {"w": 1, "z": 1})
    assert sorted(fork.steps.node) == sorted(run.steps.node)


@pytest.mark.parametrize("name", NESTED)
def test_running_any_task_again_ends_as_the_original_did(bench, name):
    run = bench.debug(*SHAPES[name](Counter())).resume()
    for execution in run._history.results():
        fork = run.rerun(execution.task, execution.step).resume()
        assert comparable(fork.output) == comparable(run.output), execution.address
        assert sorted(fork.steps.node) == sorted(run.steps.node), execution.address


def hidden_subgraphs():
    def build(name):
        return wired(Counter(), f"START>{name}", nodes={name: lambda s: {"log": [name]}}).compile()

    nodes = {"outer": lambda s: build("second").invoke(build("first").invoke(s))}
    return wired(Counter(), "START>outer", nodes=nodes).compile(), build


def test_a_subgraph_that_a_node_calls_can_be_isolated_and_compared_once_it_has_run(bench):
    graph, _ = hidden_subgraphs()
    with pytest.raises(wb.WorkbenchError, match="once it has run"):
        wb.isolate(graph, "outer/second")
    run = bench.debug(graph, {"n": 0}).resume()
    assert wb.isolate(graph, "outer/second").invoke({"log": ["x"]})["log"] == ["x", "second"]
    alone = bench.compare(graph, [run], variants={"a": wb.Variant()}, node="outer/second")
    assert alone.run("a", 0).output["log"] == ["first", "second"]
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'outer/second'"):
        wb.isolate(graph, "outer/secnod")


def test_a_written_test_takes_the_hidden_subgraph_itself(bench):
    _, build = hidden_subgraphs()
    with pytest.raises(AssertionError, match=r"wrote\s{'log': \['first'\]}"):
        check_node(bench, build("first"), "outer/first", {"n": 0}, {}, {"variant": {}})
