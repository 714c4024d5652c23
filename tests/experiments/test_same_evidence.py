"""Cases are the same evidence when the requests that they cause are the same."""

from types import SimpleNamespace

import pytest

import workbench as wb
from tests.support.experiments import answering
from tests.support.graphs import model
from workbench.experiments.keys import asked_key, pieces_of_evidence

LOUD = {"old": wb.Variant(), "new": wb.Variant(replace={"solve": {"Say": "Shout"}})}
SHOUTS = {"loud": lambda output, case: "Shout" in output["answer"]}


@pytest.mark.parametrize(("shown", "pieces"), [(slice(1), 2), (slice(2), 8)])
def test_an_id_that_no_prompt_shows_adds_no_evidence(compare, shown, pieces):
    llm = model()
    graph = answering(lambda question: llm.invoke(f"Say {question[shown]}").text)
    cases = [{"question": f"{text}{id}"} for text in "ab" for id in range(4)]
    experiment = compare(cases, graph, variants=LOUD, scorers=SHOUTS)
    row = experiment.comparisons.set_index("metric").loc["loud"]
    assert (row.cases, row.winner == "new") == (pieces, pieces == 8)
    assert ("only 2 different sets of requests" in experiment.verdict) == (pieces == 2)
    assert f"on {pieces} cases" in repr(experiment.gate())


def asked(*messages, **more):
    return asked_key([SimpleNamespace(request={"model": "m", "messages": list(messages), **more})])


def said(content, **more):
    return {"role": "user", "content": content, **more}


def called(id, order):
    return said("", tool_calls=[{"id": id, "function": {"name": "f", "arguments": {"id": order}}}])


def test_requests_differ_by_what_the_model_reads():
    assert asked(said('Sort "Lost card"')) == asked(said('sort  "lost card "'), user="u1")
    assert asked(called("a", 1)) == asked(called("b", 1)) != asked(called("a", 2))
    assert asked(said("1 23")) != asked(said("12 3"))
    assert asked(said("This?", images=["AAAA"])) != asked(said("This?", images=["BBBB"]))


def test_equal_inputs_stay_together_and_those_with_no_request_stay_apart():
    requests = {0: ["x"], 1: ["y"], 2: ["x"], 3: [None], 4: [None]}
    assert pieces_of_evidence("aabcd", requests) == {"a": "a", "b": "a", "c": "c", "d": "d"}
