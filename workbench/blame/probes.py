"""Ways to narrow a cause down with few trials. They know nothing of runs."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
# How often asking again may pass while the bad step is still ahead. Each is as likely at first.
RESCUE_RATES = np.array([0.2, 0.4, 0.6, 0.8, 0.95])
LUCK = 0.02  # how often it passes although the bad step is behind


def shortest_prefix(items: Sequence[T], passes: Callable[[Sequence[T]], bool]) -> Sequence[T]:
    """By bisection, given that all of `items` pass and that none of them do not."""
    return items[: bisect_left(range(len(items)), True, lo=1, key=lambda n: passes(items[:n]))]


def needed(items: Sequence[T], passes: Callable[[Sequence[T]], bool], most: int) -> list[T]:
    """A few of `items` that pass together, and the earliest that do. All of them must pass.

    If `most` of them do not suffice, all that were not ruled out are returned.
    """
    found: list[T] = []
    while len(found) < most:
        *items, last = shortest_prefix(items, lambda prefix: passes([*prefix, *found]))
        found.insert(0, last)
        if not items or passes(found):
            return found
    return [*items, *found]


class Collapse:
    """Where the chance of passing collapses, from trials that pass or fail at random.

    A trial at `start` asks again from that step on. It can pass if the bad step is that one or a
    later one, and otherwise only by luck. Bayes' rule keeps the chance of each step being the bad
    one, and of there being none.
    """

    def __init__(self, costs: Sequence[float]) -> None:
        """`costs` has what a trial costs, for each step that it can start at."""
        self._costs = np.maximum(np.asarray(costs, dtype=float), 1)
        count = len(costs)
        # Row 0 is "no step is bad", and row n is "step n - 1 is". There is a column for each rate.
        self._belief = np.full((count + 1, len(RESCUE_RATES)), 1 / (count + 1) / len(RESCUE_RATES))

    def likeliest(self) -> tuple[int | None, float]:
        """The bad step's position, and its chance."""
        chances = self._belief.sum(axis=1)
        row = int(chances.argmax())
        return (row - 1 if row else None), float(chances[row])

    def next_start(self) -> int:
        """The trial that is expected to tell most for its tokens."""
        gains = np.array([self._information(start) for start in range(len(self._costs))])
        return int((gains / self._costs).argmax())

    def observe(self, start: int, passed: bool) -> None:
        chance = self._chance_of_passing(start)
        self._belief *= chance if passed else 1 - chance
        self._belief /= self._belief.sum()

    def _chance_of_passing(self, start: int) -> NDArray[np.float64]:
        is_ahead = np.arange(len(self._belief)) > start
        return np.where(is_ahead[:, None], RESCUE_RATES, LUCK)

    def _information(self, start: int) -> float:
        passing = (self._belief * self._chance_of_passing(start)).sum(axis=1)
        before = self._belief.sum(axis=1)
        after = sum(each.sum() * _entropy(each) for each in (passing, before - passing))
        return float(_entropy(before) - after)


def _entropy(weights: NDArray[np.float64]) -> float:
    chances = weights[weights > 0] / weights.sum()
    return float(-(chances * np.log2(chances)).sum())
