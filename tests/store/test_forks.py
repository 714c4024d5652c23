"""A forked process has its parent's Bench, and must not use that connection."""

import pytest

import workbench as wb
from tests.models.test_processes import forks, in_a_child, pytestmark  # noqa: F401
from tests.support.calling import ask


@forks
def test_a_child_is_refused_its_parents_bench(bench):
    def work():
        with pytest.raises(wb.StoreError, match="forked") as caught:
            ask(bench)
        return str(caught.value)

    ask(bench).resume()
    assert "Open it here" in in_a_child(work)
    assert len(bench.runs) == 1
