"""The position of a run whose stream has come to rest."""

from dataclasses import replace

from workbench.engine import advice, status
from workbench.engine.stream import Report
from workbench.history.history import History
from workbench.history.position import InnerTask, Position
from workbench.models.policy import Hold


def position_after(
    history: History,
    before: Position,
    report: Report,
    hold: Hold | None,
    *,
    stopped: bool,
    goes_on: bool,
) -> Position:
    position = replace(before, output=None)
    if report.step is not None:
        position = _advanced(history, position, report, report.step)
    if hold:
        return status.held(position, hold)
    if report.error:
        return status.failed(position, advice.failure_message(report.error))
    if report.finished:
        return status.finished(position, report.output)
    if stopped or report.stopped:
        return status.paused(position, status.STOPPED)
    return status.at_rest(position, ended=report.ended, goes_on=goes_on)


def _advanced(history: History, before: Position, report: Report, step: int) -> Position:
    same_step = step == before.step
    # After a stop or a failure, the node will ask again for the answers that it had.
    delivered = report.ended and not report.stopped and not report.error
    open_ids = {each.id for each in report.questions} if same_step and not delivered else set()
    left_inside = before.inside if same_step else []
    if report.cut_short is not None:
        left_inside = report.cut_short
    inside = report.paused or _resumable(history, step, left_inside, report)
    return replace(
        before,
        started=True,
        step=step,
        first=report.progress.first,
        last=report.progress.last,
        limit=report.progress.limit,
        next=[task.node for task in report.paused] or _next_nodes(report, inside),
        inside=inside,
        questions=report.questions,
        answers={id: value for id, value in before.answers.items() if id in open_ids},
    )


def _resumable(
    history: History, step: int, tasks: list[InnerTask], report: Report
) -> list[InnerTask]:
    """A subgraph goes on where it was only if it, and those around it, saved checkpoints."""
    saved = {each.id for each in history.inner_checkpoints(step + 1)} if tasks else set()
    return [
        task for task in tasks if saved >= {*task.checkpoints} and task.around[0] in report.next
    ]


def _next_nodes(report: Report, inside: list[InnerTask]) -> list[str]:
    nodes: list[str] = []
    for id, node in report.next.items():
        nodes += [task.node for task in inside if task.around[0] == id] or [node]
    return nodes
