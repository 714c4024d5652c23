import os
import signal
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.support.needs import ROOT, need
from tests.support.ollama import StandIn
from tests.support.shops import clerk, opened_shop
from workbench.models.servers import hub
from workbench.project.modules import withdraw

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores Ctrl-C.


@pytest.fixture(autouse=True)
def ollama(monkeypatch, tmp_path):
    """Every test talks to its own stand-in, from its own folder."""
    for name in list(os.environ):
        if name.startswith(("OLLAMA_", "WORKBENCH_")) and name != "WORKBENCH_PUBLIC_DATA":
            monkeypatch.delenv(name)
    server = StandIn()
    monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
    monkeypatch.setenv("OLLAMA_MODEL", "stand-in")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(hub, "DOWNLOADS", tmp_path / ".downloads")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # Loading a project adds to it.
    own = {
        name: module for name, module in sys.modules.copy().items() if name.split(".")[0] == "tests"
    }
    yield server
    server.close()
    if sys.modules.get("tests") is not own.get("tests"):  # It loaded a graph of the tests afresh.
        withdraw("tests")
        sys.modules.update(own)
    for name, module in list(sys.modules.items()):  # those of the projects that it loaded
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__spec__")):
            del sys.modules[name]


@pytest.fixture
def bench(tmp_path):
    with wb.Bench(tmp_path / "bench.db") as opened:
        yield opened


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("WORKBENCH_PUBLIC_DATA")
    need(folder and Path(folder).is_dir(), "WORKBENCH_PUBLIC_DATA does not name the public data.")
    return Path(folder)


@pytest.fixture
def shop(ollama, tmp_path):
    """The support project, on the stand-in."""
    ollama.script, ollama.version = clerk, "0.24.0"
    with opened_shop(tmp_path / "shop") as opened:
        yield opened
