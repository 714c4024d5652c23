"""What the nodes of a step read. That takes a replay, which no repaint may wait for."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from workbench.engine.forks.observation import Observed
from workbench.run import Run
from workbench.views.debugger.panels import Panels

MOST_REPLAYS = 40  # steps, for a view of a whole run


class Replay(NamedTuple):
    seen: Sequence[Observed] = ()
    excuse: str = "not known"  # what to say of an execution that is not among those


def telling_steps(panels: Panels) -> tuple[int, ...]:
    """The steps worth a replay. Of a long run, those that take a new way come first."""
    rows = [
        row for step in range(panels.last + 2) for row in panels.executions[step] if row.address
    ]
    firsts: dict[tuple[str, ...], int] = {}
    for row in rows:
        firsts.setdefault((row.node, *row.routes), row.step)
    steps = dict.fromkeys([*firsts.values(), *(row.step for row in rows)])
    return tuple(sorted(list(steps)[:MOST_REPLAYS]))


def replayed(run: Run, *steps: int) -> Replay:
    """It blocks."""
    if run._driver.graph is None:
        return Replay(excuse="not known, since the run was opened without its graph")
    try:
        return Replay([seen for step in steps for seen in run._observed(step)])
    except Exception as error:  # The rest of the view is still worth showing.
        return Replay(excuse=f"not known, since the step could not be replayed: {error}")


class Replayer:
    """Does one replay at a time, in a thread, and then tells the run's views."""

    def __init__(self) -> None:
        self._latest: tuple[object, Replay] = None, Replay()
        self.is_busy = False
        self.count = 0  # of the replays that have ended

    def get(self, run: Run, *steps: int) -> Replay:
        if run.status == "running":
            return Replay(excuse="shown when the run pauses")
        key, (known, replay) = (run, run._history.row().revision, steps), self._latest
        if key == known:
            return replay

        def work() -> None:
            self._latest = key, replayed(run, *steps)
            self.count += 1
            self.is_busy = False
            run._driver.listeners.notify()

        if not self.is_busy:
            self.is_busy = True
            threading.Thread(target=work, daemon=True).start()
        return Replay(excuse="replaying…")
