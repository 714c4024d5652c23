"""What the nodes of a run did, over all the turns of its conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.engine.forks.replacement import writes_of
from workbench.history.history import EDIT
from workbench.run import Run, run_of


class Moment(NamedTuple):
    """A step of a turn. Step 0 is the edge that leads to the turn's first node."""

    turn: int  # from 0
    step: int


BEGINNING, FIRST_STEP = Moment(0, 0), Moment(0, 1)


@dataclass(frozen=True, eq=False)
class Execution:
    """What one node did in one step of a run."""

    at: Moment
    address: str
    task: str
    node: str
    finished: bool
    writes: dict[str, Any]
    routes: tuple[str, ...]
    goto: Any  # where the node itself chose to go

    @property
    def step(self) -> int:
        return self.at.step

    @property
    def key(self) -> tuple[int, str]:
        """The same in a fork."""
        return self.at.turn, self.address


def turns_of(run: Run) -> list[Run]:
    """The oldest first. One that is not open yet is opened with this run's graph."""
    return [run_of(run._registry, each, run._driver.graph) for each in run._history.turns()]


def executions_of(turns: Sequence[Run]) -> dict[tuple[int, str], Execution]:
    """By key, as each ended last. A node inside a subgraph comes before the one around it."""
    found: dict[tuple[int, str], Execution] = {}
    for turn, history in enumerate(run._history for run in turns):
        for record in history.executions():
            if record.node != EDIT:
                execution = Execution(
                    Moment(turn, record.step),
                    record.address or f"{record.step} {record.node}",
                    record.task,
                    record.node,
                    record.status == "finished",
                    history.read(record.writes),
                    tuple(record.routes),
                    writes_of(history, record).goto if record.gotos else (),
                )
                found.pop(execution.key, None)
                found[execution.key] = execution
    return found


def is_edited(run: Run) -> bool:
    turns = run._history.turns()
    return any(each.node == EDIT for turn in turns for each in turn.executions())
