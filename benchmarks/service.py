"""The service under load, on real Redis and PostgreSQL, with a stand-in model that only waits.

python -m benchmarks.service [in_flight | scaling | memory | chaos ...]
"""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np

import workbench as wb
from benchmarks.common import timed
from tests.support.chaos import survive
from tests.support.cluster import GRAPHS, Processes, engines, reach, submit
from tests.support.needs import eventually
from tests.support.ollama import Reply, StandIn
from workbench.service import Monitor, cluster


@contextmanager
def service(script, slots: int):
    ollama = StandIn(script)
    with engines() as (folder, store), cluster.redis(folder, cluster.free_port()) as redis:
        settings = {
            "WORKBENCH_STORE": store,
            "WORKBENCH_REDIS_URL": redis,
            "OLLAMA_MODEL": "stand-in",
        }
        settings |= {"OLLAMA_BASE_URL": ollama.url, "WORKBENCH_CONCURRENCY": str(slots)}
        with Processes(folder, **settings) as processes, wb.Bench(store) as bench:

            def drained():
                time.sleep(0.25)
                return not Monitor(bench).figures(0)[["queued", "running"]].any(axis=None)

            client = processes.server(*GRAPHS, "--rate-limit", "9999/second")
            yield processes, client, ollama, lambda: eventually(drained, 900)
    ollama.close()


def in_flight() -> None:
    release = threading.Event()
    with service(lambda request: str(release.wait(900)), 1000) as (
        processes,
        client,
        ollama,
        drain,
    ):
        for _ in range(2):
            processes.worker("--tasks", 350, "--lease", 30, OLLAMA_TIMEOUT="900")
        for n in range(600):
            submit(client, f"task {n}")
        eventually(lambda: len(ollama.requests) == 600, 600)
        times = [
            time.sleep(0.2) or timed(lambda n=n: submit(client, f"more {n}")) for n in range(100)
        ]
        release.set()
        drain()
    print(
        f"With 600 tasks in flight, at 5 a second: "
        f"accepting takes {np.quantile(times, 0.95) * 1000:.0f} ms at P95"
    )


def scaling(count: int = 60) -> None:
    rates = []
    with service(lambda request: Reply(wait=0.5), 1) as (processes, client, _, drain):
        for workers in (1, 2):
            process = processes.worker("--tasks", 2)
            eventually(process.log.read_text)
            reach(client, submit(client, f"warm {workers}"))
            started = time.monotonic()
            for n in range(count):
                submit(client, f"task {workers} {n}")
            drain()
            rates.append(count / (time.monotonic() - started))
    print(
        f"Tasks a second: one worker {rates[0]:.2f}, two {rates[1]:.2f} "
        f"({rates[1] / rates[0]:.2f} times)"
    )


def memory() -> None:
    with service(lambda request: "ok", 8) as (processes, client, _, drain):
        pids = [processes.worker().pid, client.process.pid]
        for batch in range(4):
            for n in range(250):
                submit(client, f"task {batch} {n}")
            drain()
            sizes = [
                int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(p)])) // 1024
                for p in pids
            ]
            print(f"After {250 * (batch + 1)} tasks: worker {sizes[0]} MB, server {sizes[1]} MB")


def chaos() -> None:
    repeated = survive(1000, kills=6)
    print(f"1,000 tasks each ended once. {repeated} tool calls ran again, with the same key.")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("in_flight", "scaling", "memory", "chaos"):
        globals()[name]()
