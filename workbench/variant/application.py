"""A graph that carries its Variant, and needs no Bench."""

import copy
import dataclasses
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from pydantic import BaseModel, ValidationError

from workbench.common.node_path import NodePath
from workbench.common.once import once
from workbench.errors import WorkbenchError, did_you_mean, in_words

G = TypeVar("G", bound=Pregel[Any, Any, Any, Any])
_END: Any = object()


class Applied(NamedTuple):
    """A Variant that is in force, because the graph that carries it is running."""

    variant: Any  # a Variant, whose module imports this one
    depth: int  # how many nodes of other graphs are around its own
    refusals: list[Exception]  # of its overrides, in this run of the graph

    @property
    def node(self) -> NodePath:
        """The node that is running, as the Variant would name it."""
        path = NodePath()
        for name in _running_nodes()[self.depth :]:
            path = path.child(name)
        return path


# The innermost graph's comes first, so that one around it has the last word.
APPLIED: ContextVar[tuple[Applied, ...]] = ContextVar("workbench_applied", default=())


class _ModelWatcher(BaseCallbackHandler):
    """A model that is a later step of a node's chain is told its node, and nothing around it is."""

    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self) -> None:
        self.open: dict[UUID | None, Mapping[str, Any]] = {}  # the metadata of each call under way

    def on_llm_start(self, *about: Any, run_id: UUID, **details: Any) -> None:
        self.open[run_id] = details.get("metadata") or {}
        _MODEL_CALL.set(run_id)

    def on_llm_end(self, *outcome: Any, run_id: UUID, **details: Any) -> None:
        self.open.pop(run_id, None)

    on_chat_model_start, on_llm_error = on_llm_start, on_llm_end


_MODELS = _ModelWatcher()
_MODEL_CALL: ContextVar[UUID | None] = ContextVar("workbench_model_call", default=None)
_WATCHER: ContextVar[_ModelWatcher | None] = ContextVar("workbench_models", default=None)


@once
def _install() -> None:
    import_module("workbench.models.calls.transport").install_for_variants()  # It is built on this.
    register_configure_hook(_WATCHER, inheritable=False)


def _running_nodes() -> list[str]:
    config = var_child_runnable_config.get() or {}
    metadata = _MODELS.open.get(_MODEL_CALL.get()) or config.get("metadata", {})
    namespace = metadata.get("langgraph_checkpoint_ns")
    namespace = namespace or config.get("configurable", {}).get("checkpoint_ns", "")
    # It reads "outer:task id|inner:task id", with a bare number for a subgraph's second call.
    return [part.partition(":")[0] for part in namespace.split("|") if ":" in part]


def applied(graph: G, variant: Any) -> G:
    if not isinstance(graph, Pregel):
        raise WorkbenchError(
            f"apply() takes a compiled graph, not a {type(graph).__name__}. Call compile() first."
        )
    _install()

    @contextmanager
    def in_force(carried: Applied) -> Iterator[None]:
        token, watcher = APPLIED.set((carried, *APPLIED.get())), _WATCHER.set(_MODELS)
        try:
            yield
        except Exception:
            if not carried.refusals:
                raise
        finally:
            APPLIED.reset(token)
            _WATCHER.reset(watcher)
        if carried.refusals:  # whatever the node or its client made of it
            raise carried.refusals[0]

    def arguments(config: Any, options: dict[str, Any]) -> dict[str, Any]:
        overrides = variant.overrides()
        if variant.config:
            config = dict(config or {})
            # A `configurable` of our own would hide that of a graph around this one.
            around = var_child_runnable_config.get() or {}
            given = config.get("configurable") or around.get("configurable", {})
            own = (graph.config or {}).get("configurable", {})
            config["configurable"] = {**own, **given, **overrides["config"]}
        if variant.context:
            context = options.get("context")
            context = _context_around(config) if context is None else context
            options["context"] = merged_context(context, overrides["context"], graph.context_schema)
        return {"config": config, **options}

    # Every way to run a graph goes through these two methods. The Variant is in force only while
    # the graph works, and not in the caller's loop over its events.
    class WithVariant(type(graph)):  # type: ignore[misc]
        carried_variants = (*variants_of(graph), variant)

        def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
            carried = Applied(variant, len(_running_nodes()), [])
            with closing(super().stream(input, **arguments(config, options))) as events:
                while True:
                    with in_force(carried):
                        event = next(events, _END)
                    if event is _END:
                        return
                    yield event

        async def astream(
            self, input: Any, config: Any = None, **options: Any
        ) -> AsyncIterator[Any]:
            carried = Applied(variant, len(_running_nodes()), [])
            async with aclosing(super().astream(input, **arguments(config, options))) as events:
                while True:
                    with in_force(carried):
                        event = await anext(events, _END)
                    if event is _END:
                        return
                    yield event

    WithVariant.__name__ = WithVariant.__qualname__ = type(graph).__name__
    carrier = copy.copy(graph)
    carrier.__class__ = WithVariant
    return carrier


