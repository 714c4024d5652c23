"""A person's blind choices and marks, and what they say of a judge."""

import pytest

import workbench as wb
from benchmarks import choices
from tests.support.experiments import answering, questions

LOUD = answering(lambda question: "same" if int(question) < 2 else f"YES {question}")
SOFT = answering(lambda question: "same" if int(question) < 2 else f"yes {question}")


def compared(bench, count=14, graph=LOUD, **options):
    return bench.compare(SOFT, questions(count), variants={"soft": SOFT, "loud": graph}, **options)


def test_the_verdict_follows_the_choices_and_says_how_many_more_are_needed(bench):
    experiment = compared(bench)
    for case, variant in ((0, "soft"), (2, "soft"), (3, None), (4, "loud"), (2, "loud")):
        experiment.prefer(case, variant)
    assert "No clear winner in blind choice ('loud' 2, 'soft' 0, 3 ties). About" in (
        experiment.verdict
    )
    assert "There is no scorer" not in experiment.verdict
    for case in range(5, 11):
        experiment.prefer(case, "loud")
    verdict = "'loud' is preferred in blind choice ('loud' 8, 'soft' 0, 3 ties; p = 0.035)"
    assert verdict in experiment.verdict
    row = experiment.comparisons.set_index("metric").loc["preference"]
    assert (row.winner, row.difference, row.low > 0) == ("loud", 1, True)
    swapped = bench.compare(LOUD, questions(14), variants={"a": LOUD, "b": SOFT})
    assert "'a' is preferred in blind choice ('b' 0, 'a' 8, 3 ties" in swapped.verdict


def test_a_repeated_case_is_one_choice(bench):
    experiment = bench.compare(SOFT, questions(3)[2:] * 9, variants={"soft": SOFT, "loud": LOUD})
    experiment.prefer(0, "loud")
    assert "('loud' 1, 'soft' 0)" in experiment.verdict
    assert "which takes more cases" in experiment.verdict


@pytest.mark.parametrize(("case", "variant"), [(99, "loud"), (99, None), (2, "lod")])
def test_a_choice_that_names_nothing_is_refused(bench, case, variant):
    with pytest.raises(wb.WorkbenchError, match=r"no run for case 99|Did you mean 'loud'"):
        compared(bench, 3).prefer(case, variant)


def test_with_no_true_preference_at_most_one_experiment_in_twenty_ever_names_a_winner():
    assert choices.simulate(0.5, most=300, people=2_000).named <= 0.05
    assert choices.simulate(0.85, most=300, people=200).named == 1


def test_marks_score_the_next_experiment_and_break_no_case(bench):
    first = compared(bench)
    for case in range(2, 12):
        first.mark("soft", case, False)
        first.mark("loud", case, True)
    first.mark("loud", 11, None)
    partly = answering(lambda question: "new" if question == "2" else f"YES {question}")
    second = compared(bench, graph=partly, scorers={"fine": lambda output, case: True})
    marks = second.results.query("variant == 'loud'").marked_right
    assert marks.dropna().tolist() == [True] * 8
    assert "'loud' wins on your marks over 8 cases" in second.verdict
    assert second.changes.empty


def judge_that(says):
    def judge(output, case):
        return says(output["answer"])

    judge.judge = True
    return {"good": judge}


def winner(experiment):
    return experiment.comparisons.set_index("metric").winner.dropna().get("good")


def test_a_judge_is_unchecked_until_a_person_has_judged_the_same_outputs(bench):
    experiment = compared(bench, scorers=judge_that(str.isupper))
    assert "The judge of good is unchecked" in experiment.verdict
    assert winner(experiment) == "loud"
    experiment.mark("loud", 2, True)
    assert "is not shown to beat chance" in experiment.verdict
    assert winner(experiment) is None
    for case in range(2, 7):
        experiment.mark("loud", case, True)
        experiment.rate("soft", case, 1)
    agreement = "10 of 10 outputs (100%; 95% interval 72% to 100%; 50% by chance). It beats chance."
    assert agreement in experiment.verdict
    assert winner(experiment) == "loud"


def test_a_judge_that_always_says_yes_earns_nothing_by_agreeing(bench):
    experiment = compared(bench, scorers=judge_that(lambda answer: True))
    for case in range(2, 14):
        experiment.mark("loud", case, True)
        experiment.prefer(case, "loud")
    assert "12 of 12 outputs" in experiment.verdict
    assert "is not shown to beat chance" in experiment.verdict


@pytest.mark.parametrize(("chosen", "named"), [("loud", "loud"), ("soft", None)])
def test_a_judge_is_checked_against_blind_choices(bench, chosen, named):
    experiment = compared(bench, scorers=judge_that(str.isupper))
    for case in range(2, 10):
        experiment.prefer(case, chosen)
    assert f"agrees with you on {8 if named else 0} of 8 choices" in experiment.verdict
    assert winner(experiment) == named
