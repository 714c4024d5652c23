"""What the store holds of one run. Nothing here needs the graph."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

import sqlalchemy as sa
from langgraph.constants import START
from langgraph.types import Interrupt

from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.channels import field_value
from workbench.history.structure import GraphStructure
from workbench.store.codec import Codec
from workbench.store.database import Store
from workbench.store.tables import checkpoints, events, runs, steps
from workbench.store.values import Values
from workbench.variant import Variant

Status = Literal["paused", "running", "waiting", "finished", "failed"]
Row = sa.Row[Any]
EDIT = "(edit)"  # the `node` of an edit's row in the journal

_ROW = sa.select(runs).where(runs.c.id == sa.bindparam("run"))
_MOVE = runs.update().where(runs.c.id == sa.bindparam("run"))
_BEYOND = checkpoints.delete().where(
    checkpoints.c.run == sa.bindparam("run"),
    checkpoints.c.ns == "",
    checkpoints.c.step > sa.bindparam("kept"),
)


@cache
def _journal(table: sa.Table, columns: tuple[str, ...], where: tuple[str, ...]) -> sa.Executable:
    query = sa.select(*(table.c[name] for name in columns)) if columns else sa.select(table)
    conditions = (table.c[name] == sa.bindparam(name) for name in ("run", *where))
    return query.where(*conditions).order_by(table.c.step, table.c.id)


@dataclass
class Position:
    """Where a run stands."""

    status: Status = "paused"
    step: int = 0
    revision: int = 0
    started: bool = False  # it has taken its input
    first: int = 0  # LangGraph's number for our step 0
    last: int = 0  # LangGraph's number for the last step within the recursion limit
    next: list[str] = field(default_factory=list)
    questions: list[Interrupt] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)
    message: str | None = None
    output: Any = None
    limit: int = 0  # the recursion limit that `last` is for

    @property
    def unanswered(self) -> tuple[Interrupt, ...]:
        return tuple(each for each in self.questions if each.id not in self.answers)


class History:
    def __init__(self, store: Store, run_id: str, codec: Codec | None = None) -> None:
        self.store, self.id = store, run_id
        # What cannot be stored lives in the run's codec, for as long as something has it open.
        self.values = Values(store, store.codecs.setdefault(run_id, codec or Codec()))

    def row(self) -> Row:
        if rows := self.store.rows(_ROW, {"run": self.id}):
            return rows[0]
        ids = [row.id for row in self.store.rows(sa.select(runs.c.id).limit(2000))]
        hint = did_you_mean(self.id, ids) if len(ids) < 6 else "See bench.runs."
        raise WorkbenchError(f"There is no run {self.id!r} in {self.store}. {hint}")

    @cached_property
    def origin(self) -> Row:
        """The run's row, for the columns that never change."""
        return self.row()

    @cached_property
    def structure(self) -> GraphStructure:
        return GraphStructure.model_validate(self.values.get(self.origin.shape))

    @cached_property
    def variant(self) -> Variant:
        return Variant(**self.values.get(self.origin.variant))

    def setup(self, part: str, lost: list[str] | None = None) -> Any:
        """The run's "input", "config" or "context", or the refs of its fields when "empty"."""
        return self.values.get(self.origin.setup[part], lost)

    @property
    def step(self) -> int:
        return int(self.row().step)

    def status(self, row: Row | None = None) -> Status:
        status: Status = (row or self.row()).status
        if status == "running" and not self.store.locks.taken(f"Run {self.id}"):
            status = self.row().status  # It may have ended just now; if not, its driver died.
            return "paused" if status == "running" else status
        return status

    def position(self) -> Position:
        row = self.row()
        return Position(row.status, row.step, row.revision, **self.values.get(row.position))

    def columns(self, position: Position) -> dict[str, Any]:
        rest = dict(vars(position))
        columns = {name: rest.pop(name) for name in ("status", "step", "revision")}
        return {**columns, "position": self.values.put(rest)}

    def move(self, position: Position) -> None:
        position.revision += 1
        with self.values.writing():
            self.store.write(_MOVE, {"run": self.id, **self.columns(position)})

    def roll_back(self, step: int) -> None:
        """Drop the checkpoints after `step`, which a process that died may have left.

        The position is the commit point: no node starts until the position before it is saved.
        A checkpoint beyond it is made again from the writes that its nodes had saved.
        """
        self.store.write(_BEYOND, {"run": self.id, "kept": step})

    def check_step(self, at: Any, first: int = 0, extra: int = 0) -> int:
        last = self.step + extra
        if isinstance(at, bool) or not hasattr(at, "__index__") or not first <= at <= last:
            raise WorkbenchError(f"This run has steps {first} to {last}; there is no step {at!r}.")
        return int(at)

    def checkpoint(self, at: int) -> Row | None:
        query = sa.select(checkpoints).filter_by(run=self.id, step=at, ns="")
        return max(self.store.rows(query), key=lambda row: row.id, default=None)

    def inner_checkpoints(self, step: int) -> list[Row]:
        """The latest checkpoint of each subgraph that ran in `step`."""
        query = sa.select(checkpoints).filter_by(run=self.id, step=step).order_by("id")
        return list({row.ns: row for row in self.store.rows(query) if row.ns}.values())

    def refs(self, at: int) -> dict[str, str]:
        """The blackboard after `at` steps, unread. Equal refs are equal values."""
        return self.field_refs(self.checkpoint(at))

    def field_refs(self, checkpoint: Row | None) -> dict[str, str]:
        stored = {**self._empty, **(checkpoint.channels if checkpoint else {})}
        return {name: stored[name] for name in self.structure.fields if name in stored}

    @cached_property
    def _empty(self) -> dict[str, str]:
        return dict(self.setup("empty"))

    def read(self, refs: dict[str, str], lost: list[str] | None = None) -> dict[str, Any]:
        return {name: field_value(self.values.get(ref, lost)) for name, ref in refs.items()}

    def state(self, at: int | None = None) -> dict[str, Any]:
        return self.read(self.refs(self.step if at is None else at))

    def rows(self, table: sa.Table, *columns: str, **where: Any) -> list[Row]:
        """Rows of one of the run's journals, oldest first."""
        return self.store.rows(_journal(table, columns, tuple(where)), {"run": self.id, **where})

    def executions(self, **where: Any) -> list[Row]:
        """The journal of nodes and edits, without LangGraph's own hidden first node."""
        return [row for row in self.rows(steps, **where) if not row.node.endswith(START)]

    def results(self) -> list[Row]:
        """The executions that count: edits, and the last time that each task finished."""
        rows = (row for row in self.executions() if row.status in ("finished", "edited"))
        return list({row.task or row.id: row for row in rows}.values())

    def notices(self) -> list[str]:
        return [row.data["message"] for row in self.rows(events, kind="notice")]

    def family(self) -> list[Row]:
        """The first run of this one's line, and every fork from it."""
        root = self.origin
        while root.forked_at is not None and (up := self.store.rows(_ROW, {"run": root.parent})):
            root = up[0]
        members = [root]
        for member in members:
            forks = sa.select(runs).where(runs.c.parent == member.id, runs.c.forked_at >= 0)
            members += self.store.rows(forks.order_by(runs.c.created))
        return members
