"""Deleting removes all of a thing and nothing else, and says truly what it did."""

import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa
from langchain_openai import ChatOpenAI

import workbench as wb
from tests.support.chats import prose
from tests.support.graphs import chain, model, writer
from workbench.store.events import Notice
from workbench.store.records import Place, TrialRecord
from workbench.store.sql import tables

ONE = {"variants": {"a": wb.Variant()}}


def counts(bench):
    count = sa.select(sa.func.count())
    found = {
        name: bench._store.rows(count.select_from(table))[0][0]
        for name, table in tables.metadata.tables.items()
    }
    return {name: rows for name, rows in found.items() if rows}


def test_deleting_everything_leaves_no_row(location):
    with wb.Bench(location) as bench:
        run = bench.debug(writer(), {"topic": prose("topic")}).resume()
        fork = run.fork(at=2).resume()
        scorers = {"judged": lambda output, case: len(model().invoke(prose("judge")).text)}
        experiment = bench.compare(writer(), [{"topic": prose("case")}], scorers=scorers, **ONE)
        bench.delete(run.id, experiment.id)
        bench.delete(fork.id)
        assert counts(bench) == {}


def test_what_another_run_still_uses_is_kept(bench, ollama):
    given = {"topic": prose("topic", 5_000)}
    first, second = (bench.debug(writer(), given).resume() for _ in range(2))
    store, output = bench._store, second.output
    store.events.add(Place(second.id, 3), Notice(message=prose(1)), value={prose(2)})
    bench.delete(first.id)
    with wb.Bench("bench.db") as again:
        assert again.open(second.id).calls.reply.iloc[-1] == output["report"]
        (event,) = again._store.events.of(second.id, Notice)
        assert (event.message, again._store.events.value(event)) == (prose(1), {prose(2)})
    with wb.Bench("bench.db") as again:
        assert again.debug(writer(), given).resume().output == output
    assert len(ollama.requests) == 3


@pytest.mark.parametrize("client", ["ChatOllama", "chat_model", "ChatOpenAI"])
def test_a_reply_goes_with_the_last_run_that_had_it(bench, ollama, client):
    llm = {
        "ChatOllama": model,
        "chat_model": lambda: wb.chat_model(temperature=0),
        "ChatOpenAI": lambda: ChatOpenAI(
            model="stand-in", base_url=f"{ollama.url}/v1", api_key="none", temperature=0
        ),
    }[client]()
    graph = chain(("ask", lambda state: {"report": llm.invoke(state["topic"]).text}))
    asked, cached, other = (
        bench.debug(graph, {"topic": prose(topic)}).resume() for topic in ("a", "a", "b")
    )
    assert cached.calls.source.tolist() == ["cache"]
    left = []
    for run in (asked, cached, other):
        bench.delete(run.id)
        left.append(counts(bench).get("replies", 0))
    assert (left, counts(bench)) == ([2, 1, 0], {})


def test_what_is_owned_is_hidden_and_goes_with_its_owner(bench):
    owner, kept = (bench.debug(writer(), {"topic": "x"}).resume() for _ in range(2))
    probe = owner.fork(at=2)
    experiment = bench.compare(writer(), [{"topic": "y"}], **ONE)
    store = bench._store
    store.runs.set_owner(probe.id, owner.id)
    store.experiments.set_owner(experiment.id, probe.id)
    assert (bench.runs.id.tolist(), len(bench.experiments)) == ([owner.id, kept.id], 0)
    bench.delete(owner.id)
    assert store.runs.ids() == [kept.id]
    assert not {"experiments", "trials", "pasts"} & counts(bench).keys()


def test_a_deletion_that_is_refused_deletes_nothing(location):
    with wb.Bench(location) as bench, wb.Bench(location) as elsewhere:
        run = bench.debug(writer(), {"topic": "x"}).resume()
        experiment = bench.compare(writer(), [{"topic": "y"}], **ONE)
        trial, before = experiment.results.run[0], counts(bench)
        with pytest.raises(wb.WorkbenchError, match="no run 'missing'"):
            bench.delete(run.id, "missing")
        with pytest.raises(wb.WorkbenchError, match="part of experiment"):
            bench.delete(run.id, trial)
        for name in (f"Run {trial}", f"Experiment {experiment.id}"):
            with elsewhere._store.locks.hold(name), pytest.raises(wb.RunBusyError):
                bench.delete(run.id, experiment.id)
        assert counts(bench) == before


def test_a_large_experiment_is_deleted_with_few_open_files(bench):
    resource = pytest.importorskip("resource")
    experiment, store = bench.compare(writer(), [{"topic": "x"}], **ONE), bench._store
    run = store.runs.get(experiment.results.run[0])
    with store.transaction():
        for case in range(1, 1_040):
            store.runs.add(replace(run, id=f"run{case}"))
            place = {"experiment": experiment.id, "variant": "a", "case": case, "repeat": 0}
            store.trials.put(TrialRecord(**place, run=f"run{case}"))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        bench.delete(experiment.id)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert bench.runs.empty


def test_runs_leave_no_lock_files(bench):
    bench.compare(writer(), [{"topic": "x"}, {"topic": "y"}], **ONE)
    bench.close()
    assert sorted(path.name for path in Path().iterdir()) == ["bench.db", "bench.db.lock"]


def test_a_lock_outlasts_the_closing_of_another_bench_in_the_same_process(bench):
    ask = "from workbench.store.database import Store; print(Store('bench.db').locks.taken('x'))"
    with bench._store.locks.hold("x"):
        with wb.Bench("bench.db") as other:
            assert (other._store.locks.taken("x"), other._store.locks.taken("y")) == (True, False)
        assert subprocess.check_output([sys.executable, "-c", ask], text=True).strip() == "True"


def no_room(*arguments):
    raise sqlite3.OperationalError("database or disk is full")


def test_with_no_room_to_delete_nothing_is_deleted(bench, monkeypatch):
    run = bench.debug(writer(), {"topic": prose("topic")}).resume()
    before = counts(bench)
    monkeypatch.setattr(bench._store.blobs, "sweep", no_room)
    with pytest.raises(wb.StoreError, match=r"disk space.*Nothing stored was changed"):
        bench.delete(run.id)
    assert counts(bench) == before


def test_with_no_room_to_shrink_the_deletion_is_said_to_be_done(bench):
    run = bench.debug(writer(), {"topic": prose("topic")}).resume()

    @sa.event.listens_for(bench._store.engine, "do_execute")
    def refuse_to_vacuum(cursor, statement, *rest):
        if statement == "VACUUM":
            no_room()

    with pytest.warns(wb.WorkbenchWarning, match=r"deletion is done.*disk is full"):
        bench.delete(run.id)
    assert bench.runs.empty
