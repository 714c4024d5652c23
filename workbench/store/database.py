"""A store, and the way to each kind of record in it."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from workbench.errors import StoreError, WorkbenchWarning
from workbench.store import deletion, migration
from workbench.store.blobs import Blobs
from workbench.store.checkpoints import Checkpoints, Writes
from workbench.store.encoding import secrets
from workbench.store.encoding.codec import Codec
from workbench.store.experiments import Experiments, Judgements, Trials
from workbench.store.journals import Calls, Events, Steps
from workbench.store.replies import Replies
from workbench.store.requests import Requests
from workbench.store.runs import Runs
from workbench.store.sql.connection import Database


class Store(Database):
    """A SQLite file or a PostgreSQL database, brought up to this version's format."""

    def __init__(self, location: str | Path) -> None:
        super().__init__(location)
        # By run. What cannot be stored lives in its codec, for as long as something has it open.
        self.codecs: WeakValueDictionary[str, Codec] = WeakValueDictionary()
        # What `Values.withhold` keeps out of the database, by token.
        self.secrets: dict[str, Any] = secrets.learn_environment()
        self.blobs = Blobs(self)
        self.checkpoints = Checkpoints(self)
        self.writes = Writes(self)
        self.steps = Steps(self)
        self.calls = Calls(self, self.blobs)
        self.events = Events(self, self.blobs, self.codecs)
        self.runs = Runs(self, self.calls, self.events)
        self.replies = Replies(self, self.blobs)
        self.experiments = Experiments(self)
        self.trials = Trials(self)
        self.judgements = Judgements(self)
        self.requests = Requests(self)
        try:
            migration.upgrade(self)
        except BaseException:
            self.close()
            raise

    def delete(self, ids: Collection[str], *, replies: bool = False, shrink: bool = True) -> None:
        """Delete runs and experiments, with all that they own. Either all go or none does.

        Without `shrink` it is quick, and their values and replies stay until the next deletion.
        """
        with self.writing(alone=True):
            deletion.delete(self, ids)
            if replies:
                self.replies.clear()
            if not shrink:
                return
            self.replies.keep_used()
            deletion.sweep(self)
        try:
            self.vacuum()
        except StoreError as error:
            warnings.warn(
                f"The deletion is done, but {self} could not be made smaller: "
                f"{getattr(error.__cause__, 'orig', error.__cause__)}. New runs will reuse the "
                "space. To give it back, make room for a copy of the file and call bench.delete().",
                WorkbenchWarning,
                stacklevel=3,
            )
