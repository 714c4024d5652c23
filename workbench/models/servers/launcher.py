"""Having an Ollama server to talk to."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from workbench.errors import ModelUnavailableError
from workbench.models.protocols.base import Json
from workbench.models.servers.clients import Sender
from workbench.models.servers.connection import Connection, is_local
from workbench.models.servers.directory import by_model
from workbench.settings import settings

START_SECONDS = 60


def models() -> dict[str, str] | None:
    """The digests of the server's models, by full name. None if it does not answer."""
    page = _page("/api/tags")
    return None if page is None else by_model(page, "digest")


def capabilities(model: str, url: str | None = None, **client: Any) -> list[str] | None:
    """Such as "vision". None if the server does not say. `client` is for `httpx.Client`."""
    return (_page("/api/show", {"model": model}, url, **client) or {}).get("capabilities")


def _page(path: str, body: Json | None = None, url: str | None = None, **given: Any) -> Json | None:
    """Outside any model call. With no `url`, from the server in the settings."""
    if url is None:
        url = settings().base_url
        given = {"headers": settings().headers, "trust_env": not is_local(url)}
    with httpx.Client(**{"follow_redirects": True, **given}) as client:
        request = client.build_request("GET", url.rstrip("/") + path)
        return Connection(Sender(httpx, client, {}), request, path).page(path, body)


def program(name: str) -> str | None:
    """Also from this Python's environment, which need not be activated."""
    return shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)


def ollama_program() -> str | None:
    """The user's own Ollama, which may use a GPU, before the CPU build in this environment."""
    ours = Path(sys.executable).parent
    elsewhere = os.pathsep.join(each for each in os.get_exec_path() if Path(each) != ours)
    return shutil.which("ollama", path=elsewhere) or program("ollama")


@contextmanager
def running() -> Iterator[None]:
    """Use the Ollama that answers, or else start one on loopback and stop it afterwards."""
    if models() is not None:
        yield
        return
    url, ollama = settings().base_url, ollama_program()
    if not is_local(url) or not ollama:
        advice = "Install it from https://ollama.com" if is_local(url) else "Start it there"
        raise ModelUnavailableError(
            f"Ollama does not answer at {url}. {advice}, or set OLLAMA_BASE_URL."
        )
    # OLLAMA_NO_CLOUD stops its only outbound request.
    environment = {**os.environ, "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen([ollama, "serve"], env=environment, stdout=quiet, stderr=quiet) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while models() is None:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise ModelUnavailableError(
                        f"Ollama did not start at {url}. Run `ollama serve` to see why."
                    )
                time.sleep(0.1)
            yield
        finally:
            server.terminate()
