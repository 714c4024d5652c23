"""The requests that the service has accepted."""

import time
from collections.abc import Collection
from dataclasses import asdict, replace

import sqlalchemy as sa

from workbench.store.records import NodeTime, RequestFigures, RequestRecord, RequestState
from workbench.store.sql.connection import Database
from workbench.store.sql.statements import Parameters
from workbench.store.sql.tables import requests, runs, steps

_ALL = sa.select(requests)
_ONE = _ALL.where(requests.c.run == sa.bindparam("id"))
_SERVED = requests.c.kind != "trial"
_ENDED = _ALL.where(_SERVED, requests.c.state.in_(("done", "dead")))


class Requests:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, request: RequestRecord) -> bool:
        """False if there is one already with its run or its key."""
        with self._db.transaction():
            if self.find(request.run):
                return False
            self._db.add(requests, asdict(request))
            return self.find(request.run) is not None

    def find(self, run: str) -> RequestRecord | None:
        return next(iter(self._select(_ONE, {"id": run})), None)

    def is_callers(self, run: str) -> bool:
        """Whether the run answers a caller of the service, and is no experiment's."""
        request = self.find(run)
        return request is not None and request.kind != "trial"

    def with_key(self, key: str) -> RequestRecord | None:
        return next(iter(self._select(_ALL.filter_by(key=key))), None)

    def move(self, read: RequestRecord, moved: RequestRecord) -> RequestRecord | None:
        """Only from the state and round that were read, so that a request ends just once."""
        moved = replace(moved, updated=time.time())
        same = requests.update().filter_by(run=read.run, state=read.state, round=read.round)
        return moved if self._db.write(same.values(asdict(moved))) else None

    def drop(self, run: str) -> None:
        self._db.write(requests.delete().filter_by(run=run))

    def of_thread(self, thread: str) -> list[RequestRecord]:
        return self._select(_ALL.filter_by(thread=thread).order_by(requests.c.created))

    def latest(self, state: RequestState, limit: int) -> list[RequestRecord]:
        newest_first = _ALL.filter_by(state=state).order_by(requests.c.updated.desc())
        return self._select(newest_first.limit(limit))

    def answered(self) -> list[RequestRecord]:
        """Those that are marked as waiting, though their run no longer is."""
        waiting = _ALL.filter_by(state="waiting").join(runs, runs.c.id == requests.c.run)
        return self._select(waiting.where(runs.c.status != "waiting"))

    def idle(self, states: Collection[RequestState], since: float) -> list[RequestRecord]:
        unmoved = _ALL.where(requests.c.state.in_(states), requests.c.updated < since)
        return self._select(unmoved.order_by(requests.c.created))

    def served(self) -> list[RequestRecord]:
        """All but experiments' trials, which the methods below leave out too."""
        return self._select(_ALL.where(_SERVED).order_by(requests.c.created))

    def ended_after(self, moment: float) -> list[RequestRecord]:
        return self._select(_ENDED.where(requests.c.updated > moment))

    def ended_before(self, moment: float, limit: int) -> list[RequestRecord]:
        """The latest `limit` of them."""
        earlier = _ENDED.where(requests.c.updated < moment).order_by(requests.c.updated.desc())
        return self._select(earlier.limit(limit))

    def counts(self, states: Collection[RequestState]) -> dict[str, int]:
        counts = sa.select(requests.c.state, sa.func.count())
        counts = counts.where(_SERVED, requests.c.state.in_(states)).group_by(requests.c.state)
        return dict.fromkeys(states, 0) | {row[0]: row[1] for row in self._db.rows(counts)}

    def node_times(self, ended_after: float) -> list[NodeTime]:
        recent = _ENDED.where(requests.c.updated > ended_after).subquery()
        node = (recent.c.pipeline, steps.c.node)
        means = sa.select(*node, sa.func.avg(steps.c.seconds))
        means = means.join(steps, steps.c.run == recent.c.run).group_by(*node)
        return [NodeTime(*row) for row in self._db.rows(means)]

    def _select(
        self, query: sa.Executable, values: Parameters | None = None
    ) -> list[RequestRecord]:
        return [
            RequestRecord(
                **row._asdict() | {"figures": row.figures and RequestFigures(**row.figures)}
            )
            for row in self._db.rows(query, values)
        ]
