"""The forks that blame tries, and what each one scored."""

import inspect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.types import Command

from workbench.blame.budget import Meter, Spent
from workbench.blame.conversation import FIRST_STEP, Execution, Moment, executions_of, turns_of
from workbench.cases.case import Case
from workbench.common import loop
from workbench.errors import ModelUnavailableError, RunBusyError, StoreError, WorkbenchError
from workbench.experiments.plan import Answers
from workbench.experiments.records import Score
from workbench.experiments.scorers import Scorer
from workbench.experiments.scores import score, traits_of
from workbench.history.structure import Graph
from workbench.run import Run, probe, replay
from workbench.store.encoding.fingerprint import value_key
from workbench.variant.record import Variant

MOST_ROUNDS_OF_QUESTIONS = 10
Writes = Mapping[int, Mapping[str, Command[Any]]]  # by turn and address


@dataclass(frozen=True)
class Setup:
    """What to run with in place of the original's own."""

    variant: Variant | None = None
    graph: Graph | None = None
    sample: int = 0  # above 0, its models are asked again
    writes: Writes = field(default_factory=dict)


@dataclass(frozen=True)
class Fork:
    change: str  # in words
    at: Moment  # the first that may differ from the original
    turns: Sequence[Run]  # It ends with the first that did not finish.
    score: bool | float | None  # None if it did not finish, or could not be scored
    passed: bool
    sample: int  # above 0 if it asked again

    @property
    def run(self) -> Run:
        return self.turns[-1]


