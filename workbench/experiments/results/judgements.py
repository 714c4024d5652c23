"""What a person's blind choices show, and how far a judge agrees with that person."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
import scipy

from workbench.experiments.results import statistics

# By an input's key and two outputs' keys in order: 1 for the first, -1 for the second, 0 for a tie.
Choices = Mapping[tuple[str, ...], int]
MOST_FORESEEN = 2_000  # choices


def choice_between(choices: Choices, case: str, ours: str, theirs: str) -> int | None:
    """1 for our output and -1 for theirs. Equal outputs are a tie, and None is no choice yet."""
    if ours == theirs:
        return 0
    if ours < theirs:
        return choices.get((case, ours, theirs))
    reverse = choices.get((case, theirs, ours))
    return reverse and -reverse


@dataclass(frozen=True)
class Preference:
    """The choices between one challenger and the baseline, one for each piece of evidence."""

    variant: str
    wins: int
    losses: int
    ties: int
    equal: int  # cases with equal outputs, which need no choice
    left: list[int]  # the cases that await one

    @property
    def chosen(self) -> int:
        return self.wins + self.losses + self.ties

    @property
    def p(self) -> float:
        return statistics.choices_p(self.wins, self.losses)

    def more_needed(self, tests: int) -> int | None:
        """About how many more choices would name a winner, if they went as those so far."""
        decided, leader = self.wins + self.losses, max(self.wins, self.losses)
        if self.wins == self.losses:
            return None
        share = (leader + 0.5) / (decided + 1)
        for more in count(1):
            ahead = leader + share * more
            if statistics.choices_p(ahead, decided + more - ahead) * tests < statistics.ALPHA:
                break
            if more > MOST_FORESEEN:
                return None
        return round(more * self.chosen / decided)


@dataclass(frozen=True)
class Agreement:
    """Of a judge with a person, on outputs or on pairs of outputs that both have judged."""

    what: str  # "output" or "choice"
    agreed: int
    of: int
    chance: float  # the share on which they would agree if the judge did not read the outputs
    p: float

    @classmethod
    def on_outputs(cls, verdicts: list[tuple[bool, bool]]) -> "Agreement":
        """From the judge's yes or no and the person's. One that always says yes has p = 1."""
        table = [[verdicts.count((a, b)) for b in (True, False)] for a in (True, False)]
        judge, person = (sum(side) / len(verdicts) for side in zip(*verdicts, strict=True))
        p = scipy.stats.fisher_exact(np.array(table), alternative="greater").pvalue
        chance = judge * person + (1 - judge) * (1 - person)
        return cls("output", table[0][0] + table[1][1], len(verdicts), chance, float(p))

    @classmethod
    def on_choices(cls, sides: list[tuple[float, int]]) -> "Agreement":
        """From the judge's lead and the person's choice. A level score agrees with no choice."""
        agreed = sum(lead * choice > 0 for lead, choice in sides)
        told_apart = sum(lead != 0 for lead, _ in sides)
        p = scipy.stats.binom.sf(agreed - 1, told_apart, 0.5)
        return cls("choice", agreed, len(sides), told_apart / 2 / len(sides), float(p))


def beats_chance(agreements: list[Agreement]) -> bool:
    return any(each.p * len(agreements) < statistics.ALPHA for each in agreements)
