"""Whether the finished cases of an interrupted experiment are what today's code would give.

Each is run again on its stored replies and tool results, as a rehearsal with no server.
"""

from functools import partial

from workbench.experiments import scores, trial
from workbench.experiments.records import Result, TrialKey
from workbench.experiments.results.phrases import count
from workbench.experiments.runner.attempts import Attempts, in_parallel
from workbench.history.history import History
from workbench.models.failures import NotStored
from workbench.models.finishes import is_whole
from workbench.models.policy import Policy
from workbench.run import run_of
from workbench.store.records import judging

IN_FLIGHT = 8


class Changed(Exception):
    """Says how a finished case would now go otherwise."""


class Replay:
    def __init__(self, attempts: Attempts, experiment: str) -> None:
        self.attempts, self.experiment = attempts, experiment
        self.plan, self.gateway = attempts.plan, attempts.registry.gateway
        self.store = self.gateway.store
        self.records = {TrialKey.of(t): t for t in self.store.trials.of(experiment) if t.result}
        self.kept: dict[TrialKey, Result] = {}  # the results that still stand
        self._unchecked = 0
        self._scratch: list[str] = []

    @property
    def notes(self) -> list[str]:
        if not self._unchecked:
            return []
        return [
            f"It went on after an interruption, and {count(self._unchecked, 'finished run')} "
            "called a model whose replies cannot be replayed. If the code changed in between, old "
            "and new results are mixed: compare under a new name=."
        ]

    async def check(self) -> None:
        """Raises `Changed` at the first difference."""
        width = 1 if self.plan.setup else IN_FLIGHT
        await in_parallel(iter(self.records), self._one, lambda: width)

    def clean_up(self) -> None:
        if self._scratch:
            self.store.delete(self._scratch, shrink=False)

    async def _one(self, key: TrialKey) -> None:
        record = self.records[key]
        before = Result.model_validate(record.result)
        turns = [turn.id for turn in History(self.store, record.run).turns()]
        callers = [*turns, *map(judging, turns)]
        calls = [call for run in callers for call in self.store.calls.of(run)]
        has_failed_calls = any(not is_whole(call.finish) for call in calls)
        was_edited = self.store.runs.get(record.run).revision != before.revision
        if has_failed_calls and not was_edited:
            return  # A failure cannot be replayed, so this trial is run again.
        if before.unseen or any(call.key is None for call in calls):
            self._unchecked += 1
        elif difference := await self._difference(key, turns, before):
            raise Changed(f"on case {key.case}, {key.variant!r} {difference}")
        self.kept[key] = before

    async def _difference(self, key: TrialKey, runs: list[str], before: Result) -> str | None:
        attempts, turn, turns = self.attempts, None, list[History]()
        await attempts.set_up(key)
        for run in runs:
            with self.store.transaction():
                policy = Policy(self.gateway.permissions, partial(list, [run]), replay_only=True)
                driver = attempts.create(key, policy, turn)
                self.store.runs.set_owner(driver.history.id, self.experiment)
            self._scratch.append(driver.history.id)
            turns.append(driver.history)
            await attempts.drive(driver, key)
            position = attempts.ending(driver)
            if driver.scope.not_stored:
                return f"makes a call that it did not make before ({driver.scope.not_stored[0]})"
            try:
                turn = await attempts.next_turn(key, driver.history, _as_judged(run))
            except NotStored:
                return "has a user that makes other model calls than it did"
            if (turn is None) != (run == runs[-1]):
                return "has another number of turns"
        now = trial.measured(turns, position)
        if now.requests_key != before.requests_key:
            return "makes other model calls than it did"
        if (now.status, now.output_key) != (before.status, before.output_key):
            return "gives another output"
        if now.status != "finished":
            return None
        return await self._rescored(key, runs[-1], turns[-1], before)

    async def _rescored(self, key: TrialKey, old: str, new: History, before: Result) -> str | None:
        was_edited = self.store.runs.get(old).revision != before.revision
        run = run_of(self.attempts.registry, new if was_edited else old)
        case = self.plan.cases.cases[key.case]
        scope = scores.judging_scope(self.gateway, new.id, _as_judged(old))
        for name, scorer in self.plan.scorers.items():
            score = await scores.score_patiently(scorer, run, case, name, scope)
            is_same = score.value == before.scores.get(name) and not scope.not_stored
            if not is_same or (score.error is None) == (name in before.errors):
                return f"gets another score from {name!r}"
        return None


def _as_judged(run: str) -> Policy:
    return Policy(earlier=partial(list, [judging(run)]), replay_only=True)
