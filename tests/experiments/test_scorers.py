import asyncio
import json

import numpy as np
import pytest
from pydantic import BaseModel

import workbench as wb
from tests.support.experiments import CASES, answering, questions
from tests.support.ollama import Reply, prompt_of
from workbench import scorers
from workbench.experiments import scoring


class Count(BaseModel):
    count: int


FACTS = [{"id": 1, "claim": "Sales were 1,200.", "quote": ""}]


@pytest.mark.parametrize(
    ("scorer", "good", "bad"),
    [
        (scorers.sections_complete("Sales"), "## sales\nUp.", "## Sales\n## Jobs\nUp."),
        (scorers.numbers_consistent(), "Sales were 1200 [1].", "Sales were 1,300 [1]."),
        (scorers.citations_valid(), "Up [1].", "Up [1][2]."),
        (scorers.format_valid(Count, "report"), '{"count": 1}', '{"count": 1'),
        (scorers.exact_label("report", "label"), " Billing", "billing error"),
    ],
)
def test_a_scorer_tells_good_from_bad(scorer, good, bad):
    outputs = [{"report": report, "facts": FACTS} for report in (good, bad)]
    assert [scorer(output, {"label": "billing"}) for output in outputs] == [True, False]


def test_a_scorer_may_be_async_take_the_run_give_a_reason_or_not_apply(compare):
    async def later(output, case):
        await asyncio.sleep(0)
        return np.float32(0.5), "half"

    given = {
        "later": later,
        "calls": scorers.lower_is_better(lambda output, case, run: len(run.calls)),
        "steps": lambda run: len(run.steps),
        "some": lambda output, case: None if case["topic"] == "t0" else np.True_,
        "lower": scorers.lower_is_better(later),
    }
    experiment = compare(CASES[:3], scorers=given)
    first = experiment.results.iloc[0]
    assert first[["later", "later_reason", "calls", "steps", "lower"]].tolist() == [
        *(0.5, "half", 3, 3, 0.5)
    ]
    assert experiment.results.some.isna().tolist() == [True, False, False] * 2
    assert experiment.summary.some.tolist() == [1, 1]
    assert experiment.comparisons.set_index("metric").cases["some"] == 2
    assert experiment.warnings == []


@pytest.mark.parametrize("returned", ["yes", float("nan"), 10**400, (1, 2, 3), ("why", True), 1j])
def test_what_is_no_score_is_an_error(bench, returned):
    run = bench.debug(answering(str), {"question": "1"}).resume()
    score = scoring.score(lambda output, case: returned, run, {})
    assert score.value is None and score.error.startswith("it returned")


def test_a_reason_may_be_any_text(compare, bench):
    odd = "a\0b\ud800"
    experiment = compare(CASES[:1], scorers={"s": lambda output, case: (True, odd)})
    assert bench.experiment(experiment.id).results.s_reason[0] == odd


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"a": lambda output: 1}, "cannot be called"),
        ({"a": lambda o, c: 1, "a_reason": lambda o, c: 1}, "another name"),
        ([lambda o, c: 1], "Name the scorers"),
    ],
)
def test_a_bad_scorer_is_refused_before_any_call(compare, ollama, given, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        compare(scorers=given)
    assert not ollama.requests


def test_a_judge_sees_the_case_and_keeps_its_reason(compare, ollama):
    def judge(request):
        fits = "wanted: 1" in prompt_of(request)
        return json.dumps({"reason": "It fits." if fits else "It does not.", "yes": fits})

    ollama.script = judge
    cases = [{"question": "1", "wanted": n} for n in (1, 2)]
    fits = scorers.model_judge("Is it as wanted?", "answer")
    given = {"fits": fits, "nested": lambda output, case: bool(fits(output, case))}
    results = compare(cases, answering(str), variants={"a": wb.Variant()}, scorers=given).results
    assert results.fits.tolist() == results.nested.tolist() == [True, False]
    assert results.fits_reason.tolist() == ["It fits.", "It does not."]


def test_a_judge_that_would_think_away_its_tokens_still_answers(compare, ollama):
    def thinker(request):
        return '{"yes": true}' if request.get("think") is False else Reply("", finish="length")

    ollama.script = thinker
    given = {"good": scorers.model_judge("Is it good?", "answer")}
    experiment = compare(questions(1), answering(str), variants={"a": wb.Variant()}, scorers=given)
    assert experiment.results.good.tolist() == [True]


def test_labels_are_equal_however_their_letters_are_composed():
    assert scorers.exact_label("a")({"a": "cafe\u0301"}, {"a": "Caf\u00e9"})
