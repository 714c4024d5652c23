"""Tests and intervals for paired data. They are two-sided and at 95%, unless they say otherwise.

There is no bootstrap: at ten cases it names a false winner about twice as often as it should.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy  # It loads `scipy.stats`, which is slow to import, on first use.
from numpy.typing import ArrayLike, NDArray

ALPHA = 0.05
LEVEL = 1 - ALPHA
EXACT_UP_TO = 36  # differences that are not zero
DRAWS = 20_000
FEWEST_CASES = 6  # With five, even a clean sweep has p = 1/16.
STAKES = np.linspace(-0.95, 0.95, 20)  # the shares of its wealth that `sequential_p` bets
TIGHTEST_AT = 50  # cases, at which `anytime_level` widens an interval least
Interval = tuple[float, float]
Floats = NDArray[np.float64]


def wilson(successes: float, n: int, level: float = LEVEL) -> Interval:
    """For a rate. Averaged repeats give parts of a success, which are rounded outwards."""
    if not n:
        return math.nan, math.nan
    successes = round(successes, 9)
    fewer, more = (
        scipy.stats.binomtest(count, n).proportion_ci(level, method="wilson")
        for count in (math.floor(successes), math.ceil(successes))
    )
    return float(fewer.low), float(more.high)


def newcombe(both: int, only_a: int, only_b: int, neither: int, level: float = LEVEL) -> Interval:
    """For the rate of a minus that of b on the same cases (Newcombe 1998, method 10)."""
    n = both + only_a + only_b + neither
    a, b = (both + only_a) / n, (both + only_b) / n
    a_low, a_high = wilson(both + only_a, n, level)
    b_low, b_high = wilson(both + only_b, n, level)
    cross: float = both * neither - only_a * only_b
    if cross > 0:
        cross = max(cross - n / 2, 0)
    margins = n**2 * math.sqrt(a * (1 - a) * b * (1 - b))
    phi = cross / margins if margins else 0

    def reach(x: float, y: float) -> float:
        return math.sqrt(max(0, x * x - 2 * phi * x * y + y * y))

    return a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low)


def t_interval(values: ArrayLike, level: float = LEVEL) -> Interval:
    """For a mean. One value says nothing of the spread, so its interval is unknown."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return math.nan, math.nan
    mean, error = float(sample.mean()), scipy.stats.sem(sample)
    if not error:
        return mean, mean
    low, high = scipy.stats.t.interval(level, len(sample) - 1, mean, error)
    return float(low), float(high)


def mean_interval(values: ArrayLike, *, rate: bool, level: float = LEVEL) -> Interval:
    """For the mean of one arm: Wilson's if the values are passes and fails, or else t."""
    sample = np.asarray(values, dtype=float)
    return wilson(float(sample.sum()), len(sample), level) if rate else t_interval(sample, level)


def sign_flip(differences: ArrayLike) -> float:
    """The chance of a sum this far from 0 if each difference could have had either sign.

    Where all have one size, as for pass and fail, this is the exact McNemar test.
    """
    signed = np.asarray(differences, dtype=float)
    slack = 1e-9 * float(np.abs(signed).max(initial=0))
    sizes = np.abs(signed[np.abs(signed) > slack])
    if not len(sizes):
        return 1.0
    return min(1.0, 2 * _upper_tail(sizes, abs(float(signed.sum())) - slack, slack))


def _upper_tail(sizes: Floats, total: float, slack: float) -> float:
    """The chance that `sizes`, with signs at random, add up to at least `total`."""
    count = len(sizes)
    if np.ptp(sizes) <= slack:
        positive = math.ceil((total / sizes[0] + count) / 2)
        return float(scipy.stats.binom.sf(positive - 1, count, 0.5))
    if count <= EXACT_UP_TO:
        # scipy would list all 2^n sums. Every sum of one half is set against those of the other.
        left, right = _sums(sizes[::2]), np.sort(_sums(sizes[1::2]))
        return float((len(right) - np.searchsorted(right, total - left)).sum() / 2**count)
    random = np.random.default_rng(0)
    signs = scipy.stats.monte_carlo_test(
        sizes,
        lambda size: random.choice([-1.0, 1.0], size) * sizes,
        np.sum,
        n_resamples=DRAWS,
        batch=DRAWS // 20,
    )
    return float(((signs.null_distribution >= total).sum() + 1) / (DRAWS + 1))


def _sums(sizes: Floats) -> Floats:
    sums = np.zeros(1)
    for size in sizes:
        sums = np.concatenate([sums - size, sums + size])
    return sums


def sequential_p(differences: ArrayLike) -> float:
    """Like `sign_flip`, for differences in the order they came, however often one has looked.

    Gamblers bet fixed shares of their wealth on each sign. If the signs are a coin's, the chance
    that their mean wealth ever grows k times is at most 1/k (Ville's inequality).
    """
    signed = np.asarray(differences, dtype=float)
    signed = signed[signed != 0]
    scaled = signed / np.maximum.accumulate(np.abs(signed))
    wealth = np.cumsum(np.log1p(np.outer(scaled, STAKES)), axis=0)
    mean_wealth = np.logaddexp.reduce(wealth, axis=1) - math.log(len(STAKES))
    return math.exp(-mean_wealth.max(initial=0))


def choices_p(wins: float, losses: float) -> float:
    """The same gamblers' test from their wealth now, which the order of the signs cannot change."""
    return math.exp(min(0, -_log_wealth(wins, losses)))


def choices_interval(wins: int, losses: int) -> Interval:
    """The leads, from -1 to 1, that the same test would not refute. It holds whenever one looks."""
    leads = np.linspace(-1, 1, 2001)
    fit = scipy.special.xlog1py(wins, leads) + scipy.special.xlog1py(losses, -leads)
    kept = leads[_log_wealth(wins, losses) - fit < -math.log(ALPHA)]
    return float(kept.min()), float(kept.max())


def _log_wealth(wins: float, losses: float) -> float:
    wealth = wins * np.log1p(STAKES) + losses * np.log1p(-STAKES)
    return float(np.logaddexp.reduce(wealth)) - math.log(len(STAKES))


def anytime_level(n: int) -> float:
    """The level at which an ordinary interval on `n` cases is a 95% one at any time of stopping.

    This is the boundary of Robbins's normal mixture.
    """
    weight = 8 * max(n, 1) / TIGHTEST_AT
    z = math.sqrt((1 + 1 / weight) * math.log((weight + 1) / ALPHA**2))
    return float(1 - 2 * scipy.stats.norm.sf(z))


def holm(p: Sequence[float]) -> list[float]:
    """Holm's adjustment, which scipy does not have."""
    adjusted, floor = [1.0] * len(p), 0.0
    for rank, position in enumerate(sorted(range(len(p)), key=p.__getitem__)):
        floor = min(1.0, max(floor, (len(p) - rank) * p[position]))
        adjusted[position] = floor
    return adjusted


def cases_needed(differences: ArrayLike, tests: int = 1) -> int | None:
    """About how many cases would show a difference of the size seen, four times in five."""
    sample = np.asarray(differences, dtype=float)
    if len(sample) < 2 or abs(sample.mean()) < 1e-12:
        return None
    z = scipy.stats.norm.isf(ALPHA / tests / 2) + scipy.stats.norm.ppf(0.8)
    needed = (z * sample.std(ddof=1) / sample.mean()) ** 2 + 2
    clean_sweep = math.log2(2 * tests / ALPHA)
    return max(math.ceil(needed), math.ceil(clean_sweep), len(sample) + 1)
