"""The tasks of one step: what each was given, and what it wrote."""

from typing import Any

import pandas as pd
from langgraph.constants import START

from workbench.engine.driver import Driver
from workbench.engine.execution import as_fields
from workbench.history.frames import PLACE, frame
from workbench.history.history import EDIT, History, Row

COLUMNS = {**PLACE, "id": "str", "status": "str", "input": "object", "writes": "object"}
COLUMNS |= {"error": "str", "traceback": "str"}


def input_refs(history: History, row: Row) -> dict[str, str]:
    """A plain node reads the blackboard. Only a Send's or a subgraph's input is stored apart."""
    return history.refs(row.step - 1) if row.input is None else dict(row.input)


def task_records(driver: Driver, step: int) -> list[dict[str, Any]]:
    history, launch = driver.history, driver.launch
    records = {
        row.task: {
            **row._asdict(),
            "id": row.task,
            "input": history.read(input_refs(history, row)),
            "writes": history.read(row.writes),
        }
        for row in history.executions(step=step)
        if row.node != EDIT
    }
    if step == history.step + 1 and launch and hasattr(launch, "loop"):
        codec = history.values.codec
        upcoming = [(task.name, task) for task in launch.pending]
        for node, task in upcoming + [(each.scope.node, each.task) for each in launch.gated]:
            if node != START:
                given = codec.loads(codec.dumps(as_fields(task.input)))
                record = {"step": step, "node": node, "id": task.id, "status": "pending"}
                record = records.setdefault(task.id, {**record, "writes": {}})
                record |= {"input": given, "sent": task.path[0] == "__pregel_push"}
    return list(records.values())


def tasks(driver: Driver, step: int) -> pd.DataFrame:
    return frame(task_records(driver, step), COLUMNS)
