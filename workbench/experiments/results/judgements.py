"""What a person's blind choices show, and how far a judge agrees with that person."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
import scipy

from workbench.experiments.results import statistics
from workbench.experiments.results.measures import Measures

MOST_FORESEEN = 2_000  # choices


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


def preference(measures: Measures, variant: str) -> Preference:
    pieces, rivals = defaultdict(list), measures.rivals(variant)
    for case in rivals:
        pieces[measures.evidence_of[measures.design.input_keys[case]]].append(case)
    signs, equal, left = [], 0, []
    for cases in pieces.values():
        differing = [n for n in cases if len({t.result.output_key for t in rivals[n]}) > 1]
        made = [each for n in differing if (each := measures.choice(*rivals[n])) is not None]
        if made:
            signs.append(np.sign(sum(made)))
        elif differing:
            left.append(differing[0])
        else:
            equal += 1
    return Preference(variant, signs.count(1), signs.count(-1), signs.count(0), equal, left)


def agreements(measures: Measures, judge: str) -> list[Agreement]:
    """With the person's marks, or else ratings other than 3, and with their choices."""
    lower, keys = measures.lower_is_better(judge), measures.design.input_keys
    scores = {trial.key: trial.result.scores.get(judge) for trial in measures.trials}
    verdicts, sides = {}, {}
    for trial in measures.trials:
        right = trial.rating > 3 if trial.rating and trial.rating != 3 else None
        right = right if trial.marked_right is None else trial.marked_right
        if right is not None and isinstance(score := scores[trial.key], bool):
            verdicts[keys[trial.case], trial.result.output_key] = score != lower, right
    for ours, theirs in (
        p for each in measures.variants[1:] for p in measures.rivals(each).values()
    ):
        a, b, choice = (
            scores[ours.key],
            scores[theirs.key],
            measures.choice(ours, theirs),
        )
        if choice and a is not None and b is not None:
            pair = keys[ours.case], ours.result.output_key, theirs.result.output_key
            sides[pair] = b - a if lower else a - b, choice
    found = [Agreement.on_outputs(list(verdicts.values()))] if verdicts else []
    return found + ([Agreement.on_choices(list(sides.values()))] if sides else [])


def beats_chance(agreements: list[Agreement]) -> bool:
    return any(each.p * len(agreements) < statistics.ALPHA for each in agreements)
