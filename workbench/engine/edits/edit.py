"""Working out an edit, and writing it into the run's latest checkpoint.

`update_state` is no use here: it goes through reducers, drops `goto`s and changes task ids. The
checkpoint is rewritten under its own id, so the results of finished siblings stay valid.
"""

import dataclasses
import threading
from collections.abc import Mapping
from copy import copy
from itertools import product
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import PregelTask
from pydantic import ValidationError

from workbench.engine import questions
from workbench.engine.edits import validation
from workbench.engine.edits.inner_edit import InnerEdit
from workbench.engine.edits.routers import Routers
from workbench.engine.tasks import internals, open_step
from workbench.errors import WorkbenchError, in_words
from workbench.history.history import EDIT, History
from workbench.history.position import Position
from workbench.history.structure import Graph
from workbench.models.scope import RunScope
from workbench.store.records import CheckpointRecord, Place
from workbench.store.saver import Saver


def edited_input(
    graph: Graph, history: History, position: Position, values: Mapping[str, Any]
) -> Position:
    """A run that failed on its input has no blackboard yet, so its input is what changes."""
    checked = validation.checked_fields(graph, values, history, {})
    return dataclasses.replace(position, edited_input=position.edited_input | checked)


class Edit:
    """It is worked out in memory, on its own copy of the checkpoint. Only `save` stores it."""

    def __init__(
        self, graph: Graph, history: History, loop: internals.Loop, position: Position
    ) -> None:
        self._graph, self._history, self._loop = graph, history, loop
        self._position, self._step = position, position.step
        self._saver = Saver(history.values)
        self._saver.step = self._step
        self._head = self._load(self._step)
        self._pending = loop.plan(self._head.checkpoint, self._head.metadata["step"] + 1)
        self._sends_before = self._sends()
        self._values: dict[str, Any] = {}  # the fields that it sets
        self._inner: InnerEdit | None = None
        self._reached: list[tuple[CheckpointRecord, dict[str, Any]]] = []
        self._payloads: dict[str, Any] = {}  # the Sends that it changes, as the journal has them
        self._rerouted: dict[str, list[internals.Write]] = {}  # new writes, by task

    def replace(self, values: Mapping[str, Any], inner: InnerEdit) -> None:
        self._inner, state = inner, self._history.state(self._step)
        if inner.values:
            values = {name: value for name, value in values.items() if name not in inner.values}
        self._values = validation.checked_fields(self._graph, values, self._history, state)
        checkpoint = self._head.checkpoint
        checkpoint["channel_values"].update(self._values)
        for name in self._values:
            checkpoint["channel_versions"].setdefault(name, 1)
        self._reached = self._reach_inside()

    def resend(self, task_id: str, payload: Any) -> None:
        task = next((task for task in self._pending if task.id == task_id), None)
        index = internals.send_index(task) if task else None
        if task is None or index is None:
            raise WorkbenchError(
                f"{task_id!r} is not the id of a pending Send. See run.tasks(). Any other node "
                "reads the blackboard, which run.edit() changes."
            )
        sends = self._head.checkpoint["channel_values"][internals.SENDS]
        send = sends[index] = copy(sends[index])
        send.arg = validation.checked_payload(self._graph, task.name, payload, send.arg)
        self._payloads[f"Send to {task.name}"] = send.arg

    async def reroute(self, scope: RunScope, stopped: threading.Event) -> None:
        """Ask the last step's routers again, and redo what followed from their answers."""
        graph, history = self._graph, self._history
        if not isinstance(graph, CompiledStateGraph) or not self._changed():
            return
        if not history.checkpoint(self._step - 1):
            return
        before = self._load(self._step - 1)
        tasks = self._loop.prepare(before.checkpoint, before.metadata["step"] + 1)
        written: dict[str, list[internals.Write]] = {}
        for task_id, channel, value in before.pending_writes or ():
            written.setdefault(task_id, []).append((channel, value))
        routers = Routers(graph, history, self._step, scope, stopped)
        edited = self._changed(with_earlier_edits=True)
        for task in tasks:
            if (
                writes := await routers.ask_again(task, written.get(task.id, []), edited)
            ) is not None:
                self._rerouted[task.id] = writes
        if self._rerouted:
            written |= self._rerouted
            self._loop.redo_routes(before.checkpoint, tasks, written, self._head.checkpoint)

    def next_nodes(self) -> tuple[str, ...]:
        try:
            tasks = self._loop.prepare(self._head.checkpoint, self._head.metadata["step"] + 1)
        except ValidationError as error:
            raise WorkbenchError(
                f"The next node would refuse this edit: {in_words(error.errors())}"
            ) from None
        return tuple(task.name for task in tasks)

    def save(self) -> Position:
        history, store, head = self._history, self._history.store, self._head
        old, changed, resent = history.refs(self._step), self._changed(), self._resent()
        position = self._position
        inside = self._inner.values if self._inner else {}
        pending = {task.id: task.name for task in self._pending}
        if affected := resent | (pending if inside else self._readers_of(changed)):
            position = questions.withdraw(history, position, affected)
        if resent:
            open_step.restart(history, self._step + 1, resent)
        for saved, fields in [] if resent else self._reached:
            refs = {name: history.values.put_field(name, value) for name, value in fields.items()}
            store.checkpoints.put(dataclasses.replace(saved, channels=saved.channels | refs))
        if self._inner:
            self._inner.save()
        parent = head.parent_config or {"configurable": {"thread_id": history.id}}
        self._saver.put(parent, head.checkpoint, head.metadata, {})
        for task, writes in self._rerouted.items():
            store.writes.drop(history.id, self._step, [task])
            self._saver.put_writes(parent, writes, task)
            store.steps.reroute(history.id, task, internals.routes_of(writes))
        new = self._values | self._payloads | {f"{name} (inside)": v for name, v in inside.items()}
        store.steps.add(
            Place(history.id, self._step, EDIT),
            status="edited",
            routes=list(self._rerouted),
            input={name: old[name] for name in self._values if name in old},
            writes={name: history.values.put_field(name, value) for name, value in new.items()},
        )
        return position

    def _load(self, step: int) -> CheckpointTuple:
        if (saved := self._history.checkpoint(step)) is None:
            raise WorkbenchError(f"The run has no blackboard at step {step}, so it has no edit.")
        return self._saver.load(saved)

    def _changed(self, with_earlier_edits: bool = False) -> dict[str, Any]:
        """The fields that this edit changes or, with earlier ones, that differ from the step's."""
        history = self._history
        old, names = history.refs(self._step), set(self._values)
        if with_earlier_edits:
            for edit in reversed(history.executions(step=self._step, node=EDIT)):
                names |= edit.writes.keys() & history.structure.fields.keys()
                old |= {name: (edit.input or {}).get(name, "") for name in edit.writes}
        new = self._head.checkpoint["channel_values"]
        return {k: new[k] for k in names if not history.values.is_ref_of(old.get(k), new[k])}

    def _readers_of(self, fields: Mapping[str, Any]) -> dict[str, str]:
        """The pending tasks that have one of these fields in their input."""
        return {task.id: task.name for task in self._pending if self._reads(task) & fields.keys()}

    def _reads(self, task: PregelTask) -> set[str]:
        if not internals.reads_blackboard(task):
            return set()
        channels = self._graph.nodes[task.name].channels
        return {channels} if isinstance(channels, str) else set(channels)

    def _resent(self) -> dict[str, str]:
        """A Send's task is known by its place in the list, and another Send may now be there."""
        old, new = self._sends_before, self._sends()
        return {
            task.id: task.name
            for task in self._pending
            if (index := internals.send_index(task)) is not None and old[index] != new.get(index)
        }

    def _sends(self) -> dict[int, str]:
        sends = self._head.checkpoint["channel_values"].get(internals.SENDS, ())
        return dict(enumerate(map(self._history.values.codec.dumps, sends)))

    def _reach_inside(self) -> list[tuple[CheckpointRecord, dict[str, Any]]]:
        """A subgraph under way has its own copy of each field, which must change too."""
        history, changed = self._history, self._changed()
        old, done = history.refs(self._step), history.executions(step=self._step + 1)
        finished = [each.task for each in done if each.status == "finished"]
        inner = history.inner_checkpoints(self._step + 1)
        inner = [saved for saved in inner if not any(task in saved.ns for task in finished)]
        for saved, name in product(inner, changed):
            if name not in saved.channels or saved.channels[name] != old.get(name):
                raise WorkbenchError(
                    f"A subgraph is under way, and would not see this edit of {name!r}. To start "
                    f"it again, edit run.fork(at={self._step}). Nothing was changed."
                )
        return [(saved, changed) for saved in inner]
