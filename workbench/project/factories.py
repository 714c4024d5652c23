"""The graph that a name in a project stands for: itself, a builder or a factory."""

import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, cast

from langgraph.graph import StateGraph

from workbench.common import loop
from workbench.errors import WorkbenchError
from workbench.history.structure import Graph, GraphStructure


def as_graph(found: Any, reference: str, entered: list[object]) -> Graph:
    """A context manager is left open, and added to `entered`."""
    if callable(found):
        found = _called(found, reference)
    if inspect.isawaitable(found) or isinstance(found, AbstractAsyncContextManager):
        found = loop.wait(_awaited(found, entered))  # on the loop where the graph will run
    elif isinstance(found, AbstractContextManager):
        entered.append(found)
        found = found.__enter__()
    if isinstance(found, StateGraph):
        found = found.compile()
    GraphStructure.of(found)
    return cast(Graph, found)


def _called(factory: Callable[..., Any], reference: str) -> Any:
    signature = inspect.signature(factory)
    config: dict[str, Any] = {
        name: {"configurable": {}}
        for name, parameter in signature.parameters.items()
        if name == "config" or "RunnableConfig" in str(parameter.annotation)
    }
    try:
        signature.bind(**config)
    except TypeError as error:
        raise WorkbenchError(
            f"{reference} must need no arguments but `config`: {error}. "
            "Call it in a function of your own, and name that."
        ) from None
    return factory(**config)


async def _awaited(made: Any, entered: list[object]) -> Any:
    if inspect.isawaitable(made):
        return await made
    entered.append(made)
    return await made.__aenter__()
