"""A sampled request has many replies, one for each turn. This says which one a call gets.

A request that recurs in a run takes a new turn. A fork takes the turns that its parent took.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import sqlalchemy as sa

from workbench.store.database import Store
from workbench.store.tables import calls

_ANSWERED = (
    sa.select(calls.c.key, calls.c.task, calls.c.details)
    .where(calls.c.run == sa.bindparam("run"), calls.c.key.is_not(None))
    .where(calls.c.finish.in_(("stop", "length")))
    .order_by(calls.c.id)
)


class Turns:
    def __init__(self, store: Store, run: str, parents: Iterable[Any]) -> None:
        self._mutex = threading.Lock()
        self._taken: dict[str, dict[int, str]] = defaultdict(dict)  # each with its task
        for call in store.rows(_ANSWERED, {"run": run}):
            self._taken[call.key][call.details["turn"]] = call.task
        self._parents: dict[tuple[str, str], list[int]] = defaultdict(list)
        for call in parents:
            self._parents[call.key, call.details.get("lane", "")].append(call.details["turn"])

    def take(self, key: str, task: str, lane: str, known: Callable[[int], object] | None) -> int:
        """With `known`, a turn that has no reply yet, so that no other run's is replaced."""
        with self._mutex:
            taken = self._taken[key]
            same = [] if known else [n for n in self._parents[key, lane] if n not in taken]
            new = (n for n in count() if n not in taken and not (known and known(n)))
            taken[turn := same[0] if same else next(new)] = task
            return turn

    def last(self, key: str, task: str) -> int | None:
        return next((n for n, own in reversed(self._taken[key].items()) if own == task), None)

    def give_back(self, key: str, turn: int) -> None:
        with self._mutex:
            self._taken[key].pop(turn, None)
