import json

import numpy as np
import pytest
from scipy import stats

from tests.support.experiments import analysis_of
from workbench.experiments.results import statistics


@pytest.fixture
def examples(public_data):
    return json.loads((public_data / "statistics.json").read_text(encoding="utf-8"))


def check(example, **got):
    for name, value in got.items():
        tolerance = example.get("tolerance", 1e-4)
        tolerance = tolerance.get(name, 1e-4) if isinstance(tolerance, dict) else tolerance
        assert value == pytest.approx(example["expected"][name], abs=tolerance), example


def test_published_examples(examples):
    for each in examples["paired_t"]:
        low, high = statistics.t_interval(np.subtract(each["a"], each["b"]))
        check(each, low=low, high=high)
    for each in examples["mcnemar_exact"]:
        check(each, p=statistics.sign_flip([1] * each["only_a"] + [-1] * each["only_b"]))
    for each in examples["wilson"]:
        low, high = statistics.wilson(each["successes"], each["n"])
        check(each, low=low, high=high)
    for each in examples["newcombe_paired_difference"]:
        low, high = statistics.newcombe(*(each[n] for n in ("both", "only_a", "only_b", "neither")))
        check(each, low=low, high=high)
    for each in examples["holm"]:
        check(each, adjusted=statistics.holm(each["p"]))


def test_the_sign_flip_test_is_exact():
    for sample in np.random.default_rng(0).normal(0.5, size=(5, 11)).round(1):
        exact = stats.permutation_test((sample,), np.sum, permutation_type="samples")
        assert statistics.sign_flip(sample) == pytest.approx(exact.pvalue)


@pytest.mark.parametrize("cases", [10, 20])
@pytest.mark.parametrize("kind", ["pass/fail", "skewed"])
def test_equal_variants_get_a_winner_at_most_one_time_in_twenty(kind, cases):
    rng, shape = np.random.default_rng(0), (4000, 3, cases)
    trials = (rng.random(shape) < 0.7) * 1.0 if kind == "pass/fail" else rng.lognormal(size=shape)
    adjusted = [statistics.holm([statistics.sign_flip(c - a) for c in rest]) for a, *rest in trials]
    rate = np.mean([min(p) < statistics.ALPHA for p in adjusted])
    print(f"{kind}, {cases} cases: {rate:.1%}")
    assert 0 < rate <= 0.05


def test_beyond_the_exact_range_the_draws_agree_with_it(monkeypatch):
    sample = np.random.default_rng(0).normal(0.3, size=30)
    exact = statistics.sign_flip(sample)
    monkeypatch.setattr(statistics, "EXACT_UP_TO", 5)
    assert statistics.sign_flip(sample) == pytest.approx(exact, abs=0.01)


def test_repeated_cases_do_not_make_false_winners():
    """Copies of an input share their score, as they share a cached reply."""
    rng, winners = np.random.default_rng(0), []
    for _ in range(100):
        inputs = np.repeat(np.arange(20), rng.integers(1, 8, 20))
        scores = {name: dict(enumerate((rng.random(20) < 0.5)[inputs].tolist())) for name in "ab"}
        winners.append(analysis_of(scores, list(map(str, inputs))).tests[0].winner is not None)
    print(f"repeated cases: {np.mean(winners):.1%}")
    assert np.mean(winners) <= 0.05
