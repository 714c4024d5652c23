"""The arguments with which a run's graph is called, to start it or to go on with it."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import CONFIG_KEYS
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from workbench.engine.memory.memories import Memories
from workbench.engine.setups import Program, Replacements
from workbench.history import settings
from workbench.history.history import History
from workbench.history.position import Position
from workbench.history.structure import Graph
from workbench.models.policy import Policy
from workbench.variant.application import merged_context
from workbench.variant.record import Variant

# They say where on the user's own thread to start, which is settled when the run is created.
_THREAD_POSITION = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")


@dataclass(frozen=True)
class Invocation:
    graph: Graph
    input: Any
    config: RunnableConfig
    context: Any
    memories: Memories
    replaced: Replacements

    @classmethod
    def of(
        cls, graph: Graph, program: Program, policy: Policy, history: History, position: Position
    ) -> "Invocation":
        config = given_or_stored(program, history, "config")
        again = configurable_in(program.given.get("config") or {})
        variant = settings.variant_of(history, again, program.given.get("context"))
        configurable = {
            "thread_id": history.id,
            **configurable_of(graph, config),
            **variant.overrides().get("config", {}),
        }
        if policy.permissions:
            configurable["side_effects"] = False
        context = given_or_stored(program, history, "context")
        copies = program.copies if policy.permissions else None
        return cls(
            graph,
            _input(history, position),
            _with_configurable(config, configurable),
            context_for(graph, context, variant),
            Memories(history, graph, program.given.get("store"), copies),
            program.replaced,
        )

    def astream(self, saver: BaseCheckpointSaver[Any]) -> AsyncGenerator[Any, None]:
        changes = {
            "checkpointer": saver,
            "store": self.memories.store,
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
    return configurable_in(graph.config or {}) | configurable_in(config)


def configurable_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """As LangGraph reads it: a key that a config does not know counts as `configurable`."""
    unknown = {key: value for key, value in config.items() if key not in CONFIG_KEYS}
    return unknown | dict(config.get("configurable") or {})


def _with_configurable(config: Mapping[str, Any], configurable: dict[str, Any]) -> RunnableConfig:
    known = {key: value for key, value in config.items() if key in CONFIG_KEYS}
    kept = {key: value for key, value in configurable.items() if key not in _THREAD_POSITION}
    return cast(RunnableConfig, {**known, "configurable": kept})


def given_or_stored(program: Program, history: History, part: str) -> Any:
    value = settings.given_or_stored(history, program.given, part)
    return {} if value is None and part == "config" else value


def _input(history: History, position: Position) -> Any:
    if position.answers:
        return Command(resume=dict(position.answers))
    if position.started:
        return None
    given = history.setup("input")
    return merged_context(given, position.edited_input, None) if position.edited_input else given


def context_for(graph: Graph, context: Any, variant: Variant) -> Any:
    """The run's context with the variant's merged in. A field that it cannot have is refused."""
    if not variant.context:
        return context
    return merged_context(context, variant.overrides()["context"], graph.context_schema)
