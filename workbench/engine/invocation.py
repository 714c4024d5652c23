"""The arguments with which a run's graph is called, to start it or to go on with it."""

import dataclasses
from collections.abc import AsyncGenerator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import CONFIG_KEYS
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore
from langgraph.types import Command
from pydantic import BaseModel

from workbench.engine import memory
from workbench.engine.program import Program
from workbench.engine.validation import conform, hints
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.history import History
from workbench.history.position import Position
from workbench.history.structure import Graph

# They say where on the user's own thread to start, which is settled when the run is created.
_THREAD_POSITION = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")


@dataclass(frozen=True)
class Invocation:
    graph: Graph
    input: Any
    config: RunnableConfig
    context: Any
    store: BaseStore | None
    replaced: Mapping[str, Command[Any]]

    @classmethod
    def of(
        cls, graph: Graph, program: Program, history: History, position: Position
    ) -> "Invocation":
        config = _given_or_stored(program, history, "config")
        configurable = {
            "thread_id": history.id,
            **configurable_of(graph, config),
            **history.variant.overrides().get("config", {}),
        }
        if history.origin.owner and history.origin.forked_at is not None:
            configurable["side_effects"] = False  # Nobody asked for this run by name.
        context = _given_or_stored(program, history, "context")
        return cls(
            graph,
            _input(history, position),
            _with_configurable(config, configurable),
            merged_context(graph, context, history.variant.overrides().get("context", {})),
            memory.store_for(history, graph, program.given.get("store")),
            program.replaced,
        )

    def astream(self, saver: BaseCheckpointSaver[Any]) -> AsyncGenerator[Any, None]:
        changes = {
            "checkpointer": saver,
            "store": self.store,
            "config": _with_configurable(self.graph.config or {}, {}),
            # Compiled-in breakpoints would end the stream, so the driver keeps them itself.
            "interrupt_before_nodes": (),
            "interrupt_after_nodes": (),
        }
        events = self.graph.copy(changes).astream(
            self.input,
            self.config,
            context=self.context,
            stream_mode=["checkpoints", "values"],
            output_keys=self.graph.output_channels,
        )
        return cast(AsyncGenerator[Any, None], events)


def configurable_of(graph: Graph, config: Mapping[str, Any]) -> dict[str, Any]:
    """As LangGraph reads it: a key that a config does not know counts as `configurable`."""
    merged: dict[str, Any] = {}
    for each in (cast(Mapping[str, Any], graph.config or {}), config):
        merged |= {key: value for key, value in each.items() if key not in CONFIG_KEYS}
        merged |= each.get("configurable") or {}
    return merged


def _with_configurable(config: Mapping[str, Any], configurable: dict[str, Any]) -> RunnableConfig:
    known = {key: value for key, value in config.items() if key in CONFIG_KEYS}
    kept = {key: value for key, value in configurable.items() if key not in _THREAD_POSITION}
    return cast(RunnableConfig, {**known, "configurable": kept})


def _given_or_stored(program: Program, history: History, part: str) -> Any:
    if part in program.given:
        value = program.given[part]
    else:
        value = history.setup(part, lost := list[str]())
        if lost:
            raise WorkbenchError(
                f"This run's {part} held a {lost[0]}, which could not be stored. Give it "
                f"again: bench.open({history.id!r}, graph, {part}=...)."
            )
    return {} if value is None and part == "config" else value


def _input(history: History, position: Position) -> Any:
    if position.answers:
        return Command(resume=dict(position.answers))
    if position.started:
        return None
    given = history.setup("input")
    return with_fields(given, position.edited_input) if position.edited_input else given


def with_fields(value: Any, fields: Mapping[str, Any]) -> Any:
    """A copy of a dict, a dataclass or a pydantic model, with these fields changed."""
    if value is None or isinstance(value, Mapping):
        return {**(value or {}), **fields}
    if isinstance(value, BaseModel):
        return value.model_copy(update=fields)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(value, **fields)
    changed = copy(value)
    for name, item in fields.items():
        setattr(changed, name, item)
    return changed


def merged_context(graph: Graph, context: Any, overrides: Mapping[str, Any]) -> Any:
    """The run's context with a Variant's merged in. A field that it cannot have is refused."""
    if not overrides:
        return context
    if context is None or isinstance(context, Mapping):
        declared = hints(graph.context_schema)
        known = {**dict.fromkeys(context or (), Any), **declared} if declared else None
    else:
        known = {**dict.fromkeys(getattr(context, "__dict__", ()), Any), **hints(type(context))}
    if known is None:  # Nothing says which fields it has.
        return with_fields(context, overrides)
    for name in overrides:
        if name not in known:
            raise WorkbenchError(
                f"Variant(context=...) sets {name!r}, which the graph's context does not have. "
                f"{did_you_mean(name, known)}"
            )
    return with_fields(context, {k: conform(k, v, known[k]) for k, v in overrides.items()})
