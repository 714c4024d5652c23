"""A request has many replies, one for each turn. This says which one a call gets.

A sampled request that recurs in a run takes a new turn, and so does any that is asked afresh.
A fork takes the turns that its parent took.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, count

from workbench.models.finishes import is_whole
from workbench.store.records import CallRecord


def is_answered(call: CallRecord) -> bool:
    """Whether its request was seen and its reply is whole, so that it can be given again."""
    return call.key is not None and is_whole(call.finish)


class Turns:
    def __init__(self, own: Iterable[CallRecord], parents: Iterable[CallRecord]) -> None:
        self._mutex = threading.Lock()
        self._taken: dict[str | None, dict[int, str]] = defaultdict(dict)  # each with its task
        for call in filter(is_answered, own):
            self._taken[call.key][call.details["turn"]] = call.task
        self._parents: dict[tuple[str | None, str], list[int]] = defaultdict(list)
        for call in parents:
            self._parents[call.key, call.details.get("lane", "")].append(call.details["turn"])

    def take(self, key: str, task: str, lane: str, known: Callable[[int], object] | None) -> int:
        """With `known`, a turn that has no reply yet, so that no other run's is replaced."""
        with self._mutex:
            taken = self._taken[key]
            if known is None:
                candidates = chain(self._parents[key, lane], count())
            else:
                candidates = chain(turn for turn in count() if not known(turn))
            turn = next(turn for turn in candidates if turn not in taken)
            taken[turn] = task
            return turn

    def unsampled(self, key: str, task: str, lane: str) -> int:
        """The first turn, unless this call or the one that it repeats was asked afresh."""
        own = self.last(key, task)
        return next(iter(self._parents[key, lane]), 0) if own is None else own

    def last(self, key: str, task: str) -> int | None:
        return next((n for n, own in reversed(self._taken[key].items()) if own == task), None)

    def give_back(self, key: str, turn: int) -> None:
        with self._mutex:
            self._taken[key].pop(turn, None)
