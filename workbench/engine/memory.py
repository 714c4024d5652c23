"""A run's long-term memory: the LangGraph store that its nodes see.

A store that is given to a run is copied. The run works on the copy, and each change is an event,
so a fork has the changes of the steps that it shares and no others.
"""

import asyncio
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from itertools import starmap
from math import inf
from typing import Any, NamedTuple

from langgraph.store.base import BaseStore, IndexConfig, Item, Op, PutOp, Result, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from workbench import loop
from workbench.engine import internals
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.models.scope import CURRENT, Stopped
from workbench.store.records import Place

EVENT = "memory"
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
        return {"entries": entries, "indexed": bool(self.index_config), "ttl": self.supports_ttl}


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


def _entry(store: InMemoryStore, item: Item) -> Entry:
    dates = (item.created_at, item.updated_at)
    vectors = internals.vectors_of(store, item)
    return Entry(item.namespace, item.key, deepcopy(item.value), dates, vectors)


def changes_of(history: History, before: float = inf) -> list[tuple[Any, ...]]:
    """What the run, and those that it follows, did to the store that they were given."""
    events = [event for event in history.events(kind=EVENT) if event.step < before]
    own = map(history.store.events.value, events)
    return [*(history.setup("store_changes") or ()), *own]


def contents_before(history: History, step: int) -> list[tuple[Any, ...]]:
    """The namespace, key and value of each item, as the run's store was when that step began."""
    stored = (*history.setup("store")["entries"], *changes_of(history, before=step))
    values = {(entry.namespace, entry.key): entry.value for entry in starmap(Entry, stored)}
    return [(*place, value) for place, value in values.items() if value is not None]


def store_for(
    history: History, graph: Graph, given: BaseStore | Snapshot | None
) -> BaseStore | None:
    """Without `store=`, a graph uses the store that it was compiled with, as under `invoke()`."""
    if "store" in history.origin.setup:
        return _RunStore(history, getattr(given or graph.store, "index_config", None))
    if isinstance(graph.store, AsyncBatchedBaseStore):
        return _AsyncStore(graph.store)
    return graph.store


class _RunStore(BaseStore):
    def __init__(self, history: History, index: IndexConfig | None) -> None:
        start = history.setup("store")
        self.supports_ttl = start["ttl"]  # Nothing expires during a run.
        self._history = history
        self._lacks_index = start["indexed"] and not index
        self._items = InMemoryStore(index=index)
        for stored in (*start["entries"], *changes_of(history)):
            entry = Entry(*stored)
            if entry.value is None or entry.dates is None:
                self._items.delete(entry.namespace, entry.key)
            else:
                item = Item(
                    value=entry.value,
                    key=entry.key,
                    namespace=entry.namespace,
                    created_at=entry.dates[0],
                    updated_at=entry.dates[1],
                )
                internals.insert_item(self._items, item, entry.vectors or {})

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = self._checked(ops)
        results = self._items.batch(ops)
        self._record(ops)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = self._checked(ops)
        results = await self._items.abatch(ops)
        self._record(ops)
        return results

    def _checked(self, ops: Iterable[Op]) -> list[Op]:
        if (node := CURRENT.get()) and node.stopped.is_set():
            raise Stopped
        ops = list(ops)
        embeds = any(isinstance(op, PutOp) or getattr(op, "query", None) for op in ops)
        if embeds and self._lacks_index:
            raise WorkbenchError(
                "This run's store searches by an embedding model, which could not be stored. "
                f"Give it again: bench.open({self._history.id!r}, graph, store=...)."
            )
        return ops

    def _record(self, ops: list[Op]) -> None:
        history, node = self._history, CURRENT.get()
        for put in (op for op in ops if isinstance(op, PutOp)):
            item = self._items.get(put.namespace, put.key)
            entry = _entry(self._items, item) if item else Entry(put.namespace, put.key)
            if node:
                place = Place(history.id, node.step, node.node, node.task)
            else:  # It is a thread that a node started.
                place = Place(history.id, history.step + 1)
            data = {"namespace": list(put.namespace), "key": put.key}
            history.store.events.add(place, EVENT, data, tuple(entry))


class _AsyncStore(BaseStore):
    """An async store queues its work on the loop that made it, which is blocked while a cell
    waits for the run. This goes around that queue.
    """

    def __init__(self, store: AsyncBatchedBaseStore) -> None:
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
