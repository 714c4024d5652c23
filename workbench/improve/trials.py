"""Tries candidates on the cases that a search may see, and drops the poor ones early."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.blame.budget import Meter
from workbench.engine.registry import Registry
from workbench.experiments.experiment import run_experiment
from workbench.experiments.plan import Arm, Plan
from workbench.experiments.records import Result
from workbench.experiments.runner.runner import Options
from workbench.experiments.scores import traits_of
from workbench.improve.candidates import MUCH_DEARER, Candidate, Outcome
from workbench.improve.proof import Goal
from workbench.run import run_of
from workbench.variant.record import Variant

ROUND = 10  # cases, after which a candidate may be dropped
MOST_SCORED = 60  # cases. Any more still give examples.
FOLDS = 5  # A candidate that is made from all the cases is scored with one fold left out at a time.


class Trials:
    """Runs hidden experiments under `owner`."""

    def __init__(self, registry: Registry, plan: Plan, owner: str, meter: Meter) -> None:
        self.registry, self.plan, self.owner, self.meter = registry, plan, owner, meter
        self.graph = next(iter(plan.arms.values())).graph
        self.aim, *self.guards = plan.scorers
        self.cases = range(len(plan.cases.cases))
        self.current = self.best = Candidate()
        self.tried = [self.current]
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

    def measure_current(self) -> None:
        """One case comes first, to show what the others will cost."""
        while new := [case for case in self.cases if case not in self.current.outcomes]:
            self._extend(self.current, new[: ROUND if self.current.outcomes else 1])

    def race(self, candidate: Candidate, goal: Goal) -> None:
        """It becomes the best if it gets through its cases, and has then done better."""
        variant = candidate.variant
        candidate = next((each for each in self.tried if each.variant == variant), candidate)
        rival = self.best if goal == "quality" else self.current
        for cases in self._rounds(candidate):
            if new := [case for case in cases if case not in candidate.outcomes]:
                self._extend(candidate, new)
            if candidate not in self.tried:
                self.tried.append(candidate)
            if self._is_hopeless(candidate, rival):
                return
        is_better = self._answers_better if goal == "quality" else self._costs_less
        is_safe = not any(candidate.trails(self.current, guard) for guard in self.guards)
        if is_safe and is_better(candidate):
            self.best = candidate

    def _rounds(self, candidate: Candidate) -> Iterator[list[int]]:
        quoted = candidate.quoted
        cases = [case for case in self.cases if case not in quoted][:MOST_SCORED]
        size = ROUND
        if candidate.is_made_from_all:
            size = min(ROUND, math.ceil(len(self.cases) / FOLDS))
        return (cases[start : start + size] for start in range(0, len(cases), size))

    def _is_hopeless(self, candidate: Candidate, rival: Candidate) -> bool:
        seen = len(candidate.outcomes)
        if seen >= ROUND and candidate.trails(rival, self.aim):
            return True
        is_dear = candidate.price_beside(rival) > MUCH_DEARER
        return is_dear and seen >= 2 * ROUND and candidate.lead(rival, self.aim) <= 0

    def _answers_better(self, candidate: Candidate) -> bool:
        """Of two candidates, one that is much dearer must be clearly ahead."""
        best, aim = self.best, self.aim
        if candidate.lead(self.current, aim) <= 0:
            return False
        price = candidate.price_beside(best)
        if best is self.current:
            return True
        if price > MUCH_DEARER:
            return best.trails(candidate, aim)
        if price < 1 / MUCH_DEARER:
            return not candidate.trails(best, aim)
        standing = candidate.lead(best, aim), len(best.parts) - len(candidate.parts), 1 - price
        return standing > (0, 0, 0)

    def _costs_less(self, candidate: Candidate) -> bool:
        saving = 1 - candidate.price_beside(self.best), len(self.best.parts) - len(candidate.parts)
        return candidate.lead(self.current, self.aim) >= 0 and saving > (0, 0)

    def _extend(self, candidate: Candidate, cases: Sequence[int]) -> None:
        self.check_budget(len(cases), candidate)
        best = f"{self.best.about}, {self.aim} {self.best.score(self.aim):.3g}"
        trying = f"trying {candidate.about}; best so far: {best}"
        self.meter.show("running the graph as it is" if candidate is self.current else trying)
        outcomes = self.run(candidate.variant_for(cases), cases)
        candidate.outcomes |= {each.case: each for each in outcomes}

    def check_budget(self, runs: int, candidate: Candidate) -> None:
        if self.current.outcomes:
            known = [self.current, self.best, *([candidate] if candidate.outcomes else [])]
            dearest = max(each.tokens for each in known)
            expected = self.current.tokens + sum(part.tokens for part in candidate.parts.values())
            final_test = self._reserve * dearest  # The current graph has been paid for.
            self.meter.check(runs * max(dearest, expected) + final_test)

    def run(self, variant: Variant, cases: Sequence[int], repeats: int = 1) -> list[Outcome]:
        arms = {"candidate": Arm(self.graph, variant)}
        plan = replace(self.plan, arms=arms, cases=self.plan.cases.subset(cases), repeats=repeats)
        experiment = run_experiment(self.registry, plan, Options(owner=self.owner, progress=False))
        outcomes = []
        for trial in experiment.evidence.analysis().trials:
            run = experiment.run(*trial.key)
            for turn in run._history.turns():
                self.meter.count(run_of(self.registry, turn))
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
