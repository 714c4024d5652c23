"""A graph's own `interrupt_before` and `interrupt_after`, where nobody is at a debugger.

There the run waits, as at an `interrupt()`, on a question of ours. Only a yes lets it go on.
"""

from dataclasses import replace
from typing import Any

from langgraph.types import Interrupt

from workbench.engine import questions, status
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.position import Position
from workbench.history.structure import Graph
from workbench.models.request import key_of

# LangGraph must take it for the id of a question, or the answer would go to the next one.
_ID_PREFIX = "a990ba1" * 2
_IN_SUBGRAPH = status.at_rest(Position(), ended=True, goes_on=False).message


class Declined(WorkbenchError):
    """The answer was not yes. The run goes on waiting."""


def waits(history: History, graph: Graph | None) -> bool:
    """Make a run that is at rest wait, if it stands at a breakpoint that has had no yes."""
    with history.store.locks.hold(f"Run {history.id}"):
        position = history.position()
        asked = [each for each in position.questions if each.id.startswith(_ID_PREFIX)]
        question = asked[0] if asked else _question_at(history, graph, position)
        if question is None:
            return False
        given = questions.answers_given(history, after_step=position.step)
        if any(each.question.id == question.id and _is_yes(each.value) for each in given):
            if asked:
                history.move(replace(position, questions=[], answers={}))
            return False
        asking = replace(position, questions=[question], answers={})
        history.move(status.at_rest(asking, ended=True, goes_on=False))
    if question.id in position.answers:
        raise Declined(f"Not approved, so the run has not gone on. It asked: {question.value}")
    return True


def _question_at(history: History, graph: Graph | None, position: Position) -> Interrupt | None:
    if graph is None or position.status != "paused" or position.questions:
        return None
    upcoming = ", ".join(dict.fromkeys(position.next))
    if position.message == _IN_SUBGRAPH:
        place = [each.id for each in history.inner_checkpoints(position.step + 1)]
        return _question(f"The graph stops inside {upcoming}.", place)
    before = history.structure.named(graph.interrupt_before_nodes)
    if stops := [node for node in dict.fromkeys(position.next) if node in before]:
        return _question(f"The graph stops before {', '.join(stops)}.", position.step)
    after = history.structure.named(graph.interrupt_after_nodes)
    ran = history.executions(step=position.step, status="finished") if after else []
    if stops := list(dict.fromkeys(each.node for each in ran if each.node in after)):
        return _question(f"The graph stops after {', '.join(stops)}.", position.step)
    return None


def _question(where: str, place: object) -> Interrupt:
    id = (_ID_PREFIX + key_of(place))[:32]
    return Interrupt(f"{where} Answer yes to go on.", id=id)


def _is_yes(answer: Any) -> bool:
    return answer is True or (isinstance(answer, str) and answer.strip().lower() in ("y", "yes"))
