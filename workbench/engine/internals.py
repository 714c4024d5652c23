"""What the engine reads of LangGraph's private state, in every version that it supports."""

from collections.abc import Iterable
from typing import Any

from langgraph._internal import _constants
from langgraph.types import Interrupt

PendingWrite = tuple[str, str, Any]  # task, channel, value

# These say what happened to a task. Any other write is its result.
FAILURE_CHANNELS = (_constants.ERROR, getattr(_constants, "ERROR_SOURCE_NODE", _constants.ERROR))
_STATUS_CHANNELS = (*FAILURE_CHANNELS, _constants.INTERRUPT, _constants.RESUME)


def finished_tasks(writes: Iterable[PendingWrite]) -> set[str]:
    return {task for task, channel, _ in writes if channel not in _STATUS_CHANNELS}


def open_questions(writes: list[PendingWrite]) -> dict[str, list[Interrupt]]:
    """By task. A task's last question stays in its writes after it has finished."""
    finished = finished_tasks(writes)
    return {
        task: list(asked)
        for task, channel, asked in writes
        if channel == _constants.INTERRUPT and task not in finished
    }
