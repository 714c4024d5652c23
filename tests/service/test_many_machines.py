import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import workbench as wb
from tests.support import served
from tests.support.chaos import survive
from tests.support.cluster import GRAPHS, Processes, engines, reach, submit
from tests.support.needs import eventually, need
from tests.support.ollama import Reply, StandIn, prompt_of
from workbench.models.servers.launcher import program
from workbench.service import Workers, cluster


@pytest.fixture(scope="module", autouse=True)
def installed():
    need(program("redis-server") and program("postgres"), "Redis or PostgreSQL is not installed.")


@pytest.fixture(scope="module")
def model():
    def script(request):
        if "slow" in prompt_of(request):
            ollama.released.wait(60)
        if prompt_of(request) == "linger":
            ollama.refused.wait(60)
        return Reply("busy", status=503) if ollama.busy else prompt_of(request)

    ollama = StandIn(script)
    ollama.busy, ollama.released = False, threading.Event()
    ollama.refused = threading.Event()
    yield ollama
    ollama.released.set()
    ollama.close()


@pytest.fixture(scope="module")
def processes(model):
    with engines() as (folder, store), cluster.redis(folder, cluster.free_port()) as redis:
        settings = {
            "WORKBENCH_STORE": store,
            "WORKBENCH_REDIS_URL": redis,
            "WORKBENCH_CONCURRENCY": "3",
        }
        with Processes(
            folder, OLLAMA_BASE_URL=model.url, OLLAMA_MODEL="stand-in", **settings
        ) as started:
            yield started


@pytest.fixture(scope="module")
def client(processes):
    processes.worker("--tasks", 1, "--timeout", 8)
    return processes.server(*GRAPHS)


@pytest.fixture
def shared(processes):
    with wb.Bench(processes.settings["WORKBENCH_STORE"]) as bench:
        yield bench


def test_a_worker_answers_a_thread_and_a_repeated_key_gives_the_same_task(client):
    assert client.post("/agent/run", json={"topic": "coal"}).json()["report"] == "coal"
    (task,) = {submit(client, "once", idempotency_key="k") for _ in range(2)}
    assert reach(client, task)["report"] == "once"
    assert client.post("/tasks", json={"input": {"topic": 3}}).status_code == 422


def test_a_task_that_always_fails_is_a_dead_letter_that_can_be_retried(client, processes):
    reach(client, task := submit(client, "x", "broken"), "dead")
    assert task in [each["id"] for each in client.get("/tasks?status=dead").json()]
    (processes.folder / "mended").touch()
    client.post(f"/tasks/{task}/retry").raise_for_status()
    assert reach(client, task)["report"] == "mended"


def test_a_slow_line_starves_no_other_times_out_and_high_priority_goes_first(client, model):
    reach(client, slow := submit(client, "slow"), "running")
    low = [submit(client, f"low {n}", priority="low") for n in range(3)]
    high = submit(client, "high", priority="high")
    reach(client, submit(client, "elsewhere", line="experiments"))
    assert client.get(f"/tasks/{slow}").json()["status"] == "running"
    assert "out of time" in reach(client, slow, "dead")["error"]
    for task in (*low, high):
        reach(client, task)
    assert model.prompts.index("high") < model.prompts.index("low 1")


def test_tasks_back_off_while_ollama_is_busy(client, model):
    model.busy = True
    task = submit(client, "patient")
    eventually(lambda: model.prompts.count("patient") > 3)
    model.busy = False
    assert reach(client, task)["report"] == "patient"


def test_tasks_wait_while_ollama_is_down(processes):
    with socket.socket() as deaf:  # It refuses connections, and keeps the port from anyone else.
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        worker = processes.worker("--line", "outage", OLLAMA_BASE_URL=f"http://127.0.0.1:{port}")
        client = processes.server(*GRAPHS, "--line", "outage")
        task = submit(client, "an outage")
        try:
            eventually(lambda: worker.log.read_text().count('"state": "queued"') > 3, 120)
        finally:
            print(client.get(f"/tasks/{task}").json(), worker.log.read_text())  # shown if it fails
    with closing(StandIn(port=port)):
        assert reach(client, task)["report"] == "About an outage"
    worker.terminate()


def test_a_thread_is_exclusive_across_servers(client, processes, model):
    def ask(server):
        answer = server.post("/agent/run", json={"topic": "linger", "thread_id": "both"})
        model.refused.set()  # The model holds the other request until this one has its answer.
        return answer.status_code

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(ask, [client, processes.server(*GRAPHS)])) == [200, 409]


def test_a_waiting_task_holds_no_worker_and_is_answered_either_way(client, shared):
    first, second = (submit(client, "x", "approval") for _ in range(2))
    for task in (first, second):
        assert reach(client, task, "waiting")["questions"][0]["value"] == "May I?"
    client.post(f"/tasks/{first}/answer", json={"value": "by HTTP"}).raise_for_status()
    shared.open(second).answer("by notebook")
    assert [reach(client, task)["report"] for task in (first, second)] == ["by HTTP", "by notebook"]
    assert client.post(f"/tasks/{first}/answer", json={"value": "again"}).status_code == 409


def test_compare_gives_the_same_results_on_workers(client, shared, processes, model, bench):
    graph = served.chain(served.ask, served.write, name="echo")
    served.llm = wb.chat_model(temperature=0, base_url=model.url)
    plan = {
        "variants": {
            "a": wb.Variant(),
            "b": wb.Variant(replace={"ask": {"case": "a longer case"}}),
        },
        "scorers": {"size": lambda output, case: len(output["report"])},
    }
    cases, workers = (
        [{"topic": "case 0"}, {"turns": [{"topic": "case 1"}, {"topic": "case 2"}]}],
        Workers(processes.settings["WORKBENCH_REDIS_URL"]),
    )
    there = shared.compare(graph, cases, workers=workers, **plan).results
    here = bench.compare(graph, cases, **plan).results
    assert there[["status", "tokens", "size"]].equals(here[["status", "tokens", "size"]])


def test_every_task_ends_once_while_workers_are_killed_and_redis_restarts():
    survive(40, kills=2)


def test_one_command_starts_the_whole_set():
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        Path(folder).chmod(0o755)
        client = processes.server(*GRAPHS, "--cluster", 1)
        assert reach(client, submit(client, "coal"))["report"] == "About coal"
