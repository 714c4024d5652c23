import asyncio
import base64
import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, ToolMessage
from pydantic import BaseModel

import workbench as wb
from tests.support.experiments import CASES, answering, questions
from tests.support.ollama import Reply, prompt_of
from workbench import scorers
from workbench.experiments import scores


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
    score = scores.score(lambda output, case: returned, run, {})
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


@pytest.mark.parametrize(
    ("given", "right", "wrong"),
    [
        (12.0, "12", "12.5"),
        (7.5, "7.50", "many"),
        (0.1 + 0.2, "0.3", "0.30001"),
        (np.float32(0.1), 0.1, 0.2),
        (Decimal("1.10"), 1.1, "sNaN"),
        (2**60 + 1, str(2**60 + 1), str(2**60)),
        ("12", 12.0, 13),
        ("007", "007", "7"),
        (True, "1", "0"),
        (False, "No", "2"),
        (None, "null", "0"),
        (date(2024, 1, 31), "2024-01-31", "2024-01-30"),
        (date(2024, 1, 31), pd.Timestamp("2024-01-31"), pd.Timestamp("2024-01-31 09:00")),
        (["a", "B"], '["a", "b"]', '["b", "a"]'),
        (("a", 1), "['a', 1.0]", "['a']"),
        ({"b", "a"}, ["a", "b"], ["a"]),
        ([], "[]", "[1]"),
        ({"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, {"a": 1, "b": 2}),
        ({"a": 1}, {"a": "1"}, {"a": [1, 2]}),
        (Count(count=1), '{"count": 1}', '{"count": 2}'),
        (AIMessage("Oslo"), "oslo", "Bergen"),
        ("Four", ["4", "four"], ["5", "five"]),
        (4, '["4", "four"]', "[]"),
        (["a"], [["a"], ["b"]], ["a", "b"]),
    ],
)
def test_a_label_is_compared_by_its_value(given, right, wrong):
    score = scorers.exact_label("a")
    assert [score({"a": given}, {"a": label}) for label in (right, wrong)] == [True, False]


@pytest.mark.parametrize("case", [{"a": ""}, {"a": " "}, {"a": None}, {"a": float("nan")}, {}])
def test_a_blank_label_does_not_apply(case):
    assert scorers.exact_label("a")({"a": "tea"}, case) is None


def test_a_label_that_is_two_numbers_is_an_error():
    with pytest.raises(ValueError, match=r"Write the label '1,200' as 1234\.5"):
        scorers.exact_label("a")({"a": 1200}, {"a": "1,200"})


def test_a_column_of_labels_that_no_case_has_is_refused_before_any_call(compare, ollama):
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'wanted'"):
        compare([{"topic": "a", "wanted": "b"}], scorers={"s": scorers.exact_label("x", "wantd")})
    assert not ollama.requests


def test_the_table_of_labels_agrees_with_the_scores(compare):
    cases = [{"question": "4", "answer": each} for each in (["four", "4"], 4.0, 5.0, None)]
    right = {"right": scorers.exact_label("answer")}
    experiment = compare(cases, answering(str), variants={"a": wb.Variant()}, scorers=right)
    assert experiment.results.right.tolist() == [True, True, False, pd.NA]
    assert experiment.evidence.labels("right")[["expected", "given"]].to_numpy().tolist() == [
        ['["four", "4"]'] * 2,
        ["4", "4"],
        ["5", "4"],
    ]


def shown_to_judge(ollama, output, case):
    ollama.script = lambda request: '{"yes": true}'
    assert scorers.model_judge("Good?", "a")({"a": output}, case)
    return ollama.requests[-1]["messages"][-1]


PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
ENCODED = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{ENCODED}"


@pytest.mark.parametrize(
    "picture",
    [
        PNG,
        ENCODED,
        f"![a]({URL})",
        [("user", [{"type": "image_url", "image_url": {"url": URL}}])],
        [("user", [{"type": "image", "base64": ENCODED, "mime_type": "image/png"}])],
        [{"role": "user", "content": "This?", "images": [ENCODED]}],
    ],
)
def test_a_judge_is_shown_an_image_once_and_as_an_image(ollama, picture):
    shown = shown_to_judge(ollama, picture, {"picture": picture})
    assert shown["images"] == [ENCODED]
    assert shown["content"].count("[image 1]") == 2 and len(shown["content"]) < 150


@pytest.mark.parametrize("sees", [True, False])
def test_a_judge_that_cannot_see_an_image_says_so(compare, ollama, sees):
    ollama.capabilities += ["vision"] * sees
    ollama.script = lambda request: '{"reason": "Fine.", "yes": true}'
    given = {"good": scorers.model_judge("Good?", "answer", model="other")}
    cases = questions(1, picture=URL)
    results = compare(cases, answering(str), variants={"a": wb.Variant()}, scorers=given).results
    assert results.good_reason[0] == ("Fine." if sees else "[other cannot see the images.] Fine.")


def test_a_judge_is_shown_what_was_said_and_not_who_said_it(ollama):
    about = {"id": "run-1", "response_metadata": {"model": "large"}}
    chat = [
        AIMessage("", tool_calls=[{"name": "add", "args": {"a": 1}, "id": "c1"}], **about),
        ToolMessage("2", tool_call_id="c1"),
        AIMessage([{"type": "reasoning", "reasoning": "Hm"}, "Two."], **about),
    ]
    case = {"notes": [Document("煤", metadata={"page": 1})], "last": {"x": chat[2].model_dump()}}
    assert shown_to_judge(ollama, chat, case)["content"].splitlines() == [
        "The case:",
        'notes: [{"text": "煤", "page": 1}]',
        'last: {"x": "assistant: Two."}',
        "",
        "The output to judge:",
        'assistant: [calls add with {"a": 1}]',
        "tool: 2",
        "assistant: Two.",
    ]


@pytest.mark.parametrize("fence", ["```json\n{}\n```", "```\n{}\n```\n", "```JSON{}```", "`{}`"])
def test_a_judge_may_fence_its_answer(ollama, fence):
    ollama.script = lambda request: fence.format('{"reason": "Fine.", "yes": true}')
    assert scorers.model_judge("Good?")({"report": "x"}, {}) == (True, "Fine.")
