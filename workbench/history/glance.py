"""A run at one moment, for a view that is drawn again whenever the run moves."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from workbench.history.history import E, History, is_start
from workbench.history.position import Position
from workbench.store.blobs import is_stored
from workbench.store.events import Event, NoteEvent
from workbench.store.records import CallRecord, Entry, Json, StepRecord

T = TypeVar("T", bound=Entry)
FEW_STEPS = 8  # More than these are read faster in one go.
FEW_LISTS = 8


class Glance(History):
    """It reads only what is new since an `earlier` one, so what it gives must not be changed."""

    def __init__(self, history: History, earlier: "Glance | None" = None) -> None:
        self.store, self.id, self.values = history.store, history.id, history.values
        vars(self).update(origin=history.origin, structure=history.structure)
        self._standing = history.standing()
        self.classes: dict[str, type] = dict(self.values.codec.classes)
        self.decoded: dict[str, Any] = {}
        is_alike = earlier and earlier.classes == self.classes
        self._decoded_earlier = earlier.decoded if earlier and is_alike else {}
        self.lists: dict[str, list[str]] = dict(earlier.lists) if earlier else {}  # the last read
        self._refs: dict[int, dict[str, str]] = {}  # by step
        self._requests: dict[str, tuple[Any, Json]] = {}  # the last of each node, with its ref

        since = earlier.standing().step if earlier and earlier.id == self.id else None
        steps = self._standing.step + 2

        def journal(read: Callable[[History], Callable[..., list[T]]]) -> list[T]:
            """A run changes only the rows of its latest step and of the one under way."""
            if earlier is None or since is None or not 2 <= steps - since <= FEW_STEPS:
                return read(history)()
            settled = [each for each in read(earlier)() if each.step < since]
            return settled + [each for n in range(since, steps) for each in read(history)(step=n)]

        self._executions: list[StepRecord] = journal(lambda it: partial(it.executions, True))
        self._calls: list[CallRecord] = journal(lambda it: it.calls)
        events: list[Event] = journal(lambda it: partial(it.events, Event))
        self._events = [each for each in events if not isinstance(each, NoteEvent)]
        self._events += history.events(NoteEvent)  # Any step may have been given one.

    def standing(self) -> Position:
        return self._standing

    def executions(self, with_start: bool = False, **where: Any) -> list[StepRecord]:
        if where:
            return super().executions(with_start, **where)
        return [each for each in self._executions if with_start or not is_start(each)]

    def calls(self, **where: Any) -> list[CallRecord]:
        return super().calls(**where) if where else self._calls

    def events(self, kind: type[E], **where: Any) -> list[E]:
        if where:
            return super().events(kind, **where)
        return [each for each in self._events if isinstance(each, kind)]

    def refs(self, at: int) -> dict[str, str]:
        """A checkpoint grows with its graph, and is slow to read."""
        if at not in self._refs:
            self._refs[at] = super().refs(at)
        return self._refs[at]

    def read(self, refs: dict[str, str], lost: list[str] | None = None) -> dict[str, Any]:
        values = {}
        for name, ref in refs.items():
            if lost is None and (items := self.items(ref)):
                values[name] = list(map(self.item, items))
            else:
                values |= super().read({name: ref}, lost)
        return values

    def size(self, ref: str) -> int:
        items = self.items(ref)
        return sum(map(len, items)) + len(items) + 1 if items else super().size(ref)

    def items(self, ref: str) -> list[str] | None:
        """As `Values.items`. Of a list that has only grown, just the end is read."""
        items = self.lists.pop(ref, None)
        for earlier in reversed(self.lists) if items is None else ():
            added = self.store.blobs.appended(earlier, ref)
            if added and added[1]:
                items = [*self.lists[earlier], *(self.values.items(added[0]) or ())]
                break
        items = items or self.values.items(ref)
        if items and is_stored(ref):
            self.lists = dict([*self.lists.items(), (ref, items)][-FEW_LISTS:])
        return items

    def request(self, call: CallRecord) -> Json:
        """As `call.request`. Of a chat that has only grown, just the end is read."""
        earlier, request = self._requests.get(call.node, (None, {}))
        if earlier != call.request_ref:
            messages = []
            if added := self.store.blobs.appended(earlier, call.request_ref):
                with suppress(ValueError):  # The bracket was in a text.
                    messages = json.loads(added[0])
            is_chat = all(isinstance(each, dict) and "role" in each for each in messages)
            if messages and is_chat and "messages" in request:
                request = {**request, "messages": [*request["messages"], *messages]}
            else:
                request = call.request
            self._requests[call.node] = call.request_ref, request
        return request

    def item(self, ref: str) -> Any:
        """Of a list. It is decoded once, however many versions of the list are read."""
        if ref not in self.decoded:
            earlier = self._decoded_earlier
            self.decoded[ref] = earlier[ref] if ref in earlier else self.values.get(ref)
        return self.decoded[ref]
