"""A run's long-term memory: the LangGraph store that its nodes see.

A real run uses the store that its graph was compiled with. A rehearsal, and a run that is given a
store, work on a copy. Each read and each change is an event, so a fork has the changes of the steps
that it shares and no others.
"""

import asyncio
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, starmap
from math import inf
from typing import Any, NamedTuple

from langgraph.store.base import BaseStore, GetOp, IndexConfig, Item, Op, PutOp, Result, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from workbench.common import loop
from workbench.engine.tasks import internals
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.models.scope import CURRENT, INSIDE_TOOLS, Stopped
from workbench.rehearsal import hold
from workbench.store.events import MemoryChange, MemoryRead
from workbench.store.records import Place

_PAGE = 100_000


class Entry(NamedTuple):
    """An item, or its deletion. It is stored as a plain tuple."""

    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any] | None = None  # None if it was deleted
    dates: tuple[datetime, datetime] | None = None  # created, updated
    vectors: internals.Vectors | None = None


@dataclass(frozen=True)
class Snapshot:
    """What a store held at one moment. Take one to start many runs from it."""

    entries: list[Entry]
    index_config: IndexConfig | None
    supports_ttl: bool

    def as_data(self) -> dict[str, Any]:
        entries = [tuple(entry) for entry in self.entries]
        indexed = bool(self.index_config)
        return {"entries": entries, "indexed": indexed, "ttl": self.supports_ttl, "reads": True}


def snapshot(store: BaseStore | Snapshot) -> Snapshot:
    if isinstance(store, Snapshot):
        return store
    if not isinstance(store, BaseStore):
        raise WorkbenchError(
            "store= takes a LangGraph store, such as InMemoryStore(), "
            f"not a {type(store).__name__}."
        )
    index: IndexConfig | None = getattr(store, "index_config", None)
    items = _all_items(store)
    embedded = store if isinstance(store, InMemoryStore) else InMemoryStore(index=index)
    if index and embedded is not store:  # A database does not hand out its embeddings.
        embedded.batch([PutOp(item.namespace, item.key, item.value) for item in items])
    return Snapshot([_entry(embedded, item) for item in items], index, store.supports_ttl)


def _all_items(store: BaseStore) -> list[Item]:
    items: list[Item] = []
    while len(items) % _PAGE == 0:
        search = [SearchOp((), limit=_PAGE, offset=len(items), refresh_ttl=False)]
        if isinstance(store, AsyncBatchedBaseStore):
            page: Any = loop.run_apart(store.abatch(search))[0]
        else:
            page = store.batch(search)[0]
        if not page:
            break
        items += page
    return items


def _entry(store: BaseStore, item: Item) -> Entry:
    dates = (item.created_at, item.updated_at)
    vectors = internals.vectors_of(store, item) if isinstance(store, InMemoryStore) else None
    return Entry(item.namespace, item.key, deepcopy(item.value), dates, vectors)


def as_found_by(run: History, now: Snapshot) -> Snapshot:
    """The user's own store, turned back to what a real run found in it.

    Items that the run never touched are as they are now, unless they were made after it began.
    """
    first = run.store.runs.get([run.id, *run.ancestors()][-1])
    began = datetime.fromtimestamp(first.created, UTC)
    older = (each for each in now.entries if each.dates and each.dates[0].astimezone() <= began)
    seen = [run.store.events.value(event) or () for event in reversed(run.events(MemoryRead))]
    entries = [*older, *starmap(Entry, chain.from_iterable(seen))]
    return replace(now, entries=list({each[:2]: each for each in entries}.values()))


def as_left_by(rehearsal: History, graph: Graph) -> Snapshot | None:
    """The copy of the graph's own store. None if the run has a store among its setup."""
    if graph.store is None or "store" in rehearsal.origin.setup:
        return None
    first = _as_original_found(rehearsal, graph.store)
    return replace(first, entries=[*first.entries, *starmap(Entry, changes_of(rehearsal))])


def _as_original_found(fork: History, store: BaseStore) -> Snapshot:
    """A real fork that took over has the reads of the run before it too."""
    line = (History(fork.store, run) for run in [fork.id, *fork.ancestors()])
    real = [each for each in line if "real" in each.origin.setup or each.origin.forked_at is None]
    return as_found_by(real[0] if real else fork, snapshot(store))


def changes_of(history: History, before: float = inf) -> list[tuple[Any, ...]]:
    """What the run, and those that it follows, did to their store."""
    events = [event for event in history.events(MemoryChange) if event.step < before]
    own = map(history.store.events.value, events)
    return [*(history.setup("store_changes") or ()), *own]


def contents_before(history: History, step: int) -> list[tuple[Any, ...]]:
    """The namespace, key and value of each item that a step read, as it was when that began."""
    start = history.setup("store")
    stored = (*start["entries"], *changes_of(history, before=step))
    values = {(entry.namespace, entry.key): entry.value for entry in starmap(Entry, stored)}
    # A run of an earlier release does not say what it read, so it gives only what it wrote.
    reads = (event.items for event in history.events(MemoryRead, step=step))
    read = {(tuple(namespace), key) for namespace, key in chain.from_iterable(reads)}
    if not start.get("reads"):
        read = {(each[0], each[1]) for each in changes_of(history)}
    values = {place: value for place, value in values.items() if place in read}
    return [(*place, value) for place, value in values.items() if value is not None]


