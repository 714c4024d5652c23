"""A kill leaves the store as it was at some commit. From every one of them, a run ends the same."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from langgraph.types import interrupt

import workbench as wb
from tests.support.shapes import SHAPES, wired
from tests.support.tables import rows
from workbench.engine import creation
from workbench.engine.setups import RunSetup
from workbench.store.encoding.fingerprint import comparable

pytestmark = pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")


def asks(*questions):
    return lambda state: {"log": [interrupt(question) for question in questions]}


def questions_in_a_row(ran):
    nodes = {"a": asks("first", "second"), "b": asks("third")}
    return wired(ran, "START>a a>b", nodes=nodes).compile(), {"log": ["in"]}


def questions_side_by_side(ran):
    inner = wired(ran, "START>i i>j", nodes={"j": asks("inner", "again")}).compile()
    nodes = {"a": asks("outer"), "sub": inner}
    return wired(ran, "START>a START>sub START>c a+sub>z", nodes=nodes).compile(), {"log": ["in"]}


GRAPHS = SHAPES | {build.__name__: build for build in (questions_in_a_row, questions_side_by_side)}
del GRAPHS["untracked"], GRAPHS["langchain_agent"]  # Untracked values die with their process.
FOLLOWED = ["messages", "functional", "subgraph_checkpointer_True"]


def copies_at_each_commit(bench):
    paths, seen, end = [], set(), bench._store._end

    def end_and_copy(commit):
        end(commit=commit)
        source = bench._store._sqlite
        if source.total_changes not in seen:
            seen.add(source.total_changes)
            paths.append(f"killed-{len(paths)}.db")
            with closing(sqlite3.connect(paths[-1])) as target:
                target.execute("PRAGMA synchronous=OFF")
                source.backup(target)

    bench._store._end = end_and_copy
    return paths


def finish(run):
    while run.status != "finished":
        for question in run.interrupts:
            run.answer(f"{question.value} answered", question.id)
        run.resume()
    return run


def story(run):
    return comparable([run.output, rows(run.snapshots)])


@pytest.mark.parametrize(
    ("name", "follows"), [(name, False) for name in GRAPHS] + [(name, True) for name in FOLLOWED]
)
def test_a_run_killed_at_any_commit_ends_the_same(name, follows):
    with wb.Bench("whole.db") as bench:
        graph, given = GRAPHS[name](Counter())
        after = finish(bench.debug(graph, given))._history if follows else None
        id = creation.create(
            bench._store, graph, given, RunSetup(after=after)
        ).id  # as the service does
    with wb.Bench("whole.db") as bench:
        paths = copies_at_each_commit(bench)
        whole = finish(bench.open(id, graph))
        expected, work = story(whole), set(zip(whole.steps.step, whole.steps.node, strict=True))
    assert len(paths) > 5
    for path in paths:
        with wb.Bench(path) as bench:
            run = finish(bench.open(id, GRAPHS[name](Counter())[0]))
            assert story(run) == expected, path
            done = Counter((r.step, r.task) for r in run._history.executions(status="finished"))
            assert len({step for (step, _), times in done.items() if times > 1}) <= 1, path
            assert set(zip(run.steps.step, run.steps.node, strict=True)) == work, path
