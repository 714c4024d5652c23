import os
import sys
from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def own_process(monkeypatch, tmp_path):
    """The working folder can be imported from, as in a notebook."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with mock.patch.dict(os.environ):
        yield
