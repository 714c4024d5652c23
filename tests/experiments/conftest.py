import pytest

from workbench.experiments import outages


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(outages, "PAUSES", (0.01,) * len(outages.PAUSES))
