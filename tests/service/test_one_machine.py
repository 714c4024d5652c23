import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.support.cluster import GRAPHS, Processes
from tests.support.needs import eventually
from tests.support.ollama import Reply, StandIn, prompt_of
from tests.support.scripted import CORPUS, competent
from tests.support.served import broken
from workbench.service import Monitor

HELD = threading.Event()


def script(request):
    if "hold" in (prompt := prompt_of(request)):
        HELD.wait(60)
    return (
        Reply("busy", status=503)
        if prompt == "busy"
        else competent(request)
        if "<doc" in prompt
        else prompt
    )


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    ollama = StandIn(script)
    settings = {
        "OLLAMA_BASE_URL": ollama.url,
        "OLLAMA_MODEL": "stand-in",
        "WORKBENCH_CONCURRENCY": "4",
    }
    with Processes(tmp_path_factory.mktemp("served"), **settings) as started:
        yield started
    ollama.close()


@pytest.fixture(scope="module")
def client(processes):
    return processes.server(*GRAPHS, "--corpus", CORPUS)


def run(client, topic, **more):
    return client.post("/agent/run", json={"topic": topic, **more})


def events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def test_twenty_threads_at_once_never_mix(client):
    with ThreadPoolExecutor(20) as pool:
        answers = list(
            pool.map(lambda n: run(client, f"煤{n}", thread_id=f"t{n}").json(), range(20))
        )
    assert [(a["thread_id"], a["report"]) for a in answers] == [
        (f"t{n}", f"煤{n}") for n in range(20)
    ]


def test_any_outcome_is_a_200(client):
    for topic, outcome in (("Kelp fibre prices", "complete"), ("Wheat in Canada", "failed")):
        assert (
            run(client, topic, pipeline="research").raise_for_status().json()["outcome"] == outcome
        )


def test_a_thread_is_exclusive_across_processes_and_outlives_them(client, processes):
    other = processes.server(*GRAPHS)
    with other.stream("POST", "/agent/stream", json={"topic": "hold", "thread_id": "x"}) as stream:
        assert next(events(stream))["event"] == "start"
    assert [run(each, "again", thread_id="x").status_code for each in (client, other)] == [409, 409]
    other.process.kill()
    HELD.set()
    eventually(lambda: client.get("/agent/threads/x").json()["status"] == "done")
    assert run(client, "more", thread_id="x").json()["report"] == "hold; more"


@pytest.mark.parametrize(
    ("topic", "expected"),
    [("coal", ["start", "ask", "write", "done"]), ("busy", ["start", "error"])],
)
def test_a_stream(client, topic, expected):
    with client.stream("POST", "/agent/stream", json={"topic": topic}) as stream:
        assert "no-cache" in stream.headers["cache-control"]
        assert [event.get("node", event["event"]) for event in events(stream)] == expected


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"topic": "x"}, 422),
        ({"topic": "x" * 201}, 422),
        ({"topic": "coal", "thread_id": ""}, 422),
        ({"topic": "coal", "pipeline": "os:getcwd"}, 422),
        ({"topic": "coal", "corpus": "/"}, 422),
        ({"topic": "x" * 1_000_001}, 413),
    ],
)
def test_bad_requests_are_refused(client, body, status):
    for route in ("/agent/run", "/agent/stream"):
        response = client.post(route, json=body)
        assert (response.status_code, set(response.json())) == (status, {"error", "trace_id"})


def test_a_failure_hides_its_internals_and_opens_in_the_debugger(client, processes):
    response = run(client, "coal", pipeline="broken")
    assert (response.status_code, "secret" in response.text) == (500, False)
    trace = response.json()["trace_id"]
    with wb.Bench(processes.folder / ".workbench/bench.db") as bench:
        assert "secret internals" in bench.open(trace, broken).message
    lines = [
        json.loads(line) for line in client.process.log.read_text(encoding="utf-8").splitlines()
    ]
    (line,) = (each for each in lines if each.get("trace_id") == trace and each["event"] == "node")
    assert line.keys() >= {"node", "duration", "tokens", "tools", "error", "reason", "environment"}


def test_a_thread_that_waits_takes_no_new_request_until_it_is_answered(client):
    waiting = run(client, "coal", pipeline="approval", thread_id="w").json()
    assert run(client, "oil", thread_id="w").status_code == 409
    client.post(f"/tasks/{waiting['id']}/answer", json={"value": "yes"}).raise_for_status()
    eventually(lambda: client.get("/agent/threads/w").json().get("report") == "yes")


def test_a_token_a_rate_limit_and_a_canary(processes):
    (processes.folder / "canary.toml").write_text('[replace.ask]\ncoal = "oil"')
    options = ["--canary", "canary.toml", "--canary-share", 0.5, "--rate-limit", "20/hour"]
    client = processes.server(*GRAPHS, *options, "--store", "canary.db", WORKBENCH_TOKEN="secret")
    assert run(client, "coal").status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    reports = [run(client, "coal", thread_id=f"thread {n}").json()["report"] for n in range(20)]
    limited = run(client, "coal")
    assert (limited.status_code, int(limited.headers["Retry-After"]) > 0) == (429, True)
    with wb.Bench(processes.folder / "canary.db") as bench:
        arms = Monitor(bench).arms.set_index("arm").requests.to_dict()
    assert arms == {"canary": reports.count("oil"), "main": reports.count("coal")}


def test_another_address_needs_a_token():
    command = [sys.executable, "-m", "workbench", "serve", "--host", "0.0.0.0"]
    assert "WORKBENCH_TOKEN" in subprocess.run(command, capture_output=True, text=True).stderr
