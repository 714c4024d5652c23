"""The step under way: which rows belong to one of its tasks, and starting that task again."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from workbench.history.history import History
from workbench.store.tables import checkpoints, steps, writes

Tasks = Mapping[str, str]  # each top-level task's node, by its id


def _namespaces(history: History, step: int, tasks: Tasks | None = None) -> set[str]:
    """Of the subgraphs that ran in `step`, or just those inside `tasks`."""
    found = {row.ns for row in history.inner_checkpoints(step)}
    if tasks is None:
        return found
    # A subgraph that remembers its last call is filed under its node alone.
    owners = {*tasks.values(), *(f"{node}:{id}" for id, node in tasks.items())}
    return {ns for ns in found if ns.partition("|")[0] in owners}


def _drop(history: History, step: int, namespaces: set[str]) -> None:
    for table in (checkpoints, writes):
        rows = table.delete().filter_by(run=history.id, step=step)
        history.store.write(rows.where(table.c.ns.in_(namespaces)))


def restart(history: History, step: int, tasks: Tasks) -> None:
    """Drop these tasks' results, questions and subgraphs, since their input has changed."""
    place = {"run": history.id, "step": step}
    _drop(history, step, _namespaces(history, step, tasks))
    history.store.write(writes.delete().filter_by(**place).where(writes.c.task.in_(tasks)))
    theirs = steps.update().filter_by(**place, status="finished").where(steps.c.task.in_(tasks))
    history.store.write(theirs.values(status="stopped", writes={}, routes=[]))


def restart_subgraphs(history: History, step: int) -> None:
    """Have those that are under way begin again, since their code has changed."""
    done = {row.task: row.node for row in history.executions(step=step, status="finished")}
    _drop(history, step, _namespaces(history, step) - _namespaces(history, step, done))


def rows_of(table: sa.Table, history: History, step: int, task: str, node: str) -> Any:
    """The condition for a journal's rows of that task, and of the subgraphs inside it."""
    others = _namespaces(history, step) - _namespaces(history, step, {task: node})
    saved = sa.select(writes.c.task).filter_by(run=history.id, step=step)
    inside = table.c.node.startswith(f"{node}/", autoescape=True)
    if "/" not in node:  # Several Sends can be in the same subgraph.
        inside &= table.c.task.not_in(saved.where(writes.c.ns.in_(others)))
    return (table.c.step == step) & ((table.c.task == task) | inside)
