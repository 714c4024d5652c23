"""What a node's code can reach in memory. It stands in for a run of code that no stored run ran."""

import inspect
from collections.abc import Container, Iterator
from dataclasses import dataclass, is_dataclass
from functools import cached_property, partial  # noqa: TID251 (the user may have used it)
from types import CodeType
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel

from workbench.common.node_path import NodePath
from workbench.history.structure import Graph
from workbench.improve.patch.sources import file_of, is_users

_PLAIN = (str, bytes, int, float, type(None))
# Libraries call these, so no code of the user's names them.
_CALLED = ("__call__", "__post_init__", "__str__", "invoke", "ainvoke", "_run", "_arun")
_FIELDS = "__pydantic_fields__"
_MODEL_LIBRARIES = ("ollama", "openai", "langchain.chat_models", "workbench.models")


@dataclass(frozen=True)
class Reach:
    values: list[Any]  # the texts, numbers and bytecode
    has_model: bool


def reaches(graph: Graph, around: str = "") -> Iterator[tuple[NodePath, Reach]]:
    branches = getattr(getattr(graph, "builder", None), "branches", {})
    for name, node in graph.nodes.items():
        if not node.subgraphs:
            routers = [each.path for each in branches.get(name, {}).values()]
            found = _reached([node.bound, *routers], set())
            plain = [each for each in found if isinstance(each, _PLAIN)]
            yield NodePath(around).child(name), Reach(plain, any(map(_is_model, found)))
        for subgraph in node.subgraphs:
            if subgraph is not graph and isinstance(subgraph, Pregel):
                yield from reaches(subgraph, NodePath(around).child(name))


def _reached(start: Any, names: set[Any]) -> list[Any]:
    """Code names an attribute, which may hold more code, and so on until no name is new."""
    found = list(_walk(start, names, {}))
    codes = (each for each in found if isinstance(each, CodeType))
    used = {name for each in codes for name in (*each.co_names, *each.co_consts)}
    return found if used <= names else _reached(start, names | used)


def _is_model(value: Any) -> bool:
    kind = value if inspect.isclass(value) else type(value)
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
    return issubclass(kind, BaseLanguageModel) or str(module).startswith(_MODEL_LIBRARIES)


def _walk(value: Any, names: Container[Any], seen: dict[int, Any]) -> Iterator[Any]:
    """Of the user's modules, classes and plain objects, it takes only the attributes in `names`."""
    if isinstance(value, _PLAIN):
        yield value
    elif id(value) not in seen:
        seen[id(value)] = value
        yield value
        for part in _parts(value, names):
            yield from _walk(part, names, seen)


def _parts(value: Any, names: Container[Any]) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value)
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        held = [cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)]
        if not is_users(value.__globals__.get("__file__")):
            return held
        used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        return [*held, value.__code__, value.__defaults__, value.__kwdefaults__, *used]
    if inspect.ismodule(value):
        return _named(vars(value), names) if file_of(value) else []
    kind = value if inspect.isclass(value) else type(value)
    is_own = file_of(inspect.getmodule(kind)) is not None
    if kind is value:
        defaults = {name: each.default for name, each in vars(kind).get(_FIELDS, {}).items()}
        return [*_named({**vars(kind), **defaults}, names), kind.__bases__] if is_own else []
    if is_own and kind.__bases__ == (object,) and not is_dataclass(kind):
        return [*_named(getattr(value, "__dict__", {}), names), kind]
    if is_own or isinstance(value, Runnable) or kind.__module__.startswith("langchain"):
        return [getattr(value, "__dict__", None), kind]
    return []


def _named(attributes: dict[str, Any], names: Container[Any]) -> list[Any]:
    return [value for name, value in attributes.items() if name in _CALLED or name in names]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
