"""Questions from `interrupt()`, and their answers. An answer only reaches what it was given for."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from langgraph.types import Interrupt

from workbench.engine import status
from workbench.engine.tasks import internals, open_step
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.position import Answer, Position
from workbench.store.encoding.fingerprint import value_key
from workbench.store.events import AnswerEvent
from workbench.store.records import Place


def answered(history: History, position: Position, value: Any, id: str | None) -> Position:
    """A withdrawn question can be answered too. That holds if it is asked again unchanged."""
    withdrawn = {each.question.id: each for each in position.withdrawn}
    ids = [*(question.id for question in position.questions), *withdrawn]
    given = {*position.answers, *(each.question.id for each in position.prepared)}
    unanswered = [each for each in ids if each not in given] or ids
    if not ids:
        raise WorkbenchError("The run is not waiting for an answer.")
    if id is None and len(unanswered) > 1:
        raise WorkbenchError(f"Several questions are open. Pass one id= of {unanswered}.")
    if id is not None and id not in ids:
        raise WorkbenchError(f"No open question has the id {id!r}. The ids are {ids}.")
    id = id or unanswered[0]
    if id in withdrawn:
        others = [each for each in position.prepared if each.question.id != id]
        return replace(position, prepared=[*others, replace(withdrawn[id], value=value)])
    asked = _asked(history, position)[id]
    place = Place(history.id, position.step + 1, asked.node)
    history.store.events.add(place, AnswerEvent(address=asked.address), [asked.question, value])
    return status.waiting_if_asked(replace(position, answers={**position.answers, id: value}))


def answers_given(history: History, after_step: int) -> list[Answer]:
    """Those of the later steps. One that was corrected before it was delivered is left out."""
    answers: dict[object, Answer] = {}
    for event in history.events(AnswerEvent):
        if event.step > after_step:
            question, value = history.store.events.value(event)
            key = (question.id, _text(history, question))
            answers[key] = Answer(event.node, event.address, question, value)
    return list(answers.values())


def prepare_answers(history: History, like: History) -> None:
    position = history.position()
    if answers := answers_given(like, position.step):
        history.move(replace(position, prepared=answers))


def with_prepared_answers(history: History, position: Position) -> Position:
    """Answer each open question for which an answer is prepared."""
    if not position.prepared:
        return position
    for id, asked in _asked(history, position).items():
        text = _text(history, asked.question)
        fitting = [
            each
            for each in position.prepared
            if each.node == asked.node and _text(history, each.question) == text
        ]
        if fitting:
            best = max(fitting, key=lambda a: (a.question.id == id, a.address == asked.address))
            left = [each for each in position.prepared if each is not best]
            position = replace(position, withdrawn=[], prepared=left)
            position = answered(history, position, best.value, id)
    return position


def settled(position: Position) -> Position:
    """The withdrawn questions have been asked again, or will not be."""
    lasting = [each for each in position.prepared if not each.provisional]
    return replace(position, withdrawn=[], prepared=lasting)


def withdraw(
    history: History, position: Position, tasks: open_step.Tasks | None = None
) -> Position:
    """Have these top-level tasks, or all, ask again. The answers that they had are dropped."""
    step = position.step + 1
    writes = history.store.writes.of(history.id, step=step)
    namespaces = open_step.namespaces(history, step, tasks)
    theirs = [w for w in writes if tasks is None or w.task in tasks or w.ns in namespaces]
    finished = internals.finished_tasks((w.task, w.channel, None) for w in theirs)
    asking = {w.task for w in theirs if w.channel in (internals.INTERRUPT, internals.RESUME)}
    withdrawn = _asked(history, position, asking - finished)
    history.store.writes.drop(history.id, step, list(asking - finished))
    earlier = [each for each in position.withdrawn if each.question.id not in withdrawn]
    position = replace(
        settled(position),  # An answer that was prepared before this change is void too.
        questions=[each for each in position.questions if each.id not in withdrawn],
        answers={id: value for id, value in position.answers.items() if id not in withdrawn},
        withdrawn=[*earlier, *withdrawn.values()],
    )
    return status.waiting_if_asked(position)


def _asked(
    history: History, position: Position, tasks: Collection[str] | None = None
) -> dict[str, Answer]:
    """The open questions, or those of some tasks, each with who asked it and no value yet."""
    step = position.step + 1
    askers = {
        question.id: write.task
        for write in history.store.writes.of(history.id, step=step)
        if write.channel == internals.INTERRUPT and not write.ns
        for question in history.values.get(write.value)
    }
    executions = {each.task: each for each in history.executions(step=step)}
    asked = {}
    for question in position.questions:
        task = askers.get(question.id, "")
        if tasks is None or task in tasks:
            execution = executions.get(task)
            node, address = (execution.node, execution.address) if execution else ("", None)
            asked[question.id] = Answer(node, address, question, None, provisional=True)
    return asked


def _text(history: History, question: Interrupt) -> str:
    return value_key(question.value, history.values.codec)
