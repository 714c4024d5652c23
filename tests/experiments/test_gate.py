import json
import re
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.experiments import CASES, SCORERS, Quiz, answering, questions
from tests.support.graphs import chain, writer
from tests.support.needs import ROOT
from tests.support.ollama import Reply
from workbench.cli import app

ALONE = {"now": wb.Variant()}
RIGHT = {"right": lambda output, case: output["answer"] == "yes"}


def wrong_on(count):
    return answering(lambda question: "no" if int(question) < count else "yes")


def failed(gate):
    assert bool(gate) == gate.checks.passed.all()
    return gate.checks[~gate.checks.passed].set_index("check").reason.to_dict()


def test_the_gate_pairs_cases_with_a_stored_baseline_and_fails_if_a_scorer_raised(compare):
    def gate(score, baseline=None, cases=CASES):
        scorers = {"score": lambda output, case: score(int(case["topic"][1]))}
        experiment = compare(cases, variants={"a": wb.Variant()}, scorers=scorers)
        return experiment.gate(baseline) if baseline else experiment

    varied, level = gate(lambda n: 10 * n), gate(lambda n: 5)
    assert not gate(lambda n: 10 * n - 1, varied, CASES[::-1])
    assert not gate(lambda n: 5 - (n == 0), level)
    assert gate(lambda n: 5 - (n == 0) + (n == 1), level)
    assert not gate(lambda n: 5 / bool(n), level)
    assert not gate(lambda n: 5, level, [{"topic": "u1"}])
    assert not gate(lambda n: 0, level, CASES[:5])
    assert gate(lambda n: 5, level, [case | {"note": "new"} for case in CASES])


@pytest.mark.parametrize("others", [0, 1, 5])
def test_other_scorers_and_ratings_do_not_help_a_loser_to_pass(compare, others):
    scorers = RIGHT | {f"same{n}": lambda output, case: True for n in range(others)}
    variants = {"old": wb.Variant(), "new": wrong_on(6), "newer": wrong_on(5)}
    experiment = compare(questions(6), wrong_on(0), variants=variants, scorers=scorers)
    experiment.rate("new", 0, 5)
    assert experiment.gate().checks.query("not passed").variant.tolist() == ["new", "newer"]


def against(compare, new, cases=12, old=None, scorers=RIGHT, **options):
    variants = {"old": wb.Variant(), "new": new}
    return compare(
        questions(cases), old or wrong_on(0), variants=variants, scorers=scorers, **options
    )


def crashing_on(*cases):
    return answering(lambda question: 1 / 0 if int(question) in cases else "yes")


@pytest.mark.parametrize(
    ("lost", "margin", "passes"),
    [(0, 0, True), (1, 0, False), (3, 0.3, True), (4, 0.3, False), (1, {"right": 0.1}, True)],
)
def test_a_row_passes_exactly_when_its_value_is_within_its_limit(compare, lost, margin, passes):
    gate = against(compare, wrong_on(lost), 10).gate(margin=margin)
    row = gate.checks.set_index("check").loc["right"]
    assert (bool(gate), row.passed, row.value >= row.limit) == (passes, passes, passes)
    assert "the baseline's 100% on 10 cases" in row.reason
    assert row.reason in repr(gate)


def test_a_loss_that_chance_could_explain_fails_and_points_to_the_margin(compare):
    small, large = (failed(against(compare, wrong_on(n)).gate())["right"] for n in (4, 8))
    assert "worse on 4 and better on 0" in small and "(p = 0.12): see margin=" in small
    assert "chance" not in large


@pytest.mark.parametrize("margin", [-0.1, "5%", float("nan"), True, None, {"rigth": 0.1}])
def test_a_bad_margin_is_refused(compare, margin):
    with pytest.raises(wb.WorkbenchError, match=r"number from 0|Did you mean 'right'"):
        against(compare, wrong_on(0), 1).gate(margin=margin)


