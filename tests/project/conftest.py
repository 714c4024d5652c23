import os
import sys
from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def own_process(monkeypatch, tmp_path):
    """The working folder can be imported from, as in a notebook, and nothing is left behind."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with mock.patch.dict(os.environ):
        yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__spec__", "")):
            del sys.modules[name]
