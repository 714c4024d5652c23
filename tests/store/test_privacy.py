"""Keys reach the graph and no file, and the store is its owner's alone."""

import os
import sqlite3
import stat
import subprocess
import sys
import zipfile
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
from langgraph.runtime import Runtime

import workbench as wb
from tests.support.graphs import chain, model
from workbench.settings import settings
from workbench.store.database import Store
from workbench.store.encoding import secrets

SEEN = []


@dataclass
class Context:
    password: str = ""
    shop: str = "kelp"


def note(state, config, runtime: Runtime[Context]):
    given = config["configurable"]
    SEEN.append((given.get("api_key"), given.get("stripe_key"), runtime.context.password))
    return {"count": len(SEEN)}


def careless(state, config):
    """It copies a key into a prompt and a field."""
    return {"facts": [model().invoke(f"Use {config['configurable']['api_key']} " * 9).text]}


def graph():
    return chain(("first", note), careless, ("last", note))


@pytest.fixture
def keys():
    SEEN.clear()
    return f"config-{uuid4().hex}", f"variant-{uuid4().hex}", 'wéak "pw'


def start(bench, keys):
    return bench.debug(
        graph(),
        {"topic": "x"},
        config={"configurable": {"api_key": keys[0]}},
        variant=wb.Variant(config={"stripe_key": keys[1]}),
        context=Context(keys[2]),
    )


def restart(bench):
    bench.close()
    secrets._known.clear()
    return wb.Bench("bench.db")


def held_in(path):
    """All that a file holds, unpacked, as another process would find it."""
    if path.endswith(".xlsx"):
        with zipfile.ZipFile(path) as book:
            return "".join(book.read(name).decode() for name in book.namelist())
    text = Path(path).read_bytes().decode(errors="ignore")
    if path.endswith(".db"):
        with closing(sqlite3.connect(path)) as db:
            text += "".join(db.iterdump())
            refs = db.execute("SELECT hash FROM blobs WHERE hash LIKE '#%'").fetchall()
        with closing(Store(path)) as store:
            text += "".join(store.blobs.get(ref).decode() for (ref,) in refs)
    return text


def leaks(bench, files, *texts):
    restart(bench).close()
    return [(path, text) for path in files for text in texts if text in held_in(path)]


def test_a_run_and_its_forks_get_the_real_keys_and_no_file_does(bench, keys):
    run = start(bench, keys).resume()
    fork = run.fork(at=1).resume()
    assert set(SEEN) == {keys}
    assert keys[0] in fork.state["facts"][0]
    files = [run.export("run.db"), fork.to_html("run.html")]
    files.append(run.to_test("test_it.py", "careless", graph="tests.store.test_privacy:graph"))
    assert leaks(bench, ["bench.db", *map(str, files)], *keys[:2], "ak ", "ak \\") == []
    assert "sealed" not in held_in("run.db")
    assert subprocess.run([sys.executable, "-m", "pytest", "-q", "test_it.py"]).returncode == 0


def test_an_experiment_keeps_no_key(bench, keys):
    variants = {"a": wb.Variant(), "b": wb.Variant(config={"api_key": keys[1], "token": "hunter"})}
    given = {"config": {"configurable": {"api_key": keys[0]}}, "context": Context("hunter")}
    experiment = bench.compare(graph(), [{"topic": "x"}], variants=variants, **given)
    assert {seen[0] for seen in SEEN} == set(keys[:2])
    files = ["e.html", "e.csv", "e.xlsx", "baseline.json"]
    for path in files:
        experiment.export(path)
    assert leaks(bench, ["bench.db", *files], *keys[:2], "hunter") == []


def test_after_a_restart_each_key_is_asked_for_and_its_copies_come_back(bench, keys):
    id = start(bench, keys).step().step().id
    with restart(bench) as again:
        assert again.open(id).state["facts"][0].startswith("About Use *** ")
        given = {"configurable": {"api_key": keys[0]}}
        with pytest.raises(wb.WorkbenchError, match=r"config held a key.*config=\.\.\."):
            again.open(id, graph()).resume()
        with pytest.raises(wb.WorkbenchError, match="Variant's 'stripe_key'"):
            again.open(id, config=given).resume()
        given["configurable"]["stripe_key"] = keys[1]
        with pytest.raises(wb.WorkbenchError, match="context held a key"):
            again.open(id, config=given).resume()
        run = again.open(id, context=Context(keys[2])).resume()
        assert [keys, keys] == SEEN
        assert keys[0] in run.output["facts"][0]


