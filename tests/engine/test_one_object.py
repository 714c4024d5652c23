"""A run is one object, wherever it is reached from."""

import gc
import weakref

import pytest
from langgraph.graph import START, StateGraph

import workbench as wb
from tests.support.graphs import chain, writer


class View:
    def __init__(self, run):
        self.changes = 0
        run._driver.listeners.add(self.changed)

    def changed(self):
        self.changes += 1


def reporting(text):
    return chain(("a", lambda s: {}), ("b", lambda s: {}), ("c", lambda s: {"report": text}))


def test_opening_a_run_or_a_trial_again_gives_the_same_run(bench):
    run = bench.debug(writer(), {"topic": "x"})
    experiment = bench.compare(reporting("x"), [{"topic": "x"}], variants={"a": wb.Variant()})
    trial = experiment.run("a", 0)
    assert bench.open(run.id) is run
    assert bench.open(trial.id) is trial is bench.experiment(experiment.id).run("a", 0)


def test_a_fork_that_nothing_holds_keeps_its_graph_and_breakpoints(bench):
    fork = bench.debug(reporting("old"), {}).fork(graph=reporting("new")).break_at("c")
    id, gone = fork.id, weakref.ref(fork)
    del fork
    gc.collect()
    assert gone() is None
    assert bench.open(id).resume().next == ("c",)
    assert bench.open(id).resume().output["report"] == "new"


def test_opening_a_live_run_with_other_code_goes_on_with_that_code(bench):
    run = bench.debug(reporting("old"), {}).step()
    bench.open(run.id, reporting("new"))
    assert run.resume().output["report"] == "new"


def test_opening_a_run_with_a_graph_that_has_none_of_its_nodes_is_refused(bench):
    run = bench.debug(reporting("old"), {}).step()
    other = StateGraph(dict).add_node("other", lambda _: {}).add_edge(START, "other").compile()
    with pytest.raises(wb.WorkbenchError, match="the one with the nodes a, b, c"):
        bench.open(run.id, other)
    assert run.resume().output["report"] == "old"


def test_every_view_hears_of_a_step_and_of_a_new_fork_and_none_is_kept_alive(bench):
    run = bench.debug(reporting(""), {})
    kept, dropped = View(run), weakref.ref(View(run))
    assert dropped() is None
    for change in (bench.open(run.id).step, run.fork().fork):
        kept.changes = 0
        change()
        assert kept.changes


def test_a_forks_number_never_changes(bench):
    run = bench.debug(reporting(""), {})
    first, second = run.fork(), run.fork()
    third, fourth = first.fork(), run.fork()
    bench.delete(second.id)
    numbers = {branch.run.id: branch.number for branch in third._history.branches()}
    assert numbers == {run.id: 0, first.id: 1, third.id: 3, fourth.id: 4}
