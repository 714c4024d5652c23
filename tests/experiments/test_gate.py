import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.experiments import CASES, SCORERS, answering, questions
from tests.support.graphs import writer
from tests.support.needs import ROOT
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
    assert gate(lambda n: 5 - (n == 0), level)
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


@pytest.mark.parametrize(("lost", "passes"), [(0, True), (1, True), (4, True), (5, False)])
def test_a_row_passes_exactly_when_its_value_is_within_its_limit(compare, lost, passes):
    variants = {"old": wb.Variant(), "new": wrong_on(lost)}
    gate = compare(questions(12), wrong_on(0), variants=variants, scorers=RIGHT).gate()
    row = gate.checks.set_index("check").loc["right"]
    assert (row.passed, row.value >= row.limit) == (passes, passes)
    assert "the baseline's 100% on 12 cases" in row.reason
    assert row.reason in repr(gate)


def test_a_lower_is_better_row_has_a_ceiling(compare):
    sizes = np.random.default_rng(0).integers(1, 9, 10)
    size = {"size": wb.scorers.lower_is_better(lambda output, case: len(output["answer"]))}
    variants = {"old": wb.Variant(), "new": answering(lambda q: "x" * (5 + sizes[int(q)]))}
    experiment = compare(
        questions(10), answering(lambda q: "x" * 5), variants=variants, scorers=size
    )
    row = experiment.gate().checks.set_index("check").loc["size"]
    assert not row.passed and 5 < row.limit < row.value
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
