"""Tries candidates on the cases that a search may see, and drops the poor ones early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean

from workbench.blame.budget import Meter
from workbench.engine.registry import Registry
from workbench.experiments.experiment import run_experiment
from workbench.experiments.plan import Arm, Plan
from workbench.experiments.records import Result, known_tokens
from workbench.experiments.runner.runner import Options
from workbench.experiments.scores import traits_of
from workbench.models.failures import OverrideRefused
from workbench.run import Run
from workbench.store.records import CallRecord
from workbench.variant.record import Variant

FIRST_ROUND = 10  # cases. Each later round doubles what has been seen.


@dataclass(frozen=True)
class Outcome:
    """One variant on one case."""

    case: int
    run: Run
    result: Result
    merit: dict[str, float | None]  # by scorer. Higher is better, and None does not apply.

    @property
    def tokens(self) -> int:
        return known_tokens(self.result.usage)

    def calls(self, node: str | None = None) -> list[CallRecord]:
        calls = self.run._history.calls()
        return [call for call in calls if node in (None, call.node)]


@dataclass(eq=False)
class Candidate:
    about: str  # in words
    variant: Variant
    weight: float = 1  # what one of its tokens costs, beside one of the current model's
    expected_tokens: float = 0  # per run, before it has been tried
    outcomes: dict[int, Outcome] = field(default_factory=dict)

    @property
    def tokens(self) -> float:
        """Per run."""
        return fmean(each.tokens for each in self.outcomes.values()) if self.outcomes else math.nan

    def score(self, scorer: str) -> float:
        """The mean. A run with no score counts as a no, or else is left out."""
        scores = [each.result.scores.get(scorer, False) for each in self.outcomes.values()]
        if any(type(score) is float for score in scores):
            scores = [score for score in scores if type(score) is float]
        known = [score for score in scores if score is not None]
        return fmean(known) if known else math.nan

    def against(self, other: "Candidate", scorer: str) -> tuple[int, int]:
        """On how many cases it wins, and on how many it loses."""
        wins = losses = 0
        for case in self.outcomes.keys() & other.outcomes.keys():
            ours, theirs = self.outcomes[case].merit[scorer], other.outcomes[case].merit[scorer]
            if ours is not None and theirs is not None:
                wins += ours > theirs
                losses += ours < theirs
        return wins, losses

    def trails(self, other: "Candidate", scorer: str) -> bool:
        """Whether it is behind by more than one standard error of a coin toss."""
        wins, losses = self.against(other, scorer)
        return losses - wins > math.sqrt(wins + losses)


class Trials:
    """Runs hidden experiments under `owner`."""

    def __init__(self, registry: Registry, plan: Plan, owner: str, meter: Meter) -> None:
        self.registry, self.plan, self.owner, self.meter = registry, plan, owner, meter
        self.graph = next(iter(plan.arms.values())).graph
        self.aim, *self.guards = plan.scorers
        self.cases = range(len(plan.cases.cases))
        self.current = self.best = Candidate("no change", Variant())
        self.tried = [self.current]
        self.refused: list[str] = []  # why candidates could not be tried
        self._reserve = 0  # the cases that the final test needs the budget for

    def keep_only(self, cases: Sequence[int]) -> None:
        """The others are set aside: from now on, neither the plan nor an outcome has them."""
        known = self.current.outcomes
        self.current.outcomes = {
            place: replace(known[case], case=place)
            for place, case in enumerate(cases)
            if case in known
        }
        self._reserve = len(self.cases) - len(cases)
        self.plan = replace(self.plan, cases=self.plan.cases.subset(cases))
        self.cases = range(len(cases))

    def delete_runs(self) -> None:
        """Their replies stay in the cache, which is how an interrupted search goes on."""
        store = self.registry.store
        experiments = [each.id for each in store.experiments.owned_by(self.owner)]
        runs = [each.id for each in store.runs.owned_by(self.owner)]
        store.delete([*experiments, *runs], shrink=False)

    def hand_over_runs(self, owner: str) -> None:
        """They stay hidden, and are there for `Bench.record` until that owner is deleted."""
        store = self.registry.store
        with store.transaction():
            for table in (store.experiments, store.runs):
                for each in table.owned_by(self.owner):
                    table.set_owner(each.id, owner)

    def calls(self, node: str) -> list[CallRecord]:
        """What that node sends as the graph is now."""
        return [call for each in self.current.outcomes.values() for call in each.calls(node)]

    def measure_current(self) -> None:
        for cases in self._rounds(first=1):
            if new := [case for case in cases if case not in self.current.outcomes]:
                self._extend(self.current, new)

    def race(self, candidate: Candidate, rival: Candidate) -> bool:
        """Whether it got through every case without falling clearly behind."""
        if any(candidate.variant == each.variant for each in self.tried):
            return False
        for cases in self._rounds(FIRST_ROUND):
            try:
                self._extend(candidate, cases)
            except OverrideRefused as refusal:
                self.refused.append(f"It could not try {candidate.about}. {refusal}")
                return False
            if candidate not in self.tried:
                self.tried.append(candidate)
            if candidate.trails(rival, self.aim):
                return False
        return not any(candidate.trails(self.current, guard) for guard in self.guards)

    def _rounds(self, first: int) -> list[range]:
        ends = [0, first]
        while ends[-1] < len(self.cases):
            ends.append(max(2 * ends[-1], FIRST_ROUND))
        return [self.cases[start:end] for start, end in pairwise(ends)]

    def _extend(self, candidate: Candidate, cases: Sequence[int]) -> None:
        self.check_budget(len(cases), candidate)
        best = f"{self.best.about}, {self.aim} {self.best.score(self.aim):.3g}"
        self.meter.show(f"trying {candidate.about}; best so far: {best}")
        candidate.outcomes |= {each.case: each for each in self.run(candidate.variant, cases)}

    def check_budget(self, runs: int, candidate: Candidate) -> None:
        if self.current.outcomes:
            known = [self.current, self.best, *([candidate] if candidate.outcomes else [])]
            dearest = max(each.tokens for each in known)
            final_test = self._reserve * dearest  # The current graph has been paid for.
            self.meter.check(runs * max(dearest, candidate.expected_tokens) + final_test)

    def run(self, variant: Variant, cases: Sequence[int], repeats: int = 1) -> list[Outcome]:
        arms = {"candidate": Arm(self.graph, variant)}
        plan = replace(self.plan, arms=arms, cases=self.plan.cases.subset(cases), repeats=repeats)
        experiment = run_experiment(self.registry, plan, Options(owner=self.owner, progress=False))
        outcomes = []
        for trial in experiment.evidence.analysis().trials:
            run = experiment.run(*trial.key)
            self.meter.count(run)
            merit = {name: self._merit(trial.result, name) for name in plan.scorers}
            outcomes.append(Outcome(cases[trial.case], run, trial.result, merit))
        return outcomes

    def _merit(self, result: Result, scorer: str) -> float | None:
        if scorer not in result.scores or result.outcome == "failed":
            return -math.inf
        if (score := result.scores[scorer]) is None:
            return None
        return -score if traits_of(self.plan.scorers[scorer]).lower_is_better else float(score)

    def is_good(self, outcome: Outcome) -> bool:
        """A yes. If scores are numbers, one that is above the middle of the current range."""
        merit = outcome.merit[self.aim]
        if merit is None or math.isinf(merit):
            return False
        if isinstance(score := outcome.result.scores[self.aim], bool):
            return score != traits_of(self.plan.scorers[self.aim]).lower_is_better
        merits = [each.merit[self.aim] for each in self.current.outcomes.values()]
        scored = [each for each in merits if each is not None and math.isfinite(each)]
        return not scored or merit > (min(scored) + max(scored)) / 2

    def losses(self, candidate: Candidate) -> list[Outcome]:
        applying = (
            each for each in candidate.outcomes.values() if each.merit[self.aim] is not None
        )
        return [each for each in applying if not self.is_good(each)]
