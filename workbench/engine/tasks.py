"""The tasks of one step: what each was given, and what it wrote."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from langgraph.constants import START

from workbench.engine.execution import as_fields
from workbench.engine.launch import Launch
from workbench.history.frames import PLACE, frame
from workbench.history.history import EDIT, History, Row
from workbench.node_path import NodePath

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
    sent: bool = False  # it is a Send that has yet to finish, so its payload can be edited


def input_refs(history: History, row: Row) -> dict[str, str]:
    """A plain node reads the blackboard. Only a Send's or a subgraph's input is stored apart."""
    return history.refs(row.step - 1) if row.input is None else dict(row.input)


def tasks_of(history: History, launch: Launch | None, step: int) -> list[Task]:
    tasks = {
        row.task: Task(
            step,
            NodePath(row.node),
            row.task,
            row.status,
            input=history.read(input_refs(history, row)),
            writes=history.read(row.writes),
            error=row.error,
            traceback=row.traceback,
        )
        for row in history.executions(step=step)
        if row.node != EDIT
    }
    if step == history.step + 1 and launch and hasattr(launch, "loop"):
        codec = history.values.codec
        upcoming = [(task.name, task) for task in launch.pending]
        for node, task in upcoming + [(each.scope.node, each.task) for each in launch.gated]:
            if node != START:
                given = codec.loads(codec.dumps(as_fields(task.input)))
                known = tasks.get(task.id, Task(step, NodePath(node), task.id, "pending", given))
                tasks[task.id] = replace(known, input=given, sent=task.path[0] == "__pregel_push")
    return list(tasks.values())


def task_records(driver: Any, step: int) -> list[dict[str, Any]]:
    return [vars(task) for task in driver.tasks(step)]


def as_frame(tasks: list[Task]) -> pd.DataFrame:
    return frame(({**vars(task), "node": str(task.node)} for task in tasks), COLUMNS)
