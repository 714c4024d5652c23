import pytest

from tests.support.experiments import CASES, SCORERS, VARIANTS
from tests.support.graphs import writer
from workbench.experiments import outages


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(outages, "PAUSES", (0.01,) * len(outages.PAUSES))


@pytest.fixture
def compare(bench):
    def compared(cases=CASES, graph=None, **options):
        return bench.compare(
            graph or writer(), cases, **{"variants": VARIANTS, "scorers": SCORERS, **options}
        )

    return compared