def test_a_shadow_run_after_a_restart_keeps_the_settings_that_were_no_key(bench, keys):
    def tell(state, config):
        return {"report": "{shop} {api_key}".format(**config["configurable"])}

    echo = chain(tell)
    config = {"configurable": {"shop": "kelp", "api_key": keys[0]}}
    id = bench.debug(echo, {"topic": "x"}, config=config).resume().id
    with restart(bench) as again:
        given = {"variants": {"a": wb.Variant()}, "config": {"configurable": {"api_key": "new"}}}
        experiment = again.compare(echo, [again.open(id)], **given)
        assert experiment.run("a", case=0).output["report"] == "kelp new"


def test_a_key_that_the_environment_holds_is_not_asked_for(bench, keys, monkeypatch):
    config = {"configurable": {"api_key": keys[0]}}
    id = bench.debug(graph(), {"topic": "x"}, config=config, context=Context()).id
    monkeypatch.setenv("SHOP_API_KEY", keys[0])
    with restart(bench) as again:
        again.open(id, graph()).step()
    assert SEEN[0][0] == keys[0]


@pytest.mark.parametrize("key", ["hunter", "url-0123456789abcdef"])
@pytest.mark.parametrize("is_caught", [False, True])
def test_the_url_of_an_error_keeps_no_key(bench, key, is_caught):
    def fetch(state):
        request = httpx.Request("GET", "http://weather.test/", params={"q": 1, "api_key": key})
        try:
            httpx.Response(404, request=request).raise_for_status()
        except httpx.HTTPError as error:
            if not is_caught:
                raise
            return {"report": str(error)}

    run = bench.debug(chain(fetch), {"topic": "x"})
    with suppress(httpx.HTTPError):
        run.resume()
    assert key in run.output["report"] if is_caught else run.status == "failed"
    files = ["bench.db", str(run.export("run.db")), str(run.to_html("run.html"))]
    assert leaks(bench, files, key) == []
    assert "api_key=***" in held_in("run.html")


def test_a_field_that_only_looks_like_a_key_is_stored_as_it_is(bench):
    given = {"topic": "Open postgres://me:example@db or https://a.test/?token=abc123def456"}
    id = bench.debug(chain(("a", lambda state: {})), given).resume().id
    with restart(bench) as again:
        assert again.open(id).state["topic"] == given["topic"]


@pytest.mark.parametrize(
    "url", ["me:hunter@{}/db", "me@{}/db?password=hunter", "me:a@hunter@{}/db", "me:hunter@{}x/db"]
)
def test_a_stores_password_is_in_no_error(url, ollama, monkeypatch):
    pytest.importorskip("psycopg")
    ollama.close()
    url = "postgresql+psycopg://" + url.format(f"127.0.0.1:{ollama.port}")
    monkeypatch.setenv("WORKBENCH_STORE", url)
    with pytest.raises(wb.StoreError) as raised:
        wb.Bench()
    assert "hunter" not in f"{raised.value} {settings()!r}"


def test_a_stores_password_is_not_in_its_repr(new_postgres):
    login, _, place = new_postgres().rpartition("@")
    user, _, password = login.rpartition(":")
    with wb.Bench(f"{user}@{place}?password={password}") as bench:
        assert repr(bench) == f"Bench('{user}@{place}?password=***')"


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such permissions.")
@pytest.mark.parametrize("is_old", [False, True])
def test_our_folder_is_closed_to_others_and_to_git(is_old):
    if is_old:
        Path(".workbench").mkdir(0o755)
    with wb.Bench():
        assert stat.S_IMODE(Path(".workbench").stat().st_mode) == 0o700
        subprocess.run(["git", "init", "-q"], check=True)
        assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such permissions.")
def test_a_folder_of_the_users_is_left_as_it_was():
    (folder := Path("data")).mkdir(0o755)
    before = folder.stat().st_mode
    wb.Bench(folder / "runs.db").close()
    assert (folder.stat().st_mode, (folder / ".gitignore").exists()) == (before, False)
    assert stat.S_IMODE((folder / "runs.db").stat().st_mode) == 0o600
