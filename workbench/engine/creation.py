"""Putting a new run in the store: from an input, or after another run."""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.engine import policies
from workbench.engine.invocation import configurable_of, context_for
from workbench.engine.memory import stores, threads
from workbench.engine.setups import RunSetup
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


def create(store: Store, graph: Graph, input: Any, setup: RunSetup | None = None) -> History:
    hooks.install()
    setup, structure = setup or RunSetup(), GraphStructure.of(graph)
    variant, config = setup.variant or Variant(), dict(setup.config or {})
    context_for(graph, setup.context, variant)  # Refuse a wrong one before anything is stored.
    earlier = setup.after or setup.like
    thread = threads.read(graph, configurable_of(graph, config), input, follows=bool(earlier))
    history = History(store, new_id(), Codec(earlier.values.codec if earlier else None))
    history.structure, history.variant, values = structure, variant, history.values
    parts = {
        "input": input,
        "config": config,
        "context": setup.context,
        "empty": _empty_refs(graph, structure, values.codec),
        **_memory_parts(setup),
        **({policies.ORDERS: vars(setup.orders)} if setup.orders else {}),
        **({"branch": setup.after.number_of_next_turn()} if setup.after else {}),
    }
    with values.writing():
        add(
            history,
            Position(),
            setup={part: values.put(value) for part, value in values.withhold(parts).items()},
            name=setup.name,
            repeat=setup.repeat,
            parent=setup.after.id if setup.after else None,
            owner=setup.owner,
            forked_at=None,
        )
        if setup.after:
            _follow(history, setup.after)
        elif setup.like:
            _begin_like(history, setup.like)
        else:
            threads.take_over(history, thread, input)
        if setup.policy.permissions:
            copy_live_values(history, {"input": history.origin.setup["input"]})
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


def add(history: History, position: Position, **columns: Any) -> None:
    """Store the record of a new run, whose structure and Variant are set."""
    values = history.values
    history.origin = RunRecord(
        id=history.id,
        created=time.time(),
        shape=values.put(history.structure.as_data),
        variant=values.put(values.withhold(history.variant.overrides())),
        status=position.status,
        step=position.step,
        position=values.put(position.as_data()),
        revision=position.revision,
        **columns,
    )
    history.store.runs.add(history.origin)


def _empty_refs(graph: Graph, structure: GraphStructure, codec: Codec) -> dict[str, str]:
    """What each field with a reducer holds before anything is written to it."""
    channels = {name: internals.emptied(graph.channels[name]) for name in structure.merged}
    return {name: codec.dumps(each.get()) for name, each in channels.items() if each.is_available()}


def _memory_parts(setup: RunSetup) -> dict[str, Any]:
    """A run that follows another remembers what that one put in its store."""
    given, after, like = setup.memory, setup.after, setup.like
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
