"""What the one test on the cases that were set aside shows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from workbench.experiments.results import gate, statistics
from workbench.experiments.results.analysis import Analysis, Comparison

Goal = Literal["quality", "tokens"]
CURRENT, IMPROVED = "current", "improved"
USUAL_MARGIN, WIDEST_MARGIN = 0.1, 0.25


def margin_for(cases: int) -> float:
    """How much worse counts as no worse. On few cases even a tie cannot show the usual margin."""
    tie_low, _ = statistics.newcombe(cases, 0, 0, 0)
    return max(USUAL_MARGIN, math.ceil(-tie_low * 100) / 100)


@dataclass(frozen=True)
class Proof:
    analysis: Analysis
    goal: Goal
    weight: float  # what a token of the candidate's model costs, beside one of the current's

    def test(self, metric: str) -> Comparison:
        return next(each for each in self.analysis.tests if each.metric == metric)

    @property
    def aim(self) -> Comparison:
        return self.test(next(iter(self.analysis.design.scorers)))

    @property
    def margin(self) -> float:
        """In the aim's own units: points of a rate, or else a share of the current mean."""
        _, current = self.analysis.pairs(self.aim.metric, IMPROVED)
        scale = 1 if self.analysis.is_rate(self.aim.metric) else abs(current.mean())
        return margin_for(max(1, self.aim.cases)) * scale

    def faults(self) -> Iterator[str]:
        """Why it is not proven. There is nothing if it is."""
        if self.analysis.unfinished:
            yield "the budget ran out before the test ended"
        else:
            yield from self.doubts()
            yield from self._failed_checks()

    def doubts(self) -> Iterator[str]:
        """The faults that more cases might mend."""
        aim = self.aim
        if self.goal == "quality" and aim.winner != IMPROVED:
            yield f"it does not clearly win on {aim.metric}"
        if self.goal == "tokens":
            worst = aim.high if self.analysis.lower_is_better(aim.metric) else -aim.low
            if not worst <= self.margin:
                yield f"it is not shown to be within the margin on {aim.metric}"
            if not self._is_cheaper():
                yield "it is not clearly cheaper"

    def _failed_checks(self) -> Iterator[str]:
        """Of the gate, with no limit on cost: examples take tokens, and the verdict says so."""
        checks = gate.gate(self.analysis, None, gate.Limits()).checks
        for row in checks[~checks.passed].to_dict("records"):
            if row["check"] in self.analysis.design.scorers and not math.isnan(row["value"]):
                yield f"it is worse on {row['check']}"
            else:
                yield f"it fails the gate's check on {row['check']} ({row['reason'].rstrip('.')})"

    def _is_cheaper(self) -> bool:
        ours, theirs = self.analysis.pairs("tokens", IMPROVED)
        savings = theirs - ours * self.weight
        return bool(savings.mean() > 0) and statistics.sign_flip(savings) < statistics.ALPHA

    def cases_needed(self) -> int | None:
        """About how many cases, both halves together, would settle it."""
        ours, theirs = self.analysis.pairs(self.aim.metric, IMPROVED)
        gains = (ours - theirs) * (-1 if self.analysis.lower_is_better(self.aim.metric) else 1)
        gains += self.margin if self.goal == "tokens" else 0
        needed = statistics.cases_needed(gains) if gains.mean() > 0 else None
        return needed and int(float(f"{2 * needed:.2g}"))
