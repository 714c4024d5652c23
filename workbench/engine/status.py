"""Which status may follow which. No other module sets one.

    paused, failed     -> running   step() or resume()
    waiting            -> running   the same, once a question has its answer
    waiting            -> paused    every question is answered, or withdrawn by an edit
    running            -> paused    a step, a breakpoint, a hold, Stop, or the death of the process
    running            -> waiting, finished, failed
    any but running    -> paused, finished, failed    an edit, by what it makes run next

A finished run never runs again, unless an edit gives it a next node.
"""

from dataclasses import replace
from typing import Any

from workbench.errors import WorkbenchError
from workbench.history.position import Position
from workbench.models.policy import Hold

STOPPED = "Stopped."
TO_BE_ASKED_AGAIN = "The question may no longer hold after this change. The next step asks again."


def running(position: Position) -> Position:
    if position.status == "waiting" and not position.answers:
        raise WorkbenchError(
            "The run is waiting for an answer. See run.interrupts, then run.answer(...)."
        )
    return replace(position, status="running", message=None, held=None)


def paused(position: Position, message: str | None = None) -> Position:
    if message is None and position.withdrawn:
        message = TO_BE_ASKED_AGAIN
    return replace(position, status="paused", message=message, held=None)


def held(position: Position, hold: Hold) -> Position:
    message = f"Held. {hold} A fork is a rehearsal, so decide, and then go on:\n{hold.advice()}"
    return replace(position, status="paused", message=message, held=hold)


def recovered(position: Position) -> Position:
    """For a driver that has just taken the run's lock. If it was running, its driver died."""
    return paused(position) if position.status == "running" else position


def failed(position: Position, message: str) -> Position:
    return replace(position, status="failed", message=message)


def finished(position: Position, output: Any) -> Position:
    return replace(position, status="finished", message=None, held=None, output=output)


def waiting_if_asked(position: Position) -> Position:
    """After a waiting run's questions or answers have changed."""
    if position.status == "waiting" and not position.unanswered:
        return paused(position)
    return position


def at_rest(position: Position, *, ended: bool, goes_on: bool) -> Position:
    """After a stream came to rest, and did not fail, finish or get stopped."""
    if position.unanswered and (ended or position.status == "waiting"):
        return replace(position, status="waiting", message=None)
    if ended:
        return paused(position, "At a breakpoint inside a subgraph.")
    return replace(position, status="running", message=None) if goes_on else paused(position)


def forked(position: Position) -> Position:
    """Of a fork that is made where its original stands."""
    return position if position.status in ("finished", "waiting") else paused(position)


def rewound(position: Position, step: int, next: list[str]) -> Position:
    """Of a fork that is made at the end of an earlier step."""
    return Position(
        "paused",
        step,
        started=position.started,
        first=position.first,
        last=position.last,
        limit=position.limit,
        next=next,
        edited_input=position.edited_input,
    )
