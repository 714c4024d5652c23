"""The forks that blame tries, and what each one scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.types import Command

from workbench.blame.budget import Meter
from workbench.engine import held_error
from workbench.engine.forks.replacement import writes_of
from workbench.errors import ModelUnavailableError, RunBusyError, StoreError, WorkbenchError
from workbench.experiments.scorers import Scorer
from workbench.experiments.scores import score, traits_of
from workbench.history.history import EDIT
from workbench.history.structure import Graph
from workbench.run import Run, probe
from workbench.store.encoding.fingerprint import comparable
from workbench.variant.record import Variant


@dataclass(frozen=True, eq=False)
class Execution:
    """What one node did in one step of a run."""

    address: str
    step: int
    node: str
    finished: bool
    writes: dict[str, Any]
    routes: tuple[str, ...]
    goto: Any  # where the node itself chose to go


@dataclass(frozen=True)
class Fork:
    change: str  # in words
    step: int  # the first that may differ from the original
    run: Run
    score: bool | float | None  # None if it did not finish, or could not be scored
    passed: bool
    sample: int  # above 0 if it asked again


def executions_of(run: Run) -> dict[str, Execution]:
    """By address, as each ended last. A node inside a subgraph comes before the one around it."""
    history = run._history
    found: dict[str, Execution] = {}
    for record in history.executions():
        if record.node != EDIT:
            address = record.address or f"{record.step} {record.node}"
            found.pop(address, None)
            found[address] = Execution(
                address,
                record.step,
                record.node,
                record.status == "finished",
                history.read(record.writes),
                tuple(record.routes),
                writes_of(history, record).goto if record.gotos else (),
            )
    return found


def is_edited(run: Run) -> bool:
    return any(each.node == EDIT for each in run._history.executions())


class Forks:
    """Tries changes on hidden forks of one run. No change is tried twice."""

    def __init__(self, run: Run, scorer: Scorer, case: Mapping[str, Any], meter: Meter) -> None:
        self.original, self.meter = run, meter
        self.executions = executions_of(run)
        self.calls = run._history.calls()
        self._scorer, self._case = scorer, case
        self._lower_is_better = traits_of(scorer).lower_is_better
        self._tried: dict[object, Fork] = {}
        self._aim: bool | float | None = None
        self.spent_before = meter.spent
        meter.take_as_paid(run)
        self._own_score = self.score_of(run, strictly=True)
        if self._own_score is (not self._lower_is_better):
            raise WorkbenchError(f"Run {run.id} passes that scorer, so there is nothing to blame.")

    @property
    def tried(self) -> list[Fork]:
        return list(self._tried.values())

    @property
    def last_step(self) -> int:
        return max(each.step for each in self.executions.values())

    def score_of(self, run: Run, *, strictly: bool = False) -> bool | float | None:
        if run.status != "finished":
            return None
        found = score(self._scorer, run, self._case)
        self.meter.count_judging(run)
        if strictly and found.error:
            raise WorkbenchError(f"The scorer failed on run {run.id}: {found.error}")
        if strictly and found.value is None:
            raise WorkbenchError(f"The scorer does not apply to run {run.id}: it returned None.")
        return found.value

    def aim_at(self, good: Run) -> bool:
        """Whether that run passes. If scores are numbers, a fork must then do as well."""
        aim = self.score_of(good, strictly=True)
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
        return self._own_score is None or sign * value > sign * self._own_score

    def cost_from(self, step: int) -> int:
        """What the original took from that step on."""
        return sum(call.known_tokens for call in self.calls if call.step >= step)

    def unchanged(self) -> Fork:
        return self._try("unchanged", "nothing", 1, expected=0)

    def sampled(self, step: int, sample: int) -> Fork:
        change = f"asked again from here on, sample {sample}"
        return self._try((step, sample), change, step, self.cost_from(step), sample=sample)

    def under(self, reference: Variant | Graph, step: int) -> Fork:
        kind = "variant" if isinstance(reference, Variant) else "graph"
        change = f"the other {kind} from here on"
        return self._try((kind, step), change, step, self.cost_from(step), **{kind: reference})

    def carried(self, good: Sequence[Execution], fields: Sequence[str] | None = None) -> Fork:
        """With these nodes' results in place of their own. With `fields`, just those of them."""
        first, last = good[0], good[-1]
        writes: dict[str, Command[Any]] = {
            each.address: Command(update=self._mixed(each, fields), goto=each.goto) for each in good
        }
        change = f"the good values of {last.node!r}"
        if fields is not None:
            change = f"the good {', '.join(map(repr, fields))} of {last.node!r}"
        elif len(good) > 1:
            change = (
                f"the good values of {len(good)} nodes, up to {last.node!r} in step {last.step}"
            )
        key = (tuple(good), None if fields is None else tuple(fields))
        step = min(first.step, self.last_step)  # The other run may be the longer one.
        return self._try(key, change, step, self.cost_from(last.step + 1), writes=writes)

    def _mixed(self, good: Execution, fields: Sequence[str] | None) -> dict[str, Any]:
        if fields is None:
            return good.writes
        own = self.executions[good.address].writes
        kept = {name: value for name, value in own.items() if name not in fields}
        return kept | {name: good.writes[name] for name in fields if name in good.writes}

    def counterpart(self, other: Execution) -> Execution | None:
        """What the original did in the same place, if that finished."""
        own = self.executions.get(other.address)
        return own if own and own.finished else None

    def changed_fields(self, other: Execution) -> list[str]:
        """Where another run's node wrote something else than the original's did."""
        own = self.counterpart(other)
        ours = own.writes if own else {}
        dumps = self.original._history.values.codec.dumps
        return [
            name
            for name in ours | other.writes
            if (name in ours) != (name in other.writes)
            or dumps(comparable(ours[name])) != dumps(comparable(other.writes[name]))
        ]

    def from_first_difference(self, run: Run) -> list[Execution]:
        """That run's finished nodes, from the first that did anything else than the original's."""
        theirs = [each for each in executions_of(run).values() if each.finished]
        for position, other in enumerate(theirs):
            own = self.counterpart(other)
            if not own or own.routes != other.routes or self.changed_fields(other):
                return theirs[position:]
        return []

    def _try(self, key: object, change: str, step: int, expected: int, **how: Any) -> Fork:
        if key not in self._tried:
            self.meter.check(expected)
            self.meter.show(f"fork {len(self._tried) + 1}, at step {step}")
            run = probe(self.original, step - 1, **how)
            try:
                self._finish(run)
            finally:
                self.meter.count(run)
            value = self.score_of(run)
            self._tried[key] = Fork(
                change, step, run, value, self._passes(value), how.get("sample", 0)
            )
        return self._tried[key]

    def _finish(self, run: Run) -> None:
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
        if held := driver.history.position().held:
            raise held_error.error(held, [driver.graph], driver.history, driver.gateway.permissions)
        for outage in driver.scope.outages:
            raise outage.error


def _may_go_on(run: Run) -> bool:
    return run.status == "paused" and not run._history.position().held
