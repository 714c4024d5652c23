"""A node's own code in a rehearsal: what is held, and what goes on unasked."""

import asyncio
import csv
import logging
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import urllib.request
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
import requests
import sqlalchemy as sa
from langgraph.graph import END, START, StateGraph

import workbench as wb
from tests.support.calling import OLLAMA_WAYS, OPENAI_WAYS
from tests.support.graphs import Notes, chain, model
from workbench.rehearsal import hold

INSERT = "INSERT INTO paid VALUES (1)"


@pytest.fixture
def world():
    """Things that are open before any run, as a module's globals are. `seen()` is their state."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            posts.append(self.path)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *args):
            pass

    with ExitStack() as stack:
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        Path("world").mkdir()
        Path("world/old.txt").write_text("old")
        db = sqlite3.connect("world/shop.db", check_same_thread=False, isolation_level=None)
        stack.enter_context(closing(db)).execute("CREATE TABLE paid (n)")
        engine = sa.create_engine("sqlite:///world/shop.db")
        stack.callback(engine.dispose)
        engine.connect().close()
        ours, theirs = map(stack.enter_context, socket.socketpair())
        theirs.setblocking(False)
        file = stack.enter_context(Path("world/log.txt").open("w", buffering=1))
        url = f"http://127.0.0.1:{server.server_port}/pay"
        session = stack.enter_context(requests.Session())
        client = stack.enter_context(httpx.Client(trust_env=False))
        session.trust_env = False
        session.post(url), client.post(url)

        def seen():
            with suppress(BlockingIOError):
                posts.append(theirs.recv(99))
            return list(posts), {each.name: each.read_bytes() for each in Path("world").iterdir()}

        pool = stack.enter_context(ThreadPoolExecutor(1))
        pool.submit(int).result()
        yield SimpleNamespace(**locals(), rows=csv.writer(file), cursor=db.cursor())


def new_connection(world, statement=INSERT):
    with closing(sqlite3.connect("world/shop.db")) as db, db:
        return db.execute(statement).fetchall()


def by_sqlalchemy(world):
    with world.engine.begin() as connection:
        connection.execute(sa.text(INSERT))


def in_a_thread(world):
    thread = threading.Thread(target=lambda: world.db.execute(INSERT))
    thread.start()
    thread.join()


def with_a_fallback(world):
    try:
        world.db.execute(INSERT)
    except BaseException:
        world.file.write("again\n")
    finally:
        world.cursor.execute(INSERT)


def by_a_timer(world):
    timer = threading.Timer(0, world.db.execute, [INSERT])
    timer.start()
    timer.join()


ACTS = {
    "new file": lambda w: Path("world/new.txt").write_text("x"),
    "table to a file": lambda w: pd.DataFrame({"n": [1]}).to_csv("world/new.csv"),
    "delete": lambda w: Path("world/old.txt").unlink(),
    "move": lambda w: shutil.move("world/old.txt", "world/moved.txt"),
    "touch": lambda w: Path("world/new.txt").touch(),
    "copy": lambda w: shutil.copy("world/old.txt", "world/new.txt"),
    "archive": lambda w: zipfile.ZipFile("world/new.zip", "w").close(),
    "shell": lambda w: os.system("echo x > world/new.txt"),
    "open file": lambda w: w.file.write("x\n"),
    "open csv": lambda w: w.rows.writerow([1]),
    "program": lambda w: subprocess.run([sys.executable, "-c", "open('world/p', 'w').close()"]),
    "new connection": new_connection,
    "open connection": lambda w: w.db.execute(INSERT),
    "open cursor": lambda w: w.cursor.execute(INSERT),
    "sqlalchemy": by_sqlalchemy,
    "urllib": lambda w: urllib.request.urlopen(w.url, b"").close(),
    "requests": lambda w: w.session.post(w.url),
    "httpx": lambda w: w.client.post(w.url),
    "open socket": lambda w: w.ours.send(b"x"),
    "thread": in_a_thread,
    "timer": by_a_timer,
    "pool": lambda w: w.pool.submit(lambda: w.db.execute(INSERT)).result(),
    "fallback": with_a_fallback,
}


def plain(act):
    def pay(state):
        act()

    return chain(pay)


def awaited(act):
    async def later():
        await asyncio.sleep(0)
        act()

    async def pay(state):
        await asyncio.gather(later(), return_exceptions=True)

    return chain(pay)


def in_a_subgraph(act):
    return chain(("outer", plain(act)))


def in_a_router(act):
    async def route(state):
        act()
        return END

    graph = StateGraph(Notes).add_node("pay", lambda state: None).add_edge(START, "pay")
    return graph.add_conditional_edges("pay", route).compile()


def check_hold(bench, world, graph):
    before = world.seen()
    fork = bench.debug(graph, {"topic": ""}).fork().resume()
    assert (fork.status, world.seen()) == ("paused", before)
    assert "bench.allow += [" in fork.message
    bench.allow += ["pay"]
    assert fork.resume().status == "finished"
    assert world.seen() != before


@pytest.mark.parametrize("shape", [plain, awaited])
@pytest.mark.parametrize("act", ACTS)
def test_a_fork_is_held_before_it_acts_and_goes_on_once_allowed(bench, world, act, shape):
    check_hold(bench, world, shape(lambda: ACTS[act](world)))


@pytest.mark.parametrize("shape", [in_a_subgraph, in_a_router])
def test_it_holds_in_subgraphs_and_routers(bench, world, shape):
    check_hold(bench, world, shape(lambda: world.db.execute(INSERT)))


def test_an_async_client_is_held(bench, world):
    async def pay(state):
        async with httpx.AsyncClient(trust_env=False) as client:
            await client.post(world.url)

    check_hold(bench, world, chain(pay))


def test_work_that_an_async_node_hands_to_a_thread_is_held(bench, world):
    async def pay(state):
        await asyncio.get_running_loop().run_in_executor(None, world.db.execute, INSERT)

    check_hold(bench, world, chain(pay))


def test_a_router_that_an_edit_asks_again_is_held(bench, world):
    fork = bench.debug(in_a_router(lambda: world.db.execute(INSERT)), {"topic": ""}).resume().fork()
    before = world.seen()
    with pytest.raises(wb.HeldError, match="Nothing was changed"):
        fork.edit({"topic": "other"})
    assert (world.seen(), fork.state["topic"]) == (before, "")


def temporary_files(world):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").write_text("x")
        Path(folder, "a").rename(Path(folder, "b"))
        with closing(sqlite3.connect(Path(folder, "c.db"))) as db:
            db.execute("CREATE TABLE t (n)")
    for make in (tempfile.TemporaryFile, tempfile.NamedTemporaryFile):
        with make() as file:
            file.write(b"x")
    number, name = tempfile.mkstemp()
    with os.fdopen(number, "w") as file:
        file.write("x")
    Path(name).unlink()
    shutil.rmtree(tempfile.mkdtemp())


def logs(world):
    with closing(logging.FileHandler("app.log")) as handler:
        handler.emit(logging.makeLogRecord({"msg": "hello"}))


def in_memory(world):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE t (n)")


def imports(world):
    sys.path.insert(0, str(Path.cwd()))
    try:
        __import__("late_module")
    finally:
        sys.path.pop(0)
        sys.modules.pop("late_module")


HARMLESS = {
    "print": lambda w: (print("hello"), sys.stdout.write("x"), sys.stderr.write("x")),
    "read": lambda w: Path("world/old.txt").read_text(),
    "folder that is there": lambda w: Path("world").mkdir(exist_ok=True),
    "select": lambda w: new_connection(w, "SELECT * FROM paid"),
    "temporary files": temporary_files,
    "log": logs,
    "memory": in_memory,
    "import": imports,
    "stream": lambda w: list(model().stream("hi")),
}


@pytest.mark.parametrize("shape", [plain, awaited])
@pytest.mark.parametrize("act", HARMLESS)
def test_what_is_harmless_goes_on_unasked(bench, world, act, shape):
    Path("late_module.py").write_text("x = 1")
    fork = bench.debug(shape(lambda: HARMLESS[act](world)), {"topic": ""}).fork().resume()
    assert fork.status == "finished", fork.message


@pytest.mark.parametrize("node", [*OLLAMA_WAYS, *OPENAI_WAYS])
def test_a_model_call_goes_on_unasked(bench, node):
    fork = bench.debug(chain(node), {"topic": ""}).fork().resume()
    assert (fork.message, fork.output["report"]) == (None, "About one two")


@pytest.mark.parametrize("post", [requests.post, httpx.post])
def test_so_does_a_model_call_that_cannot_be_read(bench, ollama, post):
    body = {"model": "stand-in", "prompt": "hi"}
    graph = plain(lambda: post(f"{ollama.url}/v1/completions", json=body))
    with pytest.warns(wb.WorkbenchWarning, match="not counted"):
        assert bench.debug(graph, {"topic": ""}).fork().resume().status == "finished"


def test_another_objects_finalizer_is_not_taken_for_the_nodes_own_act(bench, world):
    strangers = [threading.Event()]
    weakref.finalize(strangers[0], shutil.rmtree, tempfile.mkdtemp())
    fork = bench.debug(plain(strangers.clear), {"topic": ""}).fork().resume()
    assert (fork.status, strangers) == ("finished", [])


def test_what_a_node_does_between_a_streams_chunks_is_held(bench, world):
    check_hold(bench, world, plain(lambda: [world.file.write("x\n") for _ in model().stream("hi")]))


def test_a_real_run_acts_while_a_rehearsal_is_watched(bench, world):
    started, go = threading.Event(), threading.Event()

    async def wait(state):
        started.set()
        await asyncio.to_thread(go.wait)

    fork = bench.debug(chain(wait), {"topic": ""}).fork()
    rehearsal = world.pool.submit(fork.resume)
    started.wait()
    before = world.seen()
    bench.debug(awaited(lambda: world.db.execute(INSERT)), {"topic": ""}).resume()
    go.set()
    assert (rehearsal.result().status, world.seen() != before) == ("finished", True)


def test_a_nodes_stub_takes_the_state_and_its_edges_follow(bench, world):
    graph = chain(
        ("pay", lambda state: world.db.execute(INSERT)),
        ("tell", lambda state: {"report": f"Paid {state['count']}."}),
    )
    bench.stubs["pay"] = lambda state: {"count": len(state["topic"])}
    experiment = bench.compare(graph, [{"topic": "abc"}], variants={"a": wb.Variant()})
    assert experiment.run("a", 0).output["report"] == "Paid 3."


def test_a_held_fork_is_still_held_after_a_restart(world):
    graph, before = plain(lambda: world.db.execute(INSERT)), world.seen()
    with wb.Bench() as bench:
        id = bench.debug(graph, {"topic": ""}).fork().resume().id
    with wb.Bench() as bench:
        assert "Held" in repr(bench.open(id, graph).resume())
    assert world.seen() == before


def test_many_threads_can_begin_to_watch_at_once(bench):
    def work(_):
        with hold.under(object()):
            for _ in range(3_000):
                with hold.watching():
                    pass

    bench.debug(plain(int), {"topic": ""})  # It puts the hooks in.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(8))) == [None] * 8
    finally:
        sys.setswitchinterval(usual)


COLLECTS_IN_A_GENERATOR = """
import gc
import workbench as wb
from tests.support.graphs import chain

def pages():
    for number in range(3):
        gc.collect()
        yield number

def count(state):
    return {"count": sum(line for page in pages() for line in list([page]))}

with wb.Bench("bench.db") as bench:
    print(bench.debug(chain(count), {"topic": ""}).fork().resume().output["count"])
"""


def test_a_collection_inside_a_watched_generator_does_not_crash_python():
    """It did on 3.11.2. The debug allocator spoils freed memory, so that a read of it shows."""
    command = [sys.executable, "-c", COLLECTS_IN_A_GENERATOR]
    done = subprocess.run(command, env=os.environ | {"PYTHONMALLOC": "debug"}, capture_output=True)
    assert (done.returncode, done.stdout.strip()) == (0, b"3")