def test_a_run_that_newly_fails_is_not_made_up_for(compare):
    swapped = against(compare, crashing_on(3), old=crashing_on(0, 1))
    assert failed(swapped.gate(success=0, margin=1)) == {
        "new failures": "Runs fail on case 3, and the baseline's did not, or less often."
    }
    swapped.export("old.json")
    same = compare(questions(12), crashing_on(1), variants=ALONE, scorers=RIGHT)
    assert same.gate("old.json", success=0)

    stored = json.loads(Path("old.json").read_text())
    for case in stored["cases"].values():
        del case["failed"]
    Path("old.json").write_text(json.dumps(stored))
    assert "does not say" in failed(same.gate("old.json", success=0))["new failures"]


def test_a_case_that_only_the_baseline_has_fails_and_a_new_one_does_not(compare):
    few, many = (compare(questions(n), wrong_on(0), variants=ALONE, scorers=RIGHT) for n in (1, 4))
    assert "3 of the baseline's 4 cases" in failed(few.gate(many))["cases"]
    assert many.gate(few)


def test_a_score_that_only_the_baseline_has_fails(compare):
    shy = {"right": lambda output, case: output["answer"] == "yes" or None}
    gate = against(compare, wrong_on(2), scorers=shy).gate(margin=1)
    assert list(failed(gate)) == ["cases of right"] and "cases 0, 1." in repr(gate)

    answers = iter(["yes", "no"])
    unsteady = answering(lambda question: next(answers))
    gate = against(compare, unsteady, 1, scorers=shy, repeats=2).gate()
    assert list(failed(gate)) == ["cases of right"]


def test_mending_a_crash_on_a_case_with_no_label_loses_no_score(compare):
    scorers = {"right": lambda output, case: None if case["question"] == "0" else True}
    assert against(compare, wrong_on(0), old=crashing_on(0), scorers=scorers).gate()


def test_a_baseline_whose_requests_kept_failing_is_no_measure(compare, ollama):
    usual = ollama.script
    ollama.script = lambda r: Reply(status=500) if re.search("briefly.*t0", str(r)) else usual(r)
    assert "1 run of the baseline" in failed(compare().gate(tokens=None))["baseline"]


def test_a_lower_is_better_row_has_a_ceiling(compare):
    sizes = np.random.default_rng(0).integers(1, 9, 10)
    size = {"size": wb.scorers.lower_is_better(lambda output, case: len(output["answer"]))}
    variants = {"old": wb.Variant(), "new": answering(lambda q: "x" * (5 + sizes[int(q)]))}
    experiment = compare(
        questions(10), answering(lambda q: "x" * 5), variants=variants, scorers=size
    )
    row = experiment.gate().checks.set_index("check").loc["size"]
    assert not row.passed and 5 == row.limit < row.value
    assert experiment.gate(margin=8) and not experiment.gate(margin=1)
    assert "limit on size" in failed(experiment.gate(scores={"size": 6}))
    assert "limit on size" not in failed(experiment.gate(scores={"size": 20}))


def test_what_could_not_be_checked_fails_with_its_reason(compare):
    def alone(scorers):
        return compare(questions(6), wrong_on(0), variants=ALONE, scorers=scorers)

    baseline, renamed = alone(RIGHT), alone({"correct": RIGHT["right"]})
    assert set(failed(renamed.gate(baseline))) == {"right", "correct"}
    assert set(failed(alone({}).gate(baseline))) == {"right"}
    assert "Did you mean 'right'" in failed(baseline.gate(scores={"rigth": 0.5}))["limit on rigth"]
    flipped = alone({"right": wb.scorers.lower_is_better(RIGHT["right"])})
    assert "one side" in failed(flipped.gate(baseline))["right"]
    assert "raised" in failed(baseline.gate(alone({"right": lambda o, c: 1 / 0})))["right"]
    assert "No input" in failed(alone({"right": lambda o, c: None}).gate(baseline))["right"]
    more = alone(RIGHT | {"new": RIGHT["right"]})
    assert not more.gate(baseline) and more.gate(baseline, scores={"new": 1})


