"""What the nodes of a step read. That takes a replay, which no repaint may wait for."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from workbench.engine.forks.observation import Observed
from workbench.run import Run


class Replay(NamedTuple):
    seen: Sequence[Observed] = ()
    excuse: str = "not known"  # what to say of an execution that is not among those


def replayed(run: Run, step: int) -> Replay:
    """It blocks."""
    if run._driver.graph is None:
        return Replay(excuse="not known, since the run was opened without its graph")
    try:
        return Replay(run._observed(step))
    except Exception as error:  # The rest of the view is still worth showing.
        return Replay(excuse=f"not known, since the step could not be replayed: {error}")


class Replayer:
    """Replays one step at a time in a thread, and then tells the run's views."""

    def __init__(self) -> None:
        self._latest: tuple[object, Replay] = None, Replay()
        self.is_busy = False
        self.count = 0  # of the replays that have ended

    def get(self, run: Run, step: int) -> Replay:
        if run.status == "running":
            return Replay(excuse="shown when the run pauses")
        key, (known, replay) = (run, run._history.row().revision, step), self._latest
        if key == known:
            return replay

        def work() -> None:
            self._latest = key, replayed(run, step)
            self.count += 1
            self.is_busy = False
            run._driver.listeners.notify()

        if not self.is_busy:
            self.is_busy = True
            threading.Thread(target=work, daemon=True).start()
        return Replay(excuse="replaying the step…")
