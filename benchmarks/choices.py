"""Blind choices by simulated people, who look after each one and stop at the first winner."""

from functools import cache
from typing import NamedTuple

import numpy as np

from workbench.experiments.results import statistics


class Outcome(NamedTuple):
    named: float  # the share of the people who were ever shown a winner
    wrongly: float  # and the share who were shown the variant that they like less
    choices: float  # the mean number that it took


@cache
def is_settled(wins: int, losses: int) -> bool:
    return statistics.choices_p(wins, losses) < statistics.ALPHA


def simulate(preference: float, most: int = 1_000, people: int = 10_000) -> Outcome:
    chance, ends = np.random.default_rng(0), []
    for _ in range(people):
        wins = np.cumsum(chance.random(most) < preference).tolist()
        tallies = ((won, made - won) for made, won in enumerate(wins, start=1))
        if end := next((tally for tally in tallies if is_settled(*tally)), None):
            ends.append(end)
    wrongly = sum(won < lost for won, lost in ends)
    return Outcome(len(ends) / people, wrongly / people, float(np.mean(list(map(sum, ends)))))


if __name__ == "__main__":
    print(f"No preference: {simulate(0.5).named:.1%} ever see a winner in 1,000 choices.")
    for preference in (0.7, 0.85):
        outcome = simulate(preference)
        print(
            f"{preference:.0%}: {outcome.choices:.0f} choices on average. {outcome.named:.1%} see "
            f"a winner, and {outcome.wrongly:.2%} the wrong one."
        )
