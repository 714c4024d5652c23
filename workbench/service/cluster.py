"""Redis, PostgreSQL and workers on this machine's loopback, for as long as the server runs."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from workbench.common.files import FOLDER, make_private
from workbench.errors import WorkbenchError
from workbench.models.servers import launcher


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _program(name: str) -> str:
    if found := launcher.program(name):
        return found
    raise WorkbenchError(f"{name} is missing. Install conda-forge's redis-server and postgresql.")


@contextmanager
def _process(command: list[str], stop: int = signal.SIGTERM, **options: Any) -> Iterator[Any]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)


def _await(process: "subprocess.Popen[bytes]", probe: list[str]) -> None:
    while subprocess.run(probe, capture_output=True).returncode:
        if process.poll() is not None:
            raise WorkbenchError(f"{process.args!r:.60} did not start. Is it running already?")
        time.sleep(0.1)


def _password(folder: Path) -> str:
    make_private(file := folder / "password")
    if not file.read_text():
        file.write_text(secrets.token_hex(16))
    return file.read_text()


@contextmanager
def redis(folder: Path, port: int) -> Iterator[str]:
    password, settings = _password(folder), folder / "redis.conf"
    settings.touch(0o600)
    settings.write_text(f"bind 127.0.0.1\nport {port}\nappendonly yes\nrequirepass {password}\n")
    command = [_program("redis-server"), str(settings.absolute())]
    with _process(command, cwd=folder, umask=0o077) as process:
        _await(process, [_program("redis-cli"), "-p", str(port), "ping"])
        yield f"redis://:{password}@127.0.0.1:{port}"


@contextmanager
def postgres(folder: Path, port: int) -> Iterator[str]:
    password, data = _password(folder), (folder / "postgres").absolute()
    data.mkdir(0o700, exist_ok=True)
    owner: dict[str, Any] = {"cwd": "/"}
    is_root = sys.platform != "win32" and os.geteuid() == 0
    if is_root:  # PostgreSQL refuses to run as root.
        owner["user"] = "nobody"
        for path in (data, folder / "password"):
            shutil.chown(path, "nobody")
        for ours in (each for each in data.parents if each.name == FOLDER):
            for file in filter(Path.is_file, ours.iterdir()):
                file.chmod(0o600)
            ours.chmod(0o711)  # That user must pass through, and can still read nothing else.
    if not (data / "PG_VERSION").exists():
        create = [_program("initdb"), "-D", str(data), "-E", "UTF8", "--no-locale", "--no-sync"]
        create += ["-U", "workbench", "-A", "scram-sha-256"]
        create += [f"--pwfile={folder.absolute() / 'password'}"]
        result = subprocess.run(create, capture_output=True, text=True, **owner)
        if result.returncode:
            raise WorkbenchError(f"PostgreSQL could not be set up: {result.stderr.strip()}")
    address = ["-h", "127.0.0.1", "-p", str(port)]
    command = [_program("postgres"), "-D", str(data), *address]
    command += ["-k", "", "-c", "logging_collector=on"]
    with _process(command, signal.SIGINT, stderr=subprocess.DEVNULL, **owner) as process:
        _await(process, [_program("pg_isready"), *address])
        yield f"postgresql+psycopg://workbench:{password}@127.0.0.1:{port}/postgres"


@contextmanager
def started(folder: Path, workers: int, command: list[str]) -> Iterator[tuple[str, str]]:
    """Gives the store's URL and Redis's. `folder`/urls.env has them for a notebook."""
    if sys.platform == "win32":
        raise WorkbenchError(
            "--cluster starts Redis, which has no build for Windows. Run it in WSL, or give "
            "--store and --redis the URLs of servers that are running."
        )
    with ExitStack() as stack:
        store = stack.enter_context(postgres(folder, free_port()))
        queue = stack.enter_context(redis(folder, free_port()))
        urls = {"WORKBENCH_STORE": store, "WORKBENCH_REDIS_URL": queue}
        (folder / "urls.env").touch(0o600)
        (folder / "urls.env").write_text("".join(f"{k}={v}\n" for k, v in urls.items()))
        stack.enter_context(launcher.running())
        for _ in range(workers):
            stack.enter_context(_process(command, env={**os.environ, **urls}))
        yield store, queue
