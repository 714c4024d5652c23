"""Tasks under killed workers and a restarted Redis. The tests and the benchmark both run this."""

import random
import time
from collections import Counter
from contextlib import ExitStack

import workbench as wb
from tests.support.cluster import GRAPHS, Processes, engines, submit
from tests.support.needs import eventually
from tests.support.ollama import Reply, StandIn, prompt_of
from workbench.service import Monitor, cluster


def survive(count, kills):
    """Returns how many tool calls had to be repeated."""
    ollama = StandIn(
        lambda request: Reply(prompt_of(request), wait=0.8 if "sent" in str(request) else 0)
    )
    with engines() as (folder, store), ExitStack() as redis, wb.Bench(store) as bench:
        port, rng = cluster.free_port(), random.Random(0)
        settings = {
            "OLLAMA_BASE_URL": ollama.url,
            "OLLAMA_MODEL": "stand-in",
            "WORKBENCH_CONCURRENCY": "20",
        }
        settings |= {
            "WORKBENCH_STORE": store,
            "WORKBENCH_REDIS_URL": redis.enter_context(cluster.redis(folder, port)),
        }
        with Processes(folder, **settings) as processes:
            client = processes.server(*GRAPHS, "--rate-limit", "9999/second")
            ids = [submit(client, f"t{n}", "sender") for n in range(count)]
            workers, sent = [processes.worker("--tasks", 4) for _ in range(2)], folder / "sent.txt"
            sent.touch()
            for kill in range(1, kills + 1):
                due = count * kill // (kills + 1)
                eventually(lambda due=due: len(sent.read_text().splitlines()) >= due, 600)
                workers.pop(rng.randrange(2)).kill()
                workers.append(processes.worker("--tasks", 4))
                if kill == (kills + 1) // 2:
                    redis.close()
                    time.sleep(1)
                    redis.enter_context(cluster.redis(folder, port))
            eventually(
                lambda: time.sleep(0.5) or set(Monitor(bench).requests.state) == {"done"}, 600
            )
            uses = Counter(sent.read_text().splitlines())
        assert len(uses) == count, "Each task has one idempotency key."
        for n, run in enumerate(map(bench.open, ids)):
            assert run.output["report"] == f"t{n}; sent t{n}", run.snapshots.to_string()
            assert run.snapshots.facts.map(len).tolist() == [0, 1, 2, 2]
        assert len(bench.runs) == count
    ollama.close()
    return uses.total() - count
