"""A store of format 0002 is migrated whole, or not at all."""

import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from langgraph.checkpoint.sqlite import SqliteSaver

import workbench as wb
from tests.support.chats import prose
from tests.support.graphs import chain, writer
from tests.support.needs import ROOT
from tests.support.shapes import SHAPES
from workbench.store.migration import MIGRATIONS

RELEASED = ROOT / "tests/data/store-0002.db"
DIES_BEFORE_THE_COMMIT = """
import os, sys, sqlalchemy as sa, workbench as wb

@sa.event.listens_for(sa.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if statement.startswith("UPDATE workbench_version"):
        os._exit(9)

wb.Bench(sys.argv[1])
"""


def old_store(location):
    """The released store's rows, in any kind of database."""
    if "://" not in location:
        return shutil.copyfile(RELEASED, location)
    source = sa.create_engine(f"sqlite:///{old_store('source.db')}", poolclass=sa.NullPool)
    with source.connect() as old, engine_of(location).begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0002")
        (tables := sa.MetaData()).reflect(new)
        for name, table in tables.tables.items():
            columns = [each for each in table.c if each is not table.autoincrement_column]
            rows = old.execute(sa.select(*columns).order_by(*table.primary_key)).mappings().all()
            if rows and name != "workbench_version":
                new.execute(table.insert(), [dict(row) for row in rows])
    return location


def engine_of(location):
    url = location if "://" in location else f"sqlite:///{location}"
    return sa.create_engine(url, poolclass=sa.NullPool)


def contents(location):
    with engine_of(location).connect() as db:
        (tables := sa.MetaData()).reflect(db)
        return {
            name: db.execute(table.select().order_by(*table.primary_key)).mappings().all()
            for name, table in tables.tables.items()
        }


def assert_whole(location, before):
    with wb.Bench(location) as bench:
        calls = bench._store.calls.all()
        assert [(call.request, call.response, call.reply) for call in calls] == [
            (row["request"], row["response"], row["reply"]) for row in before["calls"]
        ]
        bench.delete()  # It sweeps away whatever the migration left with no ref.
        paused = bench.open(bench.runs.groupby("name").id.first()["paused"], writer())
        assert paused.resume().output["report"] == "About Write well: 煤炭; About fact 1 on coal"


def test_a_process_that_dies_while_migrating_loses_nothing(location):
    before = contents(old_store(location))
    assert subprocess.run([sys.executable, "-c", DIES_BEFORE_THE_COMMIT, location]).returncode == 9
    assert contents(location) == before
    assert_whole(location, before)


def test_the_files_are_whole_after_each_statement_of_the_migration():
    before, copies = contents(old_store("old.db")), []

    def copy_as_a_kill_would_leave_them(connection, cursor, statement, *rest):
        if not statement.lstrip().startswith(("SELECT", "PRAGMA")):
            copies.append(f"killed-{len(copies)}.db")
            for suffix in ("", "-wal"):
                shutil.copyfile(f"old.db{suffix}", f"{copies[-1]}{suffix}")

    sa.event.listen(sa.Engine, "after_cursor_execute", copy_as_a_kill_would_leave_them)
    try:
        wb.Bench("old.db").close()
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", copy_as_a_kill_would_leave_them)
    assert len(copies) > 15
    for copy in copies:
        if contents(copy) != before:  # Then it was made after the commit.
            assert_whole(copy, before)


def test_an_old_chat_shrinks_and_the_old_lock_files_go():
    messages = [{"role": "user", "content": prose(n)} for n in range(200)]
    with engine_of(old_store("old.db")).begin() as db:
        calls = sa.Table("calls", sa.MetaData(), autoload_with=db)
        call = {**db.execute(calls.select()).mappings().first(), "id": None}
        requests = [{"messages": messages[:n]} for n in range(200)]
        db.execute(calls.insert(), [call | {"request": request} for request in requests])
    before, size = contents("old.db"), Path("old.db").stat().st_size
    Path("old.db.locks").mkdir()
    Path("old.db.locks/0123456789abcdef").touch()
    assert_whole("old.db", before)
    assert Path("old.db").stat().st_size < size / 10
    assert not Path("old.db.locks").exists()


