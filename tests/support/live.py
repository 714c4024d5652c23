"""Real servers with a real model, each on a free loopback port. `make live` installs them."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.needs import ROOT, eventually, need
from workbench.models.servers.launcher import program

MODEL = "granite-4.0-350m"
# Where scripts/live_model.py leaves the model.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "langgraph-workbench"


@dataclass
class Server:
    url: str
    process: subprocess.Popen


def gguf():
    path = CACHE / f"{MODEL}.gguf"
    need(path.exists(), f"There is no {path}. Run `make live`.")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def real_ollama(port=None, **environment):
    """Ollama with MODEL, kept in a folder apart from the models of whoever runs the tests."""
    ollama = need(program("ollama"), "Ollama is not installed.")
    modelfile = gguf().with_suffix(".Modelfile")
    url = f"http://127.0.0.1:{port or free_port()}"
    own = {"OLLAMA_HOST": url, "OLLAMA_MODELS": str(CACHE / "ollama"), "OLLAMA_NO_CLOUD": "1"}
    environment = {**os.environ, **own, **environment}
    with _started([ollama, "serve"], url, "/api/version", environment) as server:
        if MODEL not in httpx.get(f"{url}/api/tags", trust_env=False).text:
            create = [ollama, "create", MODEL, "--file", modelfile]
            subprocess.run(create, env=environment, check=True, capture_output=True)
        yield server


@contextmanager
def llama_server(*arguments):
    """llama.cpp's server with MODEL. The OpenAI protocol is at `f"{server.url}/v1"`."""
    found = shutil.which("llama-server", path=ROOT / ".llama/bin") or program("llama-server")
    llama = need(found, "llama-server is not installed. Run `make live`.")
    port = free_port()
    command = [llama, "--model", gguf(), "--alias", MODEL, "--jinja", "--ctx-size", "4096"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", *arguments]
    with _started(command, f"http://127.0.0.1:{port}", "/health", os.environ) as server:
        yield server


@contextmanager
def _started(command, url, health, environment):
    def is_ready():
        assert process.poll() is None, f"{command[0]} exited with {process.returncode}."
        try:
            return httpx.get(url + health, trust_env=False).is_success
        except httpx.TransportError:
            return False

    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as process:
        try:
            eventually(is_ready, seconds=120)
            yield Server(url, process)
        finally:
            process.terminate()