def variants_of(graph: Any) -> tuple[Any, ...]:
    """Those that have been applied to it, in that order."""
    return getattr(graph, "carried_variants", ())


def check_nodes(graph: Pregel[Any, Any, Any, Any], nodes: Iterable[str]) -> None:
    """With no Bench, nothing would say later that an override reached no call."""
    if not isinstance(graph, CompiledStateGraph):  # An entrypoint's tasks cannot be listed.
        return
    inner = {
        NodePath(path.replace("|", "/")): each for path, each in graph.get_subgraphs(recurse=True)
    }
    graphs = {NodePath(): graph, **inner}
    known = {
        path.child(name) for path, each in graphs.items() for name in getattr(each, "nodes", ())
    }
    names = {path.name for path in known} - {START}
    opaque = known - {path for path, each in inner.items() if isinstance(each, CompiledStateGraph)}
    for node in map(NodePath, sorted(nodes)):
        if node not in known and node not in names and opaque.isdisjoint(node.ancestors):
            raise WorkbenchError(
                f"The graph has no node {str(node)!r}. {did_you_mean(node.name, sorted(names))} "
                "If one of its nodes builds a graph that has it, name it as 'outer/inner'."
            )


def _context_around(config: Any) -> Any:
    """The context that a subgraph would inherit."""
    for each in (config, var_child_runnable_config.get()):
        for value in (each or {}).get("configurable", {}).values():
            if isinstance(value, Runtime):
                return value.context
    return None


def merged_context(context: Any, changes: Mapping[str, Any], schema: Any) -> Any:
    """A new context of the same type, with these fields changed."""
    kind = schema if context is None or isinstance(context, Mapping) else type(context)
    _check_fields(changes, kind)
    if context is None or isinstance(context, Mapping):
        return {**(context or {}), **changes}  # LangGraph makes a dict into the schema's type.
    merged = copy.copy(context)
    for name, value in changes.items():
        if isinstance(merged, BaseModel):
            _assign(merged, name, value)
        else:
            object.__setattr__(merged, name, value)  # It may be frozen.
    return merged


def _assign(model: BaseModel, name: str, value: Any) -> None:
    try:
        model.__dict__[name] = getattr(type(model)(**{**dict(model), name: value}), name)
    except ValidationError as error:
        cause = in_words(error.errors(), skip=1)
        raise WorkbenchError(f"The context's {name!r} cannot be {value!r:.60}: {cause}") from None


def _check_fields(changes: Mapping[str, Any], kind: Any) -> None:
    if dataclasses.is_dataclass(kind):
        known = [field.name for field in dataclasses.fields(kind)]
    else:
        known = list(getattr(kind, "model_fields", None) or getattr(kind, "__annotations__", ()))
    for name in changes:
        if known and name not in known:
            raise WorkbenchError(f"The context has no field {name!r}. {did_you_mean(name, known)}")
