"""Putting a new run in the store: from an input, after another run, or as a fork of one."""

import secrets
import time
from dataclasses import replace
from typing import Any, cast

import sqlalchemy as sa
from langchain_core.runnables import RunnableConfig
from langgraph._internal._typing import MISSING
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel._checkpoint import channels_from_checkpoint
from langgraph.types import Command

from workbench.engine import unfinished
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.history import EDIT, History, Position
from workbench.history.structure import Graph, GraphStructure
from workbench.store import tables
from workbench.store.codec import Codec
from workbench.store.database import Store
from workbench.store.saver import Saver
from workbench.variant import Variant

EARLIER = -2  # the step of checkpoints that a run takes over from its thread


def new_id() -> str:
    return secrets.token_hex(6)


def resumes(input: Any) -> bool:
    """Whether this input carries on a thread's unfinished work."""
    return input is None or isinstance(input, Command)


def create(
    store: Store,
    graph: Graph,
    input: Any,
    *,
    variant: Variant | None = None,
    config: RunnableConfig | None = None,
    context: Any = None,
    name: str | None = None,
    repeat: int = 0,
    after: History | None = None,
) -> History:
    structure = GraphStructure.of(graph)
    history = History(store, new_id(), Codec(after.values.codec if after else None))
    values = history.values
    with values.writing():
        blank = {
            name: cast(BaseChannel[Any, Any, Any], graph.channels[name])
            for name in structure.merged
        }
        blank = {name: channel.from_checkpoint(MISSING) for name, channel in blank.items()}
        empty = {k: values.codec.dumps(v.get()) for k, v in blank.items() if v.is_available()}
        setup = {"input": input, "config": dict(config or {}), "context": context, "empty": empty}
        _add(
            history,
            Position(),
            structure,
            variant or Variant(),
            setup={part: values.put(value) for part, value in setup.items()},
            name=name,
            repeat=repeat,
            parent=after and after.id,
        )
        if after:
            _follow(history, after)
        elif isinstance(graph.checkpointer, BaseCheckpointSaver):
            _take_over_thread(history, graph, config or {}, input)
    return history


def _add(
    history: History, position: Position, structure: GraphStructure, variant: Variant, **row: Any
) -> None:
    if not isinstance(variant, Variant):
        raise WorkbenchError(f"Expected a wb.Variant, not a {type(variant).__name__}.")
    described = {
        "shape": history.values.put(structure.as_data),
        "variant": history.values.put(variant.overrides()),
    }
    row = {
        "id": history.id,
        "created": time.time(),
        **described,
        **history.columns(position),
        **row,
    }
    history.store.add(tables.runs, row)
    history.structure, history.variant = structure, variant


def _follow(history: History, earlier: History) -> None:
    """Start from the end of another run, as a second `invoke()` on its thread would."""
    if earlier.status() != "finished":
        raise WorkbenchError(f"Run {earlier.id} has not finished, so nothing can follow it yet.")
    table = tables.checkpoints
    lasting = sa.select(table).where(table.c.run == earlier.id, ~table.c.ns.contains(":"))
    latest = {row.ns: row for row in history.store.rows(lasting.order_by("id"))}
    moved = {"run": history.id, "step": EARLIER, "parent": None}
    history.store.add(table, [{**row._asdict(), **moved} for row in latest.values()])


def _take_over_thread(history: History, graph: Graph, config: RunnableConfig, input: Any) -> None:
    """Start where the graph's own checkpointer has the thread. That one is never written to."""
    own = cast(BaseCheckpointSaver[Any], graph.checkpointer)
    thread = {**(graph.config or {}), **config}.get("configurable", {}).get("thread_id")  # type: ignore[attr-defined]
    if thread is None:
        return
    latest: dict[str, CheckpointTuple] = {}
    for saved in own.list({"configurable": {"thread_id": str(thread)}}):
        latest.setdefault(saved.config["configurable"]["checkpoint_ns"], saved)
    saver = Saver(history.values)
    for ns, saved in latest.items():
        if not ns:  # Some channels can only be rebuilt by their own saver.
            channels, _ = channels_from_checkpoint(
                graph.channels, saved.checkpoint, saver=own, config=saved.config
            )
            merged = [
                name for name in GraphStructure.of(graph).merged if channels[name].is_available()
            ]
            saved.checkpoint["channel_values"] |= {name: channels[name].get() for name in merged}
        seen = saved.checkpoint["versions_seen"].values()
        for versions in (saved.checkpoint["channel_versions"], *seen):
            # LangGraph's own savers count as "0003.random", and ours in whole numbers.
            versions.update({k: int(str(v).partition(".")[0]) for k, v in versions.items()})
        place: RunnableConfig = {"configurable": {"thread_id": history.id, "checkpoint_ns": ns}}
        address = saver.put(place, saved.checkpoint, saved.metadata, {})
        for task in {write[0] for write in saved.pending_writes or ()}:
            own_writes = [write[1:] for write in saved.pending_writes or () if write[0] == task]
            saver.put_writes(address, own_writes, task)
    table = tables.checkpoints
    step = sa.case((table.c.ns == "", 0), else_=1) if resumes(input) else EARLIER
    history.store.write(table.update().where(table.c.run == history.id).values(step=step))


