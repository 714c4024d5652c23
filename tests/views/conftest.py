import os

import pytest

from tests.support.browser import CHROMIUM, jupyterlab
from tests.support.needs import ROOT, need
from tests.support.ollama import StandIn


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    """JupyterLab takes long to start, so a file's tests share one, with one stand-in for Ollama."""
    need(CHROMIUM, "Chromium is not installed.")
    ollama = StandIn()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("OLLAMA_", "WORKBENCH_")):
                patch.delenv(name)
        patch.setenv("OLLAMA_BASE_URL", ollama.url)
        patch.setenv("OLLAMA_MODEL", "stand-in")
        patch.setenv("PYTHONPATH", str(ROOT))
        environment = dict(os.environ)
    with jupyterlab(tmp_path_factory.mktemp("lab"), environment) as lab:
        lab.ollama = ollama
        yield lab
    ollama.close()


@pytest.fixture
def lab(shared_lab):
    script = shared_lab.ollama.script
    yield shared_lab
    shared_lab.ollama.script = script
