"""Real servers and workers, as processes on loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import httpx

from tests.support.needs import ROOT, eventually
from workbench.service import cluster

GRAPHS = [f"tests.support.served:{name}" for name in ("echo", "approval", "broken", "sender")]


@contextmanager
def engines():
    """A folder that PostgreSQL's own user can enter, and a store in it."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        with cluster.postgres(folder, cluster.free_port()) as store:
            yield folder, store


class Processes(ExitStack):
    def __init__(self, folder, **settings):
        super().__init__()
        self.folder, self.settings = folder, settings

    def start(self, *arguments, **settings):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **self.settings, **settings}
        command = [sys.executable, "-m", "workbench", *map(str, arguments)]
        log = self.enter_context((self.folder / f"{uuid4()}.log").open("wb"))
        process = self.enter_context(
            subprocess.Popen(command, env=environment, stderr=log, cwd=self.folder)
        )
        process.log = Path(log.name)
        self.callback(process.terminate)
        return process

    def server(self, *arguments, **settings):
        port = cluster.free_port()
        process = self.start("serve", "--port", port, *arguments, **settings)
        unlimited = httpx.Limits(max_connections=None)
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False, limits=unlimited
        )

        def ready():
            assert process.poll() is None, process.log.read_text()
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        eventually(ready, 120)
        client.process = process
        self.callback(client.close)
        return client

    def worker(self, *options, **settings):
        return self.start("worker", *GRAPHS, "--lease", 2, *options, **settings)


def submit(client, topic, pipeline="echo", **more):
    body = {"input": {"topic": topic}, "pipeline": pipeline, **more}
    return client.post("/tasks", json=body).raise_for_status().json()["id"]


def reach(client, task, status="done", seconds=120):
    def there():
        report = client.get(f"/tasks/{task}").json()
        return report["status"] == status and report

    return eventually(there, seconds)