def fork(
    source: History,
    at: int | None,
    variant: Variant | None,
    structure: GraphStructure | None,
    again: str = "",
) -> History:
    """Copy a run up to a step. Checkpoints keep their ids, so tasks and questions keep theirs.

    With no `at`, the part of the next step that is done comes along. So it does with `again`,
    but for that task.
    """
    store = source.store
    history = History(store, new_id(), Codec(source.values.codec))
    with history.values.writing():
        position = source.position()
        whole = at is None and source.status() != "running"
        at = position.step if at is None else source.check_step(at)
        if not whole and (at, position.status) != (position.step, "finished"):
            ahead = source.executions(step=at + 1)
            nodes = {
                row.task: row.node for row in ahead if "/" not in row.node and row.node != EDIT
            }
            upcoming = list(nodes.values()) or position.next
            position = Position(
                "paused", at, 0, True, position.first, position.last, upcoming, limit=position.limit
            )
        for node in position.next if structure else ():
            if structure and node.partition("/")[0] not in structure.nodes:
                raise WorkbenchError(
                    f"The new graph has no node {node!r}, which runs next. Fork an earlier step."
                )
        status = position.status if position.status in ("finished", "waiting") else "paused"
        _add(
            history,
            replace(position, status=status, message=None),
            structure or source.structure,
            source.variant if variant is None else variant,
            setup=source.origin.setup,
            name=source.origin.name,
            repeat=source.origin.repeat,
            parent=source.id,
            forked_at=at,
        )
        for table in (tables.checkpoints, tables.writes, *tables.JOURNALS):
            kept = table.c.step <= (at + 1 if whole else at)
            if again and table is not tables.checkpoints:
                kept |= (table.c.step == at + 1) & _of_other_tasks(table, source, at + 1, again)
            _copy(store, table, (table.c.run == source.id) & kept, history.id)
        # Starting again would only ask an open question anew, if the structure is the same.
        if (
            structure
            and whole
            and (not position.questions or source.structure.differences(structure))
        ):
            unfinished.restart_subgraphs(history, at + 1)
    return history


def _of_other_tasks(table: sa.Table, source: History, step: int, task: str) -> Any:
    rows = source.executions(step=step)
    # An edit after this step is left behind, so a task whose route it changed runs again too.
    rerouted = {each for row in rows if row.node == EDIT for each in row.routes}
    again = {row.task: row.node for row in rows if row.task in {task, *rerouted}}
    if table is tables.writes:
        return (table.c.ns == "") & table.c.task.not_in(again)
    theirs = (unfinished.rows_of(table, source, step, *each) for each in again.items())
    return (table.c.node != EDIT) & ~sa.or_(*theirs)


def _copy(store: Store, table: sa.Table, where: Any, run: str) -> None:
    changed = {"run": sa.literal(run), "inherited": sa.true()}
    names = [column.name for column in table.c if column is not table.autoincrement_column]
    rows = sa.select(*(changed.get(name, table.c[name]) for name in names)).where(where)
    store.write(table.insert().from_select(names, rows.order_by(*table.primary_key)))


def find_task(source: History, name: str, step: int | None, inner: bool = False) -> tuple[int, str]:
    """The step and id of a task, given its id or its node (by default its last run)."""
    rows = [row for row in source.executions() if row.node != EDIT]
    rows = [row for row in rows if inner or "/" not in row.node]
    rows = [row for row in rows if step in (None, row.step)]
    found = [row for row in rows if name in (row.node, row.task)]
    if not found:
        hint = did_you_mean(name, dict.fromkeys(row.node for row in rows))
        raise WorkbenchError(f"{name!r} has not run{f' in step {step}' if step else ''}. {hint}")
    ids = {row.task for row in found if row.step == found[-1].step}
    if len(ids) > 1:
        raise WorkbenchError(
            f"{name!r} ran {len(ids)} times in step {found[-1].step}. "
            f"Give the id of one of run.tasks({found[-1].step})."
        )
    return found[-1].step, ids.pop()
