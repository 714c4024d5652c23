"""Every failed run can be edited and stepped, and says how to go on."""

import sqlite3
from collections import Counter
from contextlib import closing
from pkgutil import resolve_name

import pytest
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import START
from pydantic import BaseModel, ValidationError

import workbench as wb
from tests.support.graphs import chain, looping, model
from tests.support.shapes import wired
from workbench.engine.tasks import hooks, internals


class Tagged(BaseModel):
    tags: list[str] = []
    done: bool = False


def failed(run, error):
    with pytest.raises(error):
        run.resume()
    assert run.status == "failed"
    return run


def spoiling():
    nodes = ("spoil", lambda s: {"tags": ["a", None]}), ("use", lambda s: {"done": True})
    return chain(*nodes, state=Tagged)


@pytest.mark.parametrize("restart", [False, True])
def test_an_invalid_pydantic_state_can_be_mended(bench, restart):
    run = failed(bench.debug(spoiling(), {"tags": []}), ValidationError)
    with wb.Bench("bench.db") as later:
        run = later.open(run.id, spoiling()) if restart else run
        assert (run.next, failed(run, ValidationError).next) == (("use",), ("use",))
        assert run.findings.kind.tolist() == ["failed"]
        assert run.edit({"tags": ["a"]}).resume().output == {"tags": ["a"], "done": True}
        assert run.findings.empty


def test_a_refused_edit_leaves_a_run_failed(bench):
    run = failed(bench.debug(chain(("a", lambda s: 1 / 0)), {}), ZeroDivisionError)
    with pytest.raises(wb.WorkbenchError, match="takes int"):
        run.edit({"count": "x"})
    assert run.status == "failed"


def test_a_run_whose_writes_collided_or_were_refused_can_be_mended(bench):
    nodes = {"a": lambda s: {"n": 1}, "b": lambda s: {} if s["n"] else {"n": 2}}
    graph = wired(Counter(), "START>a START>b", nodes=nodes).compile()
    run = failed(bench.debug(graph, {"n": 0}), InvalidUpdateError)
    assert run.edit({"n": 5}).resume().output["n"] == 1
    graph = chain(("a", lambda s: {"facts": ["x"] if s["count"] else 0}))
    run = failed(bench.debug(graph, {"count": 0}), TypeError)
    assert run.edit({"count": 1}).resume().output["facts"] == ["x"]


def test_a_run_at_its_recursion_limit_can_be_edited(bench):
    graph = looping(lambda s: {"count": s["count"] + 1}, lambda s: s["count"] > 9)
    run = bench.debug(graph, {"count": 0}, config={"recursion_limit": 2})
    assert failed(run, GraphRecursionError).edit({"topic": "x"}).state["topic"] == "x"


def test_a_run_that_failed_on_its_input_can_be_mended(bench):
    graph = wired(Counter(), "a>b").add_conditional_edges(START, lambda s: "ab"[1 // s["n"]])
    with pytest.raises(ZeroDivisionError):
        bench.debug(graph.compile(), {"n": 0, "log": ["in"]})
    run = failed(bench.open(bench.runs.id.iloc[0]), ZeroDivisionError)
    assert run.edit({"n": 1}).resume().output == {"n": 1, "log": ["in", "b"]}


def test_a_connection_from_the_users_thread_is_named_with_its_cure(bench):
    with closing(sqlite3.connect(":memory:")) as db:
        run = bench.debug(chain(("a", lambda s: {"count": db.execute("select 1").rowcount})), {})
        with pytest.raises(sqlite3.ProgrammingError, match="check_same_thread=False"):
            run.resume()
    assert "check_same_thread=False" in run.message


def test_going_on_after_a_redefinition_says_how_before_it_pays_again(bench, ollama):
    cell = {"llm": model(temperature=1)}
    exec("def write(state): return {'report': llm.invoke('hi').txet}", cell)
    run = failed(bench.debug(chain(cell["write"]), {}), AttributeError)
    exec("def write(state): return {'report': llm.invoke('hi').text}", cell)
    with pytest.raises(wb.WorkbenchError, match=r"'write' has been redefined.*reload\(\)"):
        run.resume()
    assert (run.status, len(ollama.requests)) == ("failed", 1)
    failed(run, AttributeError)
    assert run.fork(graph=chain(cell["write"])).resume().output["report"] == "About hi"


def test_a_langgraph_that_lacks_a_private_name_is_refused(monkeypatch):
    monkeypatch.delattr("langgraph.pregel._runner.arun_with_retry")
    with pytest.raises(wb.WorkbenchError, match=r"cannot run graphs on langgraph 1.*arun_with"):
        hooks.install.__wrapped__()
    monkeypatch.setattr(internals, "_missing", ImportError("no PUSH"))
    with pytest.raises(wb.WorkbenchError, match="no PUSH"):
        hooks.install.__wrapped__()


@pytest.mark.parametrize("hook", ["_runner.arun_with_retry", "_loop.PregelLoop._first"])
def test_a_langgraph_that_goes_around_a_hook_is_refused_before_a_node_runs(
    bench, monkeypatch, hook
):
    hooks.install()
    holder, _, name = f"langgraph.pregel.{hook}".rpartition(".")
    monkeypatch.setattr(f"{holder}.{name}", getattr(resolve_name(holder), name).__wrapped__)
    with pytest.raises(wb.WorkbenchError, match="cannot be seen"):
        bench.debug(wired(ran := Counter(), "START>a").compile(), {"n": 0}).resume()
    assert not ran
