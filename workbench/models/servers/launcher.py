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
from ollama import ListResponse

from workbench.errors import ModelUnavailableError
from workbench.models.servers.connection import is_local
from workbench.models.servers.directory import full_name, list_models
from workbench.settings import settings

START_SECONDS = 60


def models() -> dict[str, str] | None:
    """The server's models, or None if it does not answer."""
    try:
        return list_models(START_SECONDS)
    except ModelUnavailableError:
        return None


def sizes() -> dict[str, int]:
    """The bytes of each of the server's models, by full name. Empty if it does not say."""
    try:
        listed = ListResponse.model_validate(_ask("GET", "/api/tags")).models
    except (httpx.HTTPError, ValueError):
        return {}
    return {full_name(each.model): int(each.size) for each in listed if each.model and each.size}


def can_think(model: str) -> bool:
    """Whether the server says that it can."""
    try:
        return "thinking" in _ask("POST", "/api/show", {"model": model}).get("capabilities", ())
    except (httpx.HTTPError, ValueError):
        return False


def _ask(method: str, path: str, body: object = None) -> Any:
    url, headers = settings().base_url, settings().headers
    trust_env = not is_local(url)
    return httpx.request(method, url + path, json=body, headers=headers, trust_env=trust_env).json()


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
