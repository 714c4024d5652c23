"""Tests and intervals for paired data. All are two-sided, at 95%.

There is no bootstrap: at ten cases it names a false winner about twice as often as it should.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
Z = float(special.ndtri(1 - ALPHA / 2))
EXACT_UP_TO = 36  # differences that are not zero
DRAWS = 20_000
FEWEST_CASES = 6  # With five, even a clean sweep has p = 1/16.
Interval = tuple[float, float]


def wilson(successes: float, n: int) -> Interval:
    rate = successes / n
    spread = Z * math.sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
    middle, scale = rate + Z**2 / (2 * n), 1 + Z**2 / n
    return max(0.0, (middle - spread) / scale), min(1.0, (middle + spread) / scale)


def newcombe(both: int, only_a: int, only_b: int, neither: int) -> Interval:
    """For the rate of a minus that of b on the same cases (Newcombe 1998, method 10)."""
    n = both + only_a + only_b + neither
    a, b = (both + only_a) / n, (both + only_b) / n
    (a_low, a_high), (b_low, b_high) = wilson(both + only_a, n), wilson(both + only_b, n)
    cross: float = both * neither - only_a * only_b
    cross = max(cross - n / 2, 0) if cross > 0 else cross
    margins = n**2 * math.sqrt(a * (1 - a) * b * (1 - b))
    phi = cross / margins if margins else 0

    def reach(x: float, y: float) -> float:
        return math.sqrt(max(0, x * x - 2 * phi * x * y + y * y))

    return a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low)


def t_interval(values: ArrayLike) -> Interval:
    """For a mean. One value says nothing of the spread, so its interval is unknown."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return math.nan, math.nan
    error = sample.std(ddof=1) / math.sqrt(len(sample))
    reach = special.stdtrit(len(sample) - 1, 1 - ALPHA / 2) * error
    return float(sample.mean() - reach), float(sample.mean() + reach)


def mean_interval(values: ArrayLike, *, rate: bool) -> Interval:
    """For the mean of one arm: Wilson's if the values are passes and fails, or else t."""
    sample = np.asarray(values, dtype=float)
    return wilson(float(sample.sum()), len(sample)) if rate else t_interval(sample)


def sign_flip(differences: ArrayLike) -> float:
    """The chance of a sum this far from 0 if each difference could have had either sign.

    Where all have one size, as for pass and fail, this is the exact McNemar test.
    """
    signed = np.asarray(differences, dtype=float)
    slack = 1e-9 * float(np.abs(signed).max(initial=0))
    signed = signed[np.abs(signed) > slack]
    sizes, observed = np.abs(signed), abs(signed.sum()) - slack
    if observed <= 0:
        return 1.0
    if np.ptp(sizes) <= slack:
        fewer = min((signed > 0).sum(), (signed < 0).sum())
        return min(1.0, 2 * float(special.bdtr(fewer, len(signed), 0.5)))
    if len(sizes) <= EXACT_UP_TO:  # Every sum of one half, against the sorted sums of the other.
        left, right = _sums(sizes[::2]), np.sort(_sums(sizes[1::2]))
        above = (len(right) - np.searchsorted(right, observed - left)).sum()
        return float(2 * above / 2 ** len(sizes))
    random, batch = np.random.default_rng(0), (DRAWS // 20, len(sizes))
    sums = [np.abs((random.integers(0, 2, batch) * 2.0 - 1) @ sizes) for _ in range(20)]
    return float(((np.concatenate(sums) >= observed).sum() + 1) / (DRAWS + 1))


def _sums(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    sums = np.zeros(1)
    for size in sizes:
        sums = np.concatenate([sums - size, sums + size])
    return sums


def holm(p: Sequence[float]) -> list[float]:
    adjusted, floor = [1.0] * len(p), 0.0
    for rank, position in enumerate(sorted(range(len(p)), key=p.__getitem__)):
        adjusted[position] = floor = min(1.0, max(floor, (len(p) - rank) * p[position]))
    return adjusted


def cases_needed(differences: ArrayLike, tests: int = 1) -> int | None:
    """About how many cases would show a difference of the size seen, four times in five."""
    sample = np.asarray(differences, dtype=float)
    if len(sample) < 2 or abs(sample.mean()) < 1e-12:
        return None
    z = special.ndtri(1 - ALPHA / tests / 2) + special.ndtri(0.8)
    needed = (z * sample.std(ddof=1) / sample.mean()) ** 2 + 2
    return max(math.ceil(needed), math.ceil(math.log2(2 * tests / ALPHA)), len(sample) + 1)