def test_an_unused_override_and_an_unfinished_experiment_fail(compare):
    typo = {"a": wb.Variant(), "b": wb.Variant(replace={"write": {"typo": ""}})}
    assert "'typo'" in failed(compare(CASES[:2], variants=typo).gate())["override"]
    assert "finished" in failed(compare(budget=100).gate(success=0))


def test_the_gate_lists_the_notices_of_a_variants_runs(compare):
    def keep(state):
        return {"answer": "yes", "question": threading.Lock()}

    with pytest.warns(wb.WorkbenchWarning, match="cannot be stored") as caught:
        experiment = against(compare, chain(keep, state=Quiz), cases=2)
    (message,) = (str(each.message) for each in caught)
    row = experiment.gate().checks.set_index("check").loc["notice"]
    assert (row.variant, row.passed, row.reason) == ("new", True, message)
    assert message in experiment.warnings


def test_a_lone_variant_says_that_no_score_was_checked_until_it_has_a_limit(compare):
    experiment = compare(questions(10), wrong_on(1), variants=ALONE, scorers=RIGHT)
    assert experiment.gate() and "No score was checked" in repr(experiment.gate())
    assert "No score" not in repr(experiment.gate(scores={"right": 0.9}))
    assert experiment.gate(scores={"right": 0.9}) and not experiment.gate(scores={"right": 0.91})
    with pytest.raises(wb.WorkbenchError, match="must be a number"):
        experiment.gate(scores={"right": "90%"})


def test_a_text_baseline_needs_no_store(compare):
    experiment = compare()
    experiment.export("brief.json")
    experiment.export("long.json", variant="long")
    assert len(Path("long.json").read_text().splitlines()) < 20 + len(CASES)
    with wb.Bench("fresh.db") as fresh:
        again = fresh.compare(writer(), CASES[::-1], variants=ALONE, scorers=SCORERS)
        assert again.gate("brief.json", p95=None)
        assert set(failed(again.gate(Path("long.json"), p95=None))) == {"long"}
        assert set(failed(again.gate("brief.json", tokens=0.9, p95=None))) == {"tokens"}


@pytest.mark.parametrize("text", [None, "", "[1]", json.dumps({"format": 2})])
def test_a_file_that_is_no_baseline_is_refused(compare, text):
    if text is not None:
        Path("baseline.json").write_text(text)
    with pytest.raises(wb.WorkbenchError, match=r"baseline\.json.*experiment\.export"):
        compare(CASES[:1]).gate("baseline.json")


def test_the_ci_job_of_the_manual_works_on_a_fresh_clone(ollama):
    page = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    make, check = re.findall(r"workbench (compare app\.py(?:.*\\\n)*.*)", page)

    def exit_code(command):
        arguments = shlex.split(command.replace("\\\n", " "))
        return app(arguments, standalone_mode=False) or 0

    Path("app.py").write_text("from tests.support.graphs import writer\ngraph = writer()\n")
    Path("checks.py").write_text("def right(output, case):\n    return 'About' in output['report']")
    Path("cases.csv").write_text("topic\n" + "\n".join("abcdef"))
    Path("variants.toml").write_text("[current]\n")
    assert exit_code(make) == 0
    shutil.rmtree(".workbench")
    assert exit_code(check) == 0
    shutil.rmtree(".workbench")
    ollama.script = lambda request: "No idea."
    assert exit_code(check) == 1


def test_a_margin_that_would_pass_any_loss_of_a_rate_is_refused(compare):
    experiment = compare(scorers={"right": lambda output, case: True})
    with pytest.raises(wb.WorkbenchError, match=r"margin=\{'right': 0.05\}"):
        experiment.gate(margin=5)
