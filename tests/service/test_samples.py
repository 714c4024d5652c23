"""The cache never gives one caller of the service the reply that was sampled for another."""

from itertools import count

import pytest

from tests.service.test_approvals import Service
from tests.support.graphs import chain, model


@pytest.mark.parametrize(("temperature", "replies"), [(0.8, ["0", "1"]), (0, ["0", "0"])])
def test_a_sample_is_for_one_caller_and_their_forks(bench, ollama, temperature, replies):
    numbers = count()
    ollama.script = lambda request: str(next(numbers))
    graph = chain(
        ("ask", lambda state: {"report": model(temperature=temperature).invoke("x").text})
    )
    callers = [Service(bench, graph) for _ in range(2)]
    assert [caller.work()["report"] for caller in callers] == replies
    forks = [bench.open(caller.id, graph).fork(at=0).resume() for caller in callers]
    assert [fork.output["report"] for fork in forks] == replies
