"""What the store holds of one run. Nothing here needs the graph."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

from langgraph.constants import START

from workbench.common.node_path import NodePath
from workbench.common.properties import cached_property
from workbench.errors import WorkbenchError
from workbench.history import foreign
from workbench.history.channels import field_value
from workbench.history.position import Position as Position
from workbench.history.position import Status as Status
from workbench.history.structure import GraphStructure
from workbench.store.database import Store
from workbench.store.encoding.codec import Codec
from workbench.store.encoding.secrets import SETTINGS, with_settings
from workbench.store.events import Event, Notice
from workbench.store.records import (
    CallRecord,
    CheckpointRecord,
    RunRecord,
    StepRecord,
)
from workbench.store.values import Values
from workbench.variant.record import Variant, restored

E = TypeVar("E", bound=Event)
EDIT = "(edit)"  # the `node` of an edit's record


@dataclass(frozen=True)
class Branch:
    """A conversation or one of its forks. The first is number 0, and no number ever changes."""

    number: int
    run: RunRecord


def is_start(execution: StepRecord) -> bool:
    """Whether it is of LangGraph's own hidden first node."""
    return execution.node.endswith(START) and NodePath(execution.node).name == START


class History:
    def __init__(self, store: Store, run_id: str, codec: Codec | None = None) -> None:
        self.store, self.id = store, run_id
        # What cannot be stored lives in the run's codec, for as long as something has it open.
        self.values = Values(store, store.codecs.setdefault(run_id, codec or Codec()))

    def row(self) -> RunRecord:
        return self.store.runs.get(self.id)

    @cached_property
    def origin(self) -> RunRecord:
        """The run's record, for the fields that never change."""
        return self.row()

    @cached_property
    def structure(self) -> GraphStructure:
        return GraphStructure.model_validate(self.values.get(self.origin.shape))

    @cached_property
    def variant(self) -> Variant:
        overrides = self.values.get(self.origin.variant)
        if self.origin.setup.get(foreign.PART) == self.origin.variant:
            overrides = with_settings(overrides, foreign.without_addresses)
        return restored(overrides)

    def setup(self, part: str, lost: list[str] | None = None) -> Any:
        """Such as the run's "input", "config" or "context". None if it has no such part."""
        ref = self.origin.setup.get(part)
        value = None if ref is None else self.values.get(ref, lost)
        is_foreign = part in SETTINGS and foreign.PART in self.origin.setup
        return foreign.without_addresses(value, lost) if is_foreign else value

    @property
    def step(self) -> int:
        return self.row().step

    def status(self, row: RunRecord | None = None) -> Status:
        status = (row or self.row()).status
        if status == "running" and not self.store.locks.taken(f"Run {self.id}"):
            status = self.row().status  # It may have ended just now; if not, its driver died.
            return "paused" if status == "running" else status
        return status

    def position(self) -> Position:
        row = self.row()
        return Position.from_data(row.status, row.step, row.revision, self.values.get(row.position))

    def standing(self) -> Position:
        """The position, but for the output of a finished run, which may take long to read."""
        row = self.row()
        is_finished = row.status == "finished"
        return Position(row.status, row.step, row.revision) if is_finished else self.position()

    def move(self, position: Position) -> Position:
        """Store the position, and return it with its new revision. Only a driver may."""
        position = replace(position, revision=position.revision + 1)
        with self.values.writing():
            self.store.runs.move(
                self.id,
                status=position.status,
                step=position.step,
                revision=position.revision,
                position=self.values.put(position.as_data()),
            )
        return position

    def check_step(self, at: Any, first: int = 0, extra: int = 0) -> int:
        last = self.step + extra
        if isinstance(at, bool) or not hasattr(at, "__index__") or not first <= at <= last:
            raise WorkbenchError(f"This run has steps {first} to {last}; there is no step {at!r}.")
        return int(at)

    def checkpoint(self, at: int) -> CheckpointRecord | None:
        saved = self.store.checkpoints.of(self.id, step=at, ns="")
        return saved[-1] if saved else None

    def inner_checkpoints(self, step: int) -> list[CheckpointRecord]:
        """The latest checkpoint of each subgraph that ran in `step`."""
        saved = self.store.checkpoints.of(self.id, step=step)
        return list({each.ns: each for each in saved if each.ns}.values())

    def refs(self, at: int) -> dict[str, str]:
        """The blackboard after `at` steps, unread. Equal refs are equal values."""
        return self.field_refs(self.checkpoint(at))

    def field_refs(self, checkpoint: CheckpointRecord | None) -> dict[str, str]:
        stored = {**self._empty, **(checkpoint.channels if checkpoint else {})}
        return {name: stored[name] for name in self.structure.fields if name in stored}

    def input_refs(self, execution: StepRecord) -> dict[str, str]:
        """A plain node reads the blackboard. A Send's or an inner node's input is stored apart."""
        return self.refs(execution.step - 1) if execution.input is None else dict(execution.input)

    @cached_property
    def _empty(self) -> dict[str, str]:
        return dict(self.setup("empty"))

    def read(self, refs: dict[str, str], lost: list[str] | None = None) -> dict[str, Any]:
        return {name: field_value(self.values.get(ref, lost)) for name, ref in refs.items()}

    def size(self, ref: str) -> int:
        return self.values.size(ref)

    def state(self, at: int | None = None) -> dict[str, Any]:
        return self.read(self.refs(self.step if at is None else at))

    def calls(self, **where: Any) -> list[CallRecord]:
        """Its model calls, or those of one `step`, `node` or `task`."""
        return self.store.calls.of(self.id, **where)

    def events(self, kind: type[E], **where: Any) -> list[E]:
        """Its events of that class, or those of one `step`, `node` or `task`."""
        return self.store.events.of(self.id, kind, **where)

    def executions(self, with_start: bool = False, **where: Any) -> list[StepRecord]:
        """The journal of nodes and edits, by default without LangGraph's own hidden first node."""
        records = self.store.steps.of(self.id, **where)
        return [each for each in records if with_start or not is_start(each)]

    @property
    def is_trial(self) -> bool:
        """Whether it is one of an experiment's runs."""
        return self.store.trials.of_run(self.id) is not None

    def results(self) -> list[StepRecord]:
        """The executions that count: edits, and the last time that each task finished."""
        done = (each for each in self.executions() if each.status in ("finished", "edited"))
        return list({each.task or each.id: each for each in done}.values())

    def notices(self) -> list[str]:
        return [notice.message for notice in self.events(Notice)]

    def ancestors(self) -> list[str]:
        """The ids of the runs that this one was forked from, the nearest first."""
        found: list[str] = []
        run: RunRecord | None = self.origin
        while run and run.forked_at is not None and run.parent:
            if run := self.store.runs.find(run.parent):
                found.append(run.id)
        return found

    def turns(self) -> list["History"]:
        """The runs of its conversation, oldest first. The last is this one."""
        line = self.store.runs.line(self.id)
        # A fork takes the place of the run that it was forked from.
        ids = [run.id for run, later in pairwise(line) if later.forked_at is None]
        return [*(History(self.store, id) for id in ids), self]

    def check_finished(self) -> None:
        if self.status() != "finished":
            raise WorkbenchError(f"Run {self.id} has not finished, so nothing can follow it yet.")

    def branches(self) -> list[Branch]:
        """Those of its conversation, each by its newest turn.

        An owned run is left out, unless it is this one.
        """
        family = sorted(self.store.runs.family(self.id), key=lambda run: run.created)
        shown = (run for run in family if run.owner is None or run.id == self.id)
        newest = {(self._number(run), run.owner): run for run in shown}
        return [Branch(number, run) for (number, _), run in newest.items()]

    def number_of_next_branch(self) -> int:
        return max(branch.number for branch in self.branches()) + 1

    def number_of_next_turn(self) -> int:
        """Its own, unless it has a next turn already."""
        is_newest = any(branch.run.id == self.id for branch in self.branches())
        return self._number(self.origin) if is_newest else self.number_of_next_branch()

    def _number(self, run: RunRecord) -> int:
        return int(self.values.get(run.setup.get("branch", "0")))
