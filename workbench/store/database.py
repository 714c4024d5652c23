"""A store, and the way to each kind of record in it."""

from pathlib import Path

from workbench.store.checkpoints import Checkpoints, Writes
from workbench.store.connection import Database
from workbench.store.experiments import Experiments, Ratings, Trials
from workbench.store.journals import Calls, Events, Steps
from workbench.store.replies import Replies
from workbench.store.runs import Runs


class Store(Database):
    """A SQLite file or a PostgreSQL database, brought up to this version's format."""

    def __init__(self, location: str | Path) -> None:
        super().__init__(location)
        self.runs = Runs(self)
        self.checkpoints = Checkpoints(self)
        self.writes = Writes(self)
        self.steps = Steps(self)
        self.calls = Calls(self)
        self.events = Events(self)
        self.replies = Replies(self)
        self.experiments = Experiments(self)
        self.trials = Trials(self)
        self.ratings = Ratings(self)