def store_for(
    history: History, graph: Graph, given: BaseStore | Snapshot | None, *, is_real: bool
) -> BaseStore | None:
    if start := history.setup("store"):
        index = getattr(given or graph.store, "index_config", None)
        entries, lacks_index = start["entries"], start["indexed"] and not index
        first = Snapshot(list(starmap(Entry, entries)), index, start["ttl"])
        return _RunStore(history, _filled(first, changes_of(history)), lacks_index=lacks_index)
    if graph.store is None:
        return None
    if is_real:
        is_async = isinstance(graph.store, AsyncBatchedBaseStore)
        own = _AsyncStore(graph.store) if is_async else graph.store
        return _RunStore(history, own, is_users=True)
    first = _as_original_found(history, graph.store)
    return _RunStore(history, _filled(first, changes_of(history)))


class _Copy(InMemoryStore):
    """Nothing in it expires."""

    __slots__ = ("supports_ttl",)


def copy_of(store: BaseStore) -> BaseStore:
    return _filled(snapshot(store))


def _filled(start: Snapshot, changes: Iterable[tuple[Any, ...]] = ()) -> InMemoryStore:
    store = _Copy(index=start.index_config)
    store.supports_ttl = start.supports_ttl
    for namespace, key, value, dates, vectors in (*start.entries, *changes):
        if value is None or dates is None:
            store.delete(namespace, key)
            continue
        item = Item(
            value=value, key=key, namespace=namespace, created_at=dates[0], updated_at=dates[1]
        )
        if vectors is None:  # A database does not hand out its embeddings.
            store.put(namespace, key, value)
            vectors = internals.vectors_of(store, item)
        internals.insert_item(store, item, vectors)
    return store


class _RunStore(BaseStore):
    """Records what is read from `items`, and what is changed there."""

    def __init__(
        self,
        history: History,
        items: BaseStore,
        *,
        is_users: bool = False,
        lacks_index: bool = False,
    ) -> None:
        self.supports_ttl, self.ttl_config = items.supports_ttl, items.ttl_config
        self._history, self._items = history, items
        self._is_users, self._lacks_index = is_users, lacks_index

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_items"), name)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops, looks = self._checked(ops)
        with hold.lifted():  # It may call a model for embeddings.
            self._record_reads(looks, self._items.batch(looks) if looks and self._is_users else [])
            results = self._items.batch(ops)
            self._record_reads(ops, results)
            self._record_changes(looks, self._items.batch(looks) if looks else [])
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops, looks = self._checked(ops)
        with hold.lifted():
            if looks and self._is_users:
                self._record_reads(looks, await self._items.abatch(looks))
            results = await self._items.abatch(ops)
            self._record_reads(ops, results)
            self._record_changes(looks, await self._items.abatch(looks) if looks else [])
        return results

    def _checked(self, ops: Iterable[Op]) -> tuple[list[Op], list[GetOp]]:
        """With a look at each item that they change."""
        if (node := CURRENT.get()) and node.stopped.is_set():
            raise Stopped
        ops = list(ops)
        embeds = any(isinstance(op, PutOp) or getattr(op, "query", None) for op in ops)
        if embeds and self._lacks_index:
            raise WorkbenchError(
                "This run's store searches by an embedding model, which could not be stored. "
                f"Give it again: bench.open({self._history.id!r}, graph, store=...)."
            )
        puts = (op for op in ops if isinstance(op, PutOp))
        return ops, [GetOp(put.namespace, put.key, refresh_ttl=False) for put in puts]

    def _found(self, op: Op, result: Any) -> list[Entry]:
        if isinstance(op, GetOp):
            return [_entry(self._items, result) if result else Entry(op.namespace, op.key)]
        return [_entry(self._items, each) for each in result] if isinstance(op, SearchOp) else []

    def _record_reads(self, ops: Sequence[Op], results: list[Result]) -> None:
        found = [each for pair in zip(ops, results, strict=False) for each in self._found(*pair)]
        if found:
            read = MemoryRead(items=[[list(each.namespace), each.key] for each in found])
            # The user's store moves on, so a fork needs the items as they were.
            seen = [tuple(each) for each in found] if self._is_users else None
            self._history.store.events.add(self._place(), read, seen)

    def _record_changes(self, looks: list[GetOp], results: list[Result]) -> None:
        for look, result in zip(looks, results, strict=True):
            tools = list(INSIDE_TOOLS.get())
            change = MemoryChange(namespace=list(look.namespace), key=look.key, inside_tools=tools)
            entry = tuple(self._found(look, result)[0])
            self._history.store.events.add(self._place(), change, entry)

    def _place(self) -> Place:
        node = CURRENT.get()
        return node.place if node else Place(self._history.id, self._history.step + 1)


class _AsyncStore(BaseStore):
    """An async store queues its work on the loop that made it, which is blocked while a cell
    waits for the run. This goes around that queue.
    """

    def __init__(self, store: BaseStore) -> None:
        self._store = store
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        if loop.on_loop():
            raise asyncio.InvalidStateError(
                "An async node must await an async store, as in `await store.aget(...)`."
            )
        return loop.wait(self._store.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._store.abatch(ops)
