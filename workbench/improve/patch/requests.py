"""Lays the calls of a replay beside those of the run that it repeats."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from workbench.models.calls.volatile_values import VOLATILE
from workbench.models.request import key_of
from workbench.models.scope import CURRENT
from workbench.models.turns import is_answered
from workbench.store.records import CallRecord

Place = tuple[int, str, str]  # of a node's execution: its step, its node and its lane
Slot = tuple[Place, int, int]  # of a timestamp or an id: which call there, and which value in it


class RepliesInOrder(dict[Any, CallRecord]):
    """Gives a call the reply that was given in its place, whatever it asks.

    So a replay goes on to its end, and shows every request that differs.
    """

    def __init__(self, calls: Iterable[CallRecord]) -> None:
        own = (call for call in calls if is_answered(call) and not call.details.get("inside_tools"))
        self._waiting = _by_place(own)

    def get(self, asked: Any, default: Any = None) -> Any:
        scope = CURRENT.get()
        assert scope is not None
        waiting = self._waiting[scope.step, scope.node, scope.lane]
        call = next((each for each in waiting if each.key == asked[0]), None)
        if call := call or next(iter(waiting), None):
            # It stays, for a node that runs again after a question.
            waiting.append(waiting.pop(waiting.index(call)))
        return call


def differences(wanted: list[CallRecord], sent: list[CallRecord]) -> Iterator[Slot]:
    """Where a timestamp or an id differs. For any other difference, the slot ends in -1."""
    theirs, ours = _by_place(wanted), _by_place(sent)
    for place in {**theirs, **ours}:
        first, second = (sorted(map(_parts, each[place])) for each in (theirs, ours))
        if [rest for rest, _ in first] != [rest for rest, _ in second]:
            yield place, 0, -1
            continue
        for call, ((_, old), (_, new)) in enumerate(zip(first, second, strict=True)):
            yield from ((place, call, n) for n in range(len(old)) if old[n] != new[n])


def _by_place(calls: Iterable[CallRecord]) -> dict[Place, list[CallRecord]]:
    places = defaultdict(list)
    for call in calls:
        places[call.step, call.node, call.details.get("lane", "")].append(call)
    return places


def _parts(call: CallRecord) -> tuple[str, list[str]]:
    """A request's key without its timestamps and ids, and those values."""
    request = dict(call.request)
    prompt = {name: request.pop(name, None) for name in ("messages", "prompt", "system")}
    text = json.dumps(prompt, sort_keys=True, ensure_ascii=False)
    return key_of(request, VOLATILE.sub("\0", text)), VOLATILE.findall(text)
