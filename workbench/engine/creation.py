"""Putting a new run in the store: from an input, or after another run."""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from workbench.engine import policies
from workbench.engine.invocation import configurable_of, context_for
from workbench.engine.memory import stores, threads
from workbench.engine.tasks import hooks, internals
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.position import Position
from workbench.history.structure import Graph, GraphStructure
from workbench.rehearsal.copies import Uncopyable, copied
from workbench.store.database import Store
from workbench.store.encoding.codec import Codec
from workbench.store.records import RunRecord
from workbench.variant.record import Variant


def new_id() -> str:
    return secrets.token_hex(6)


def create(
    store: Store,
    graph: Graph,
    input: Any,
    *,
    variant: Variant | None = None,
    config: RunnableConfig | None = None,
    context: Any = None,
    name: str | None = None,
    repeat: int = 0,
    after: History | None = None,
    like: History | None = None,
    owner: str | None = None,
    graph_store: BaseStore | stores.Snapshot | None = None,
    orders: policies.Orders | None = None,
) -> History:
    """It starts where the run `after` ended, or where the run `like` started."""
    hooks.install()
    structure = GraphStructure.of(graph)
    variant = checked_variant(Variant() if variant is None else variant)
    context_for(graph, context, variant)  # Refuse a wrong one before anything is stored.
    earlier = after or like
    thread = threads.read(graph, configurable_of(graph, config or {}), input, follows=bool(earlier))
    history = History(store, new_id(), Codec(earlier.values.codec if earlier else None))
    values = history.values
    setup = {
        "input": input,
        "config": dict(config or {}),
        "context": context,
        "empty": _empty_refs(graph, structure, values.codec),
        **_store_setup(graph_store, after, like),
        **({policies.ORDERS: vars(orders)} if orders else {}),
    }
    with values.writing():
        add(
            history,
            Position(),
            structure,
            variant,
            setup={part: values.put(value) for part, value in values.withhold(setup).items()},
            name=name,
            repeat=repeat,
            parent=after.id if after else None,
            owner=owner,
        )
        if after:
            _follow(history, after)
        elif like:
            _begin_like(history, like)
        else:
            threads.take_over(history, thread, input)
    return history


def copy_live_values(history: History, fields: Mapping[str, str]) -> None:
    """Give a rehearsal its own copy of each value that lives in memory alone.

    One that cannot be copied is refused if it is in `fields`, the refs that the run starts from.
    """
    codec = history.values.codec
    if not codec.live:
        return
    for name, ref in fields.items():
        copied(history.values.get(ref), f"Field {name!r}")
    done: dict[int, Any] = {}
    for token, value in list(codec.live.items()):
        with suppress(Uncopyable):
            codec.live[token] = copied(value, "", done)
    history.values.forget()


def checked_variant(variant: object) -> Variant:
    if not isinstance(variant, Variant):
        raise WorkbenchError(f"Expected a wb.Variant, not a {type(variant).__name__}.")
    return variant


def add(
    history: History,
    position: Position,
    structure: GraphStructure,
    variant: Variant,
    *,
    setup: dict[str, str],
    name: str | None,
    repeat: int,
    parent: str | None,
    owner: str | None,
    forked_at: int | None = None,
) -> None:
    """Store the record of a new run."""
    values = history.values
    record = RunRecord(
        id=history.id,
        name=name,
        created=time.time(),
        parent=parent,
        forked_at=forked_at,
        owner=owner,
        shape=values.put(structure.as_data),
        setup=setup,
        variant=values.put(values.withhold(variant.overrides())),
        repeat=repeat,
        status=position.status,
        step=position.step,
        position=values.put(position.as_data()),
        revision=position.revision,
    )
    history.store.runs.add(record)
    history.origin, history.structure, history.variant = record, structure, variant


def _empty_refs(graph: Graph, structure: GraphStructure, codec: Codec) -> dict[str, str]:
    """What each field with a reducer holds before anything is written to it."""
    channels = {name: internals.emptied(graph.channels[name]) for name in structure.merged}
    return {name: codec.dumps(each.get()) for name, each in channels.items() if each.is_available()}


def _store_setup(
    given: BaseStore | stores.Snapshot | None, after: History | None, like: History | None
) -> dict[str, Any]:
    """A run that follows another remembers what that one put in its store."""
    parts: dict[str, Any] = {}
    if after and "store" in after.origin.setup:
        parts = {"store": after.setup("store"), "store_changes": stores.changes_of(after)}
    elif like and given is None and "store" in like.origin.setup:
        parts = {part: like.setup(part) for part in ("store", "store_changes")}
    if given is not None:
        parts["store"] = stores.snapshot(given).as_data()
    return parts


def _follow(history: History, earlier: History) -> None:
    """Start from the end of another run, as a second `invoke()` on its thread would."""
    if earlier.status() != "finished":
        raise WorkbenchError(f"Run {earlier.id} has not finished, so nothing can follow it yet.")
    checkpoints = history.store.checkpoints
    for saved in checkpoints.lasting(earlier.id):
        checkpoints.put(replace(saved, run=history.id, step=threads.EARLIER, parent=None))


def _begin_like(history: History, other: History) -> None:
    """Start from what another run took over from a thread, or from the run before it."""
    taken_over = other.store.checkpoints.of(other.id, step=threads.EARLIER)
    if taken_over and other.store is not history.store:
        raise WorkbenchError(
            f"Run {other.id} goes on from an earlier conversation, which is in another bench's "
            "store. Compare it on that bench."
        )
    for saved in taken_over:
        history.store.checkpoints.put(replace(saved, run=history.id))
