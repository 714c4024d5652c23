"""Nothing is lost."""

import asyncio
import random
import sqlite3
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.conformance import checkpointer_test, validate
from pydantic import BaseModel, HttpUrl

import workbench as wb
from tests.support.graphs import chain, diary, looping, writer
from tests.support.needs import eventually
from workbench.store.encoding.codec import Codec
from workbench.store.saver import Saver
from workbench.store.sql import tables
from workbench.store.values import Values

CHILD = """
import workbench as wb
from tests.support.graphs import diary
variant = wb.Variant(replace={"c": {"c": "varied"}})
wb.Bench("bench.db").debug(diary(), {"topic": ""}, variant=variant).resume()
"""


class Box(TypedDict, total=False):
    value: Any
    seen: str


class Point(BaseModel):
    x: int


@dataclass
class Pair:
    left: Point
    right: tuple


def test_a_second_driver_is_refused_and_a_killed_one_repeats_only_its_node(bench):
    Path("hold").touch()
    log = Path("diary.txt")
    with subprocess.Popen([sys.executable, "-c", CHILD]) as child:
        try:
            eventually(lambda: log.exists() and log.read_text() == "ab")
            run = bench.open(bench.runs.id[0], diary())
            assert run.status == "running"
            with pytest.raises(wb.RunBusyError):
                run.step()
        finally:
            child.kill()
    Path("hold").unlink()
    assert run.status == "paused"
    assert run.resume().output["facts"] == ["About a", "About b", "About varied"]
    assert log.read_text() == "abbc"


def test_a_process_that_never_closes_its_bench_exits():
    subprocess.run([sys.executable, "-c", CHILD.replace("resume", "step")], check=True, timeout=120)


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({"a": [1, None], "名": ["x", "y"], "c": pd.Categorical(["u", "v"])}),
        pd.Series(pd.date_range("2031-01-01", periods=2, tz="Asia/Shanghai")),
        np.arange(6, dtype="float32").reshape(2, 3),
        [
            np.float64(1.5),
            2**80,
            Decimal("1.10"),
            b"\0",
            "\ud800",
            datetime(2031, 1, 1, tzinfo=UTC),
        ],
        Pair(Point(x=1), (1, {2})),
        (KeyError("k"), TimeoutError("t"), FileNotFoundError(2, "no"), HttpUrl("http://a.example")),
        [Counter("aab"), defaultdict(list, a=[1]), {1: 2, "$": 3}],
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_survive_a_restart(bench, value):
    run = bench.debug(chain(("a", lambda s: {"value": value}), state=Box), {"seen": ""}).resume()
    with wb.Bench("bench.db") as again:
        assert repr(again.open(run.id).state["value"]) == repr(value)


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.dates(),
        lambda inner: (
            st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner)
        ),
        max_leaves=8,
    )
)
def test_the_codec_is_exact(value):
    assert repr(Codec().loads(Codec().dumps(value))) == repr(value)


def test_stored_data_cannot_import_or_call_anything():
    for name in ("this:s", "subprocess:Popen"):
        text = f'{{"$": "object", "v": ["{name}", "dataclass", {{"args": "x"}}]}}'
        assert Codec().loads(text) == {"args": "x"}
    assert "this" not in sys.modules


def test_what_cannot_be_stored_stays_live_and_is_named(bench):
    lock = threading.Lock()
    nodes = ("a", lambda s: {"value": lock}), ("b", lambda s: {"seen": str(s["value"] is lock)})
    run = bench.debug(chain(*nodes, state=Box), {"seen": ""})
    with pytest.warns(wb.WorkbenchWarning, match="'value' holds a lock"):
        run.step()
    assert run.edit({"seen": "?"}).step().output["seen"] == "True"


def test_what_cannot_be_stored_is_copied_for_a_fork_and_shared_with_a_second_handle(bench):
    rows = pd.DataFrame({"a": ["x"]}).to_records()
    graph = chain(("a", lambda s: {"value": rows}), state=Box)
    with pytest.warns(wb.WorkbenchWarning, match="cannot be stored"):
        run = bench.debug(graph, {"seen": ""}).step()
    assert bench.open(run.id).state["value"] is rows
    copy = run.fork().state["value"]
    assert copy is not rows and copy.tolist() == rows.tolist()