class Forks:
    """Tries changes on hidden forks of one run. No change is tried twice.

    A fork of an earlier turn goes on with what the user said in the later ones.
    """

    def __init__(
        self,
        run: Run,
        scorer: Scorer,
        case: Mapping[str, Any],
        meter: Meter,
        answers: Answers | None = None,
    ) -> None:
        self.original, self.scorer, self.case, self.meter = run, scorer, Case(case), meter
        self.turns = turns_of(run)
        self.executions = executions_of(self.turns)
        self.calls = [
            (Moment(turn, call.step), call)
            for turn, each in enumerate(self.turns)
            for call in each._history.calls()
        ]
        self._answers = answers
        self._lower_is_better = traits_of(scorer).lower_is_better
        self._tried: dict[object, Fork] = {}
        self._aim: bool | float | None = None
        self._spent_before = meter.spent
        for each in self.turns:
            meter.take_as_paid(each)
        self.own_score = self._score(run, strictly=True)
        if self.own_score.value is (not self._lower_is_better):
            raise passes_already(run)

    @property
    def tried(self) -> list[Fork]:
        return list(self._tried.values())

    @property
    def spent(self) -> Spent:
        return self.meter.spent.since(self._spent_before)

    def _score(self, run: Run, *, strictly: bool = False) -> Score:
        if run.status != "finished":
            return Score()
        found = score(self.scorer, run, self.case)
        self.meter.count_judging(run)
        if strictly and found.error:
            raise WorkbenchError(f"The scorer failed on run {run.id}: {found.error}")
        if strictly and found.value is None:
            raise WorkbenchError(f"The scorer does not apply to run {run.id}: it returned None.")
        return found

    def aim_at(self, good: Run) -> bool:
        """Whether that run passes. If scores are numbers, a fork must then do as well."""
        aim = self._score(good, strictly=True).value
        if self._passes(aim):
            self._aim = aim
        return self._aim is not None

    def _passes(self, value: bool | float | None) -> bool:
        """A number passes if it is better than the original's."""
        if value is None or isinstance(value, bool):
            return value is (not self._lower_is_better)
        sign = -1 if self._lower_is_better else 1
        if self._aim is not None:
            return sign * value >= sign * self._aim
        own = self.own_score.value
        return own is None or sign * value > sign * own

    def cost_from(self, start: Moment) -> int:
        """What the original took from there on."""
        return sum(call.known_tokens for at, call in self.calls if at >= start)

    def unchanged(self) -> Fork:
        return self._try("unchanged", "nothing", FIRST_STEP, 0, Setup())

    def sampled(self, at: Moment, sample: int) -> Fork:
        change = f"asked again from here on, sample {sample}"
        return self._try((at, sample), change, at, self.cost_from(at), Setup(sample=sample))

    def under(self, setup: Setup, at: Moment, change: str = "the reference") -> Fork:
        key = (setup.variant and repr(setup.variant.overrides()), setup.graph, at)
        return self._try(key, f"{change} from here on", at, self.cost_from(at), setup)

    def carried(
        self, good: Sequence[Execution], fields: Sequence[str] | None = None, change: str = ""
    ) -> Fork:
        """With these nodes' results in place of their own. With `fields`, just those of them."""
        first, last = good[0], good[-1]
        writes: dict[int, dict[str, Command[Any]]] = defaultdict(dict)
        for each in good:
            command: Command[Any] = Command(update=self._mixed(each, fields), goto=each.goto)
            writes[each.at.turn][each.address] = command
        what = "values" if fields is None else ", ".join(map(repr, fields))
        whose = repr(last.node) if len(good) == 1 else f"{len(good)} nodes, up to {last.node!r}"
        key = (tuple(good), None if fields is None else tuple(fields))
        # The other run may be the longer one.
        own = (each.at for each in self.executions.values() if each.at <= first.at)
        expected = self.cost_from(last.at._replace(step=last.step + 1))
        change = change or f"the good {what} of {whose}"
        return self._try(key, change, max(own, default=FIRST_STEP), expected, Setup(writes=writes))

    def _mixed(self, good: Execution, fields: Sequence[str] | None) -> dict[str, Any]:
        if fields is None:
            return good.writes
        own = self.executions[good.key].writes
        kept = {name: value for name, value in own.items() if name not in fields}
        return kept | {name: good.writes[name] for name in fields if name in good.writes}

    def counterpart(self, other: Execution) -> Execution | None:
        """What the original did in the same place, if that finished."""
        own = self.executions.get(other.key)
        return own if own and own.finished else None

    def changed_fields(self, other: Execution) -> list[str]:
        """Where another run's node wrote something else than the original's did."""
        own = self.counterpart(other)
        ours = own.writes if own else {}
        codec = self.original._history.values.codec
        return [
            name
            for name in ours | other.writes
            if (name in ours) != (name in other.writes)
            or value_key(ours[name], codec) != value_key(other.writes[name], codec)
        ]

    def from_first_difference(self, turns: Sequence[Run]) -> list[Execution]:
        """That run's finished nodes, from the first that did anything else than the original's."""
        theirs = [each for each in executions_of(turns).values() if each.finished]
        for position, other in enumerate(theirs):
            own = self.counterpart(other)
            if not own or own.routes != other.routes or self.changed_fields(other):
                return theirs[position:]
        return []

    def _try(self, key: object, change: str, at: Moment, expected: int, setup: Setup) -> Fork:
        if key not in self._tried:
            self.meter.check(expected)
            self.meter.show(f"fork {len(self._tried) + 1}, at step {at.step}")
            turns = self._played(at, setup)
            value = self._score(turns[-1]).value
            self._tried[key] = Fork(change, at, turns, value, self._passes(value), setup.sample)
        return self._tried[key]

    def _played(self, at: Moment, setup: Setup) -> list[Run]:
        played = self.turns[: at.turn]
        for turn, source in list(enumerate(self.turns))[at.turn :]:
            how = vars(setup) | {"owner": self.original.id, "writes": setup.writes.get(turn)}
            if turn == at.turn and at.step:
                run = probe(source, at.step - 1, **how)
            else:
                run = replay(source, after=played[-1] if played else None, **how)
            played.append(run)
            try:
                self._finish(run)
            finally:
                self.meter.count(run)
            if run.status != "finished":
                break
        return played

    def _finish(self, run: Run) -> None:
        self._advance(run)
        for _ in range(MOST_ROUNDS_OF_QUESTIONS):
            if self._answers is None or run.status != "waiting":
                return
            for question in run._history.position().unanswered:
                reply = self._answers(question, Case(self.case))
                run.answer(loop.wait(reply) if inspect.iscoroutine(reply) else reply, question.id)
            self._advance(run)

    def _advance(self, run: Run) -> None:
        """A fork that raises has failed, but an outage is no result."""
        try:
            while self.meter.budget is not None and _may_go_on(run):
                self.meter.count(run)
                self.meter.check(0)
                run.step()
            if _may_go_on(run):
                run.resume()
        except (ModelUnavailableError, StoreError, RunBusyError):
            raise
        except Exception:
            if run.status != "failed":
                raise
        driver = run._driver
        driver.refuse_if_held([driver.graph])
        for outage in driver.scope.outages:
            raise outage.error


def passes_already(run: Run) -> WorkbenchError:
    return WorkbenchError(f"Run {run.id} passes that scorer, so there is nothing to blame.")


def _may_go_on(run: Run) -> bool:
    return run.status == "paused" and not run._history.position().held
