"""The rule by which `compare(stop_early=True)` ends.

Half of the 5% risk of a false winner goes to a test that may be looked at any number of times.
The other half goes to the usual test, which is stronger, and counts only if every case was run.
"""

import random

from numpy.typing import ArrayLike

from workbench.experiments.results import statistics

FEWEST_BETWEEN_LOOKS = 8  # inputs. Calls can be put in a good order only among those under way.


def shuffled(input_keys: list[str]) -> list[str]:
    """Each input once, in a seeded random order, so that a sorted file cannot mislead."""
    order = list(dict.fromkeys(input_keys))
    random.Random(0).shuffle(order)
    return order


def batches(input_keys: list[str], size: int) -> list[list[int]]:
    """The cases to run between one look and the next. Equal inputs stay together."""
    size = max(size, FEWEST_BETWEEN_LOOKS)
    batch_of = {key: position // size for position, key in enumerate(shuffled(input_keys))}
    cases: list[list[int]] = [[] for _ in set(batch_of.values())]
    for case, key in enumerate(input_keys):
        cases[batch_of[key]].append(case)
    return cases


def p_value(differences: ArrayLike, *, all_cases: bool) -> float:
    p = statistics.sequential_p(differences)
    if all_cases:
        p = min(p, statistics.sign_flip(differences))
    return min(1.0, 2 * p)


def is_settled(differences: ArrayLike, tests: int) -> bool:
    """Whether there is a winner even after the harshest adjustment for that many tests."""
    return p_value(differences, all_cases=False) * tests < statistics.ALPHA