def test_a_calendar_and_an_errors_attributes_come_back():
    days = pd.Series([1, 2], pd.date_range("2031", periods=2, freq=pd.DateOffset(months=1)))
    (error := ValueError("refused")).code = 429
    again = Codec().loads(Codec().dumps([days, error]))
    assert (again[0].to_dict(), again[1].code) == (days.to_dict(), 429)


def test_a_later_export_of_a_run_is_loaded_beside_the_earlier(bench):
    run = bench.debug(writer(), {"topic": "x"}).step()
    with wb.Bench("theirs.db") as theirs:
        assert theirs.load(run.export("run.db")).status == "paused"
        run.resume().export("run.db")
        assert [theirs.load("run.db").output for _ in range(2)] == [run.output] * 2
        assert len(theirs.runs) == 2


def test_a_changed_graph_can_be_read_and_going_on_names_the_change(bench):
    run = bench.debug(writer(), {"topic": "x"}).step()
    changed = bench.open(run.id, chain(("collect", lambda s: {})))
    assert changed.state == run.state
    with pytest.raises(wb.WorkbenchError, match="node 'write' is gone"):
        changed.step()
    with wb.Bench("bench.db") as later, pytest.raises(wb.WorkbenchError, match="without its graph"):
        later.open(run.id).step()


def test_a_damaged_or_newer_store_is_refused_and_never_reset():
    Path("damaged.db").write_bytes(b"not a database" * 99)
    wb.Bench("newer.db").close()
    with closing(sqlite3.connect("newer.db")) as db, db:
        db.execute("UPDATE workbench_version SET version_num = '9999'")
    for name, message in (("damaged.db", "damaged"), ("newer.db", "newer workbench")):
        before = Path(name).read_bytes()
        with pytest.raises(wb.StoreError, match=message):
            wb.Bench(name)
        assert Path(name).read_bytes() == before


def noisy(steps):
    def grow(state):
        return {"facts": [random.Random(len(state["facts"])).randbytes(20_000).hex()]}

    return looping(grow, lambda state: len(state["facts"]) == steps)


def test_a_large_value_that_grows_is_stored_by_difference(bench):
    bench.debug(noisy(40), {"topic": ""}).resume()
    bench.delete()
    assert Path("bench.db").stat().st_size < 6 * 40 * 20_000  # Whole versions would take 20 times.


def test_a_full_disk_keeps_the_finished_steps(bench):
    def allow(pages):
        with bench._store.transaction():
            bench._store.connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}")

    run = bench.debug(noisy(3), {"topic": ""}).step()
    allow(1)
    with pytest.raises(wb.StoreError, match="disk space"):
        run.resume()
    allow(10**6)
    assert len(run.state["facts"]) == 1
    assert run.resume().output == noisy(3).invoke({"topic": ""})


def test_deleting_gives_space_back_and_leaves_forks_whole(bench):
    run = bench.debug(noisy(30), {"topic": ""}).resume()
    fork, first = run.fork(at=1), run.state["facts"][:1]
    bench.delete()
    before = Path("bench.db").stat().st_size
    bench.delete(run.id)
    assert Path("bench.db").stat().st_size < before / 3
    assert (bench.runs.id.tolist(), fork.state["facts"]) == ([fork.id], first)


def test_an_exported_run_is_forked_by_a_colleague_with_no_server(bench, ollama):
    run = bench.debug(writer(), {"topic": "x"}).resume()
    run.export("run.db")
    ollama.close()
    with wb.Bench("theirs.db") as theirs:
        assert theirs.load("run.db", writer()).fork(at=1).resume().output == run.output


def test_the_migrations_build_the_declared_tables(bench):
    with bench._store.transaction():
        db = bench._store.connection
        context = MigrationContext.configure(db, opts={"version_table": "workbench_version"})
        assert compare_metadata(context, tables.metadata) == []


def test_the_saver_conforms(bench):
    @checkpointer_test(name="workbench")
    async def saver():
        yield Saver(Values(bench._store))

    report = asyncio.run(validate(saver))
    assert report.passed_all_base(), report.to_dict()
