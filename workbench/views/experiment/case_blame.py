"""The Blame button of a lost case: a search that runs in a thread, shows progress and can stop."""

import sys
import threading
from collections.abc import Callable

from workbench.blame.budget import Meter
from workbench.blame.losses import Loss, blame_loss
from workbench.blame.search import Blame
from workbench.experiments.experiment import Experiment


class BlameJob(Meter):
    """`changed` is called from its thread: at each fork, and once more when it has ended."""

    def __init__(
        self, experiment: Experiment, loss: Loss, changed: Callable[["BlameJob"], object]
    ) -> None:
        super().__init__(sys.maxsize, "Blame")  # With a budget, a search checks it at every step.
        self.progress = "starting"
        self.result: Blame | Exception | None = None
        self._changed = changed
        self.thread = threading.Thread(target=self._search, args=[experiment, loss], daemon=True)

    def _search(self, experiment: Experiment, loss: Loss) -> None:
        try:
            self.result = blame_loss(experiment, loss, experiment.scorers, self)
        except Exception as error:  # In a thread it would appear nowhere.
            self.result = error
        self._changed(self)

    def stop(self) -> None:
        """It ends after the step under way, since no work fits in this budget."""
        self.budget = -1

    def show(self, words: str) -> None:
        self.progress = f"{words}; {self.spent.tokens:,} tokens"
        self._changed(self)
