import numpy as np
import pytest

import workbench as wb
from tests.support.experiments import answering, figures, questions
from tests.support.graphs import chain, model
from workbench.experiments.results import early_stop, statistics

RIGHT = {"right": lambda output, case: output["answer"] == "yes"}


def test_it_ends_once_the_verdict_is_settled_and_says_so(compare, bench):
    variants = {"old": wb.Variant(), "new": answering(lambda question: "yes")}
    graph = answering(lambda question: "no")
    experiment = compare(questions(60), graph, variants=variants, scorers=RIGHT, stop_early=True)
    assert "'new' wins on right over 16 cases" in experiment.verdict
    assert "44 of 60 cases were not needed. The intervals are widened" in experiment.verdict
    assert experiment.comparisons.low[0] < statistics.newcombe(0, 16, 0, 0)[0]
    assert sorted(set(experiment.results.case)) != list(range(16))
    assert (experiment.warnings, bench.experiments.status[0]) == ([], "finished")
    assert experiment.gate()


def test_with_no_difference_every_case_is_run(compare):
    variants = {"old": wb.Variant(), "new": answering(lambda q: "yes" if int(q) % 2 else "no")}
    graph = answering(lambda q: "no" if int(q) % 2 else "yes")
    experiment = compare(questions(18), graph, variants=variants, scorers=RIGHT, stop_early=True)
    assert len(experiment.results) == 36 and "not needed" not in experiment.verdict


def test_it_stops_at_the_same_case_after_an_interruption(compare):
    graph = chain(("write", lambda s: {"report": model().invoke(f"briefly {s['topic']}").text}))
    options = {"cases": [{"topic": f"t{n}"} for n in range(30)], "stop_early": True}
    partial = compare(graph=graph, budget=95, **options)
    assert "Only" in partial.warnings[0]
    resumed = compare(graph=graph, **options)
    assert resumed.id == partial.id
    assert figures(resumed) == figures(compare(graph=graph, **options))


def test_it_needs_a_scorer_and_a_challenger(compare):
    for options in ({"scorers": {}}, {"variants": {"a": wb.Variant()}}):
        with pytest.raises(wb.WorkbenchError, match="stop_early needs"):
            compare(stop_early=True, **options)


def stopped(differences):
    """The number of cases run and whether there is a winner, by the runner's rule."""
    step = early_stop.FEWEST_BETWEEN_LOOKS
    if early_stop.is_settled(differences, 1):  # What is settled at one look stays settled.
        looks = range(step, len(differences) + step, step)
        first = next(n for n in looks if early_stop.is_settled(differences[:n], 1))
        return min(first, len(differences)), True
    return len(differences), early_stop.p_value(differences, all_cases=True) < statistics.ALPHA


@pytest.mark.parametrize(("kind", "cases"), [("pass/fail", 200), ("skewed", 20)])
def test_equal_variants_get_a_winner_at_most_one_time_in_twenty(kind, cases):
    rng, shape = np.random.default_rng(0), (2000, 2, cases)
    scores = (rng.random(shape) < 0.7) * 1.0 if kind == "pass/fail" else rng.lognormal(size=shape)
    rate = np.mean([stopped(b - a)[1] for a, b in scores])
    print(f"stopping early, {kind}, {cases} cases: {rate:.1%} false winners")
    assert 0 < rate <= 0.05


def test_90_against_60_percent_needs_at_most_half_of_200_cases():
    rng, used, covered = np.random.default_rng(0), [], []
    for _ in range(300):
        new, old = rng.random(200) < 0.9, rng.random(200) < 0.6
        n, has_winner = stopped(new * 1.0 - old)
        assert has_winner
        cells = [int(((new[:n] == a) & (old[:n] == b)).sum()) for a in (1, 0) for b in (1, 0)]
        low, high = statistics.newcombe(*cells, statistics.anytime_level(n))
        used.append(n)
        covered.append(low <= 0.3 <= high)
    print(f"{np.mean(used):.0f} of 200 cases; the interval holds in {np.mean(covered):.1%}")
    assert np.mean(used) <= 100 and np.mean(covered) >= 0.95
