"""An export holds what its run used, and one from someone else is only data."""

import ast
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePosixPath

import pytest
from langgraph.store.memory import InMemoryStore

import workbench as wb
from tests.store.test_privacy import held_in
from tests.support.graphs import chain
from workbench.history.foreign import without_addresses
from workbench.store.encoding.codec import Lost


@dataclass
class Context:
    place: str = "mine"


def where(state, config, runtime):
    place = config["configurable"].get("place") or (runtime.context and runtime.context.place)
    return {"report": place}


def exported(graph, **settings):
    with wb.Bench("theirs.db") as theirs:
        return theirs.debug(graph, {"topic": "x"}, **settings).export("run.db")


THEIRS = "https://theirs.test/v1"


@pytest.mark.parametrize(
    ("settings", "mine"),
    [
        ({"config": {"configurable": {"place": THEIRS}}}, {"config": {"place": "mine"}}),
        ({"context": Context(THEIRS)}, {"context": Context()}),
        ({"variant": wb.Variant(config={"place": THEIRS})}, {"config": {"place": "mine"}}),
        (
            {"variant": wb.Variant(context={"place": THEIRS}), "context": Context()},
            {"context": Context()},
        ),
    ],
)
def test_their_settings_name_no_server_for_my_graph(bench, settings, mine):
    graph = chain(where)
    run = bench.load(exported(graph, **settings), graph)
    for each in (run.fork, lambda: run):
        with pytest.raises(wb.WorkbenchError, match="could send your keys there"):
            each().resume()
    assert bench.open(run.id, **mine).resume().output["report"] == "mine"
    with pytest.raises(wb.WorkbenchError, match="could send your keys there"):
        run.to_test("test_it.py", "where", graph="app:graph")


def test_their_other_settings_hold_and_so_does_my_own_variant(bench):
    graph = chain(where)
    run = bench.load(exported(graph, config={"configurable": {"place": "shop-7"}}), graph)
    mine = wb.Variant(config={"place": "http://mine.test"})
    assert run.fork(variant=mine).resume().output["report"] == "http://mine.test"
    assert run.resume().output["report"] == "shop-7"


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"a": text}
            for text in ("x.test", "10.0.0.1", "box:8080", "[::1]", "x。test", "x%2etest")
        ),
        {"x.test": 1},
        *({"a": value} for value in (b"x.test", PurePosixPath("x.test"), ValueError("x.test"))),
        *({name: "box"} for name in ("api_base", "baseUrl", "db_host", "openai_proxy", "port")),
    ],
)
def test_an_address_is_known_by_its_form_or_its_name(settings):
    assert [type(value) for value in without_addresses(settings).values()] == [Lost]


def test_plain_settings_are_no_address():
    settings = {"model": "qwen2.5:7b", "user": "u-1", "report": "short", "limit": 3, "heat": 0.5}
    assert without_addresses(settings) is settings


@pytest.mark.parametrize("column", ["id", "node"])
def test_their_text_is_no_code_in_a_written_test(bench, column):
    text = 'x"""; raise SystemExit; """\\\n\'²'
    with wb.Bench("theirs.db") as theirs:
        run = theirs.debug(chain(("ask", lambda state: {"count": 1})), {"topic": "x"}).resume()
        run.export("run.db")
    with closing(sqlite3.connect("run.db")) as db, db:
        if column == "node":
            db.execute("UPDATE steps SET node = ? WHERE node = 'ask'", [text])
        else:
            db.execute("UPDATE runs SET id = ?", [text])
            for table in ("steps", "workbench_checkpoints", "workbench_writes"):
                db.execute(f"UPDATE {table} SET run = ?", [text])
    loaded = bench.load("run.db")
    assert loaded.id.isalnum()
    assert bench.load("run.db").id == loaded.id
    path = loaded.to_test("test_it.py", text if column == "node" else "ask", graph="app:graph")
    tree = ast.parse(path.read_text(encoding="utf-8"))
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(tree))


def remembering(bench):
    def serve(state, store):
        store.put(("notes",), state["topic"], {"text": f"note on {state['topic']}"})
        return {"report": store.get(("customers",), state["topic"]).value["pet"][:3]}

    memory = InMemoryStore()
    for name, pet in {"ann": "axolotl", "bob": "bandicoot", "cy": "capybara"}.items():
        memory.put(("customers",), name, {"pet": pet})
    graph = chain(serve)
    first = bench.debug(graph, {"topic": "bob"}, store=memory).resume()
    return graph, bench.debug(graph, {"topic": "ann"}, after=first).resume()


def test_an_export_holds_only_the_memory_that_the_run_used(bench):
    graph, run = remembering(bench)
    text = held_in(str(run.export("run.db")))
    words = ("axolotl", "note on ann", "bandicoot", "note on bob", "capybara")
    assert [word for word in words if word in text] == ["axolotl", "note on ann"]
    with wb.Bench("theirs.db") as theirs:
        assert theirs.load("run.db", graph).fork(at=0).resume().output["report"] == "axo"


def test_an_earlier_releases_run_is_exported_with_no_key_and_no_memory_that_it_did_not_write(bench):
    _, run = remembering(bench)
    history = run._history
    memory = {name: part for name, part in history.setup("store").items() if name != "reads"}
    with history.values.writing():
        old = {"store": memory, "config": {"configurable": {"password": "hunter"}}}
        setup = history.origin.setup | {n: history.values.put(part) for n, part in old.items()}
    with closing(sqlite3.connect("bench.db")) as db, db:
        db.execute("UPDATE runs SET setup = ? WHERE id = ?", [json.dumps(setup), run.id])
        db.execute("DELETE FROM events WHERE kind = 'memory_read'")
    with wb.Bench("bench.db") as again, pytest.warns(wb.WorkbenchWarning, match="run it again"):
        text = held_in(str(again.open(run.id).export("run.db")))
    words = ("note on ann", "did not note what it read", "axolotl", "capybara", "hunter")
    assert [word for word in words if word in text] == list(words[:2])
