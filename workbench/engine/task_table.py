"""The tasks of one step: what each was given, and what it wrote."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from langgraph.constants import START

from workbench.common.node_path import NodePath
from workbench.engine.stream import Stream
from workbench.engine.tasks import internals
from workbench.engine.tasks.execution import as_fields
from workbench.history.frames import PLACE, frame
from workbench.history.history import EDIT, History
from workbench.history.position import InnerTask

COLUMNS = {**PLACE, "id": "str", "status": "str", "input": "object", "writes": "object"}
COLUMNS |= {"error": "str", "traceback": "str"}


@dataclass(frozen=True)
class Task:
    step: int
    node: NodePath
    id: str
    status: str  # "pending", or how its last execution ended
    input: dict[str, Any]
    writes: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    sent: bool = False  # it is a top-level Send that has yet to finish, so it can be edited


def tasks_of(history: History, stream: Stream | None, step: int) -> list[Task]:
    tasks = {
        each.task: Task(
            step,
            NodePath(each.node),
            each.task,
            each.status,
            input=history.read(history.input_refs(each)),
            writes=history.read(each.writes),
            error=each.error,
            traceback=each.traceback,
        )
        for each in history.executions(step=step)
        if each.node != EDIT
    }
    position = history.position()
    if step == position.step + 1:
        for task in _left_inside(history, step, position.inside):
            tasks[task.id] = task
        for task in _in_stream(history, step, stream) if stream else ():
            tasks[task.id] = replace(tasks.get(task.id, task), input=task.input, sent=task.sent)
    return list(tasks.values())


def _in_stream(history: History, step: int, stream: Stream) -> Iterator[Task]:
    codec = history.values.codec
    upcoming = [(NodePath(task.name), task) for task in stream.pending if task.name != START]
    upcoming += [(NodePath(each.scope.node), each.task) for each in stream.executions.paused]
    for node, task in upcoming:
        given = codec.loads(codec.dumps(as_fields(task.input)))  # a copy
        sent = internals.send_index(task) is not None and not node.is_nested
        yield Task(step, node, task.id, "pending", given, sent=sent)


def _left_inside(history: History, step: int, tasks: list[InnerTask]) -> Iterator[Task]:
    """Where a stop, an edit, a fork or a restart left the run. The checkpoint has the input."""
    checkpoints = {each.id: each for each in history.inner_checkpoints(step)} if tasks else {}
    for task in tasks:
        if saved := checkpoints.get(task.checkpoints[-1]):
            refs = saved.channels
            if task.send_index is None:
                given = history.read({k: v for k, v in refs.items() if internals.is_field(k)})
            else:
                given = as_fields(history.values.get(refs[internals.SENDS])[task.send_index].arg)
            yield Task(step, NodePath(task.node), task.id, "pending", given)


def as_frame(tasks: list[Task]) -> pd.DataFrame:
    return frame(({**vars(task), "node": str(task.node)} for task in tasks), COLUMNS)