def test_a_disk_that_fills_during_the_migration_leaves_the_old_store():
    before = contents(old_store("old.db"))

    def fill(connection, record):
        connection.execute("PRAGMA max_page_count = 1")

    with closing(sqlite3.connect("old.db")) as db:
        db.execute("VACUUM")
    sa.event.listen(sa.Engine, "connect", fill)
    try:
        with pytest.raises(wb.StoreError, match="disk space"):
            wb.Bench("old.db")
    finally:
        sa.event.remove(sa.Engine, "connect", fill)
    assert contents("old.db") == before


def schema(location):
    with engine_of(location).connect() as db:
        inspector = sa.inspect(db)
        return {
            name: (
                {c["name"]: (str(c["type"]), c["nullable"]) for c in inspector.get_columns(name)},
                inspector.get_pk_constraint(name),
                sorted(inspector.get_indexes(name), key=lambda index: index["name"]),
            )
            for name in inspector.get_table_names()
        }


def test_a_new_store_has_the_tables_of_a_migrated_one(location, request):
    new = request.getfixturevalue("new_postgres")() if "://" in location else "new.db"
    for each in (old_store(location), new):
        wb.Bench(each).close()
    assert schema(new) == schema(location)


def add_langgraphs_tables(location):
    """Those that its PostgresSaver and PostgresStore make, with the indexes of their keys."""
    names = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_migrations")
    with engine_of(location).begin() as db:
        for name in (*names, "store", "store_migrations"):
            key = f"CONSTRAINT {name}_pkey PRIMARY KEY (thread_id)"
            db.exec_driver_sql(f"CREATE TABLE {name} (thread_id TEXT, {key})")
        db.exec_driver_sql("INSERT INTO checkpoints VALUES ('theirs')")


@pytest.mark.parametrize("first", ["LangGraph", "an earlier workbench"])
def test_a_postgres_database_is_shared_with_langgraph(new_postgres, first):
    location = new_postgres()
    if first != "LangGraph":
        wb.Bench(old_store(location)).close()
    add_langgraphs_tables(location)
    with wb.Bench(location) as bench:
        run = bench.debug(writer(), {"topic": "x"}).resume()
        assert run.status == "finished"
        bench.delete(run.id)
    assert contents(location)["checkpoints"] == [{"thread_id": "theirs"}]


def test_langgraphs_saver_can_use_the_stores_file(bench):
    with SqliteSaver.from_conn_string("bench.db") as saver:
        graph = chain(("count", lambda state: {"count": 1}), checkpointer=saver)
        assert graph.invoke({"topic": "x"}, {"configurable": {"thread_id": "t"}})["count"] == 1


def test_another_programs_table_is_not_taken_over(new_postgres):
    with engine_of(location := new_postgres()).begin() as db:
        db.exec_driver_sql("CREATE TABLE events (id INTEGER PRIMARY KEY)")
        db.exec_driver_sql("CREATE SCHEMA bench")
    with pytest.raises(wb.StoreError, match=r"table 'events'.*search_path"):
        wb.Bench(location)
    with wb.Bench(f"{location}?options=-csearch_path=bench") as bench:
        assert bench.debug(writer(), {"topic": "x"}).resume().status == "finished"
    assert contents(location) == {"events": []}


def test_the_steps_of_format_0002_get_the_addresses_that_they_would_have_now():
    graph, given = SHAPES["subgraph_checkpointer_None"](Counter())
    with wb.Bench(shutil.copy(ROOT / "tests/data/store-0002-inside.db", "old.db")) as bench:
        old = bench.open(bench.runs.set_index("name").id["inside"])
        new = bench.debug(graph, given).resume()
        theirs, ours = ({(e.node, e.address) for e in r._history.executions()} for r in (old, new))
    assert len(theirs) == 5
    assert theirs <= ours


def test_a_store_of_format_0005_opens_whole_and_goes_on():
    with wb.Bench(shutil.copy(ROOT / "tests/data/store-0005.db", "old.db")) as bench:
        run = bench.open(bench.runs.groupby("name").id.first()["keyed"], writer())
        assert run.state["topic"] == "coal ***"
        bench.open(run.id, config={"configurable": {"api_key": "made-up-key-0004"}})
        assert run.resume().output["facts"][1] == "About fact 1 on coal made-up-key-0004"
        assert bench.experiment("old").results["size"].tolist() == [63]


def test_an_export_of_format_0005_opens_and_forks_with_no_server(bench, ollama):
    ollama.close()
    run = bench.load(ROOT / "tests/data/export-0005.db", writer())
    assert run.fork(at=1).resume().output == run.output
