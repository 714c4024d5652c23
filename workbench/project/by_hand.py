"""The present code of a graph that `load_graph` did not make: one from a cell, or an `import`."""

import copy
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from workbench.errors import WorkbenchError
from workbench.history.structure import Graph, GraphStructure
from workbench.project import places
from workbench.project.code import content_of, imports_in
from workbench.project.modules import Load
from workbench.project.origin import Address, Origin, core_of

_GO_ON = "then go on with `run.fork(graph=graph)`."
_SEEN = "_workbench_content"


def has_changed(graph: Graph) -> bool:
    parts = _Parts(graph)
    namespaces = [*parts.namespaces, *(namespace for namespace, _ in _names_of(graph))]
    return bool(_edited(namespaces) or parts.redefined or parts.outdated)


def origin_of(graph: Graph) -> Origin | None:
    """If it is a name in one of the user's modules, that module can be loaded again."""
    for namespace, name in _names_of(graph):
        address = Address.of_module(namespace["__name__"], name)
        origin = Origin(address, Load(address.root), namespace[name])
        origin.since = datetime.min.replace(tzinfo=UTC)
        return origin
    return None


def _names_of(graph: Graph) -> Iterator[tuple[dict[str, Any], str]]:
    # A module that makes it has ended before one that imports it, and so comes first.
    namespaces = (getattr(each, "__dict__", {}) for each in list(sys.modules.values()))
    for namespace in filter(_is_file, namespaces):
        for name, value in list(namespace.items()):
            if _is_graph(value) and core_of(value) is core_of(graph):
                yield namespace, name


def renewed(graph: Graph) -> Graph:
    """A copy in which each function that has been defined again is the new one."""
    parts = _Parts(graph)
    if edited := _edited(parts.namespaces):
        raise WorkbenchError(_advice_on(edited))
    new = parts.copied() if parts.redefined else graph
    missed = ["A function has been defined again"] if _Parts(new).redefined else []
    if reasons := parts.outdated or missed:
        raise WorkbenchError(
            f"{reasons[0]}, which this graph cannot take up by itself. "
            f"Run the cell that builds the graph again, and {_GO_ON}"
        )
    if name := _successor(graph, new, parts.namespaces):
        raise WorkbenchError(
            f"The graph has been built again, as `{name}`. Go on with `run.fork(graph={name})`."
        )
    return new


class _Parts:
    """The objects that an object is made of, down to the user's own functions and classes."""

    def __init__(self, whole: Any, *, compares: bool = True) -> None:
        self._whole = whole
        self._all: dict[int, Any] = {id(whole): whole}
        self._holders: dict[int, list[Any]] = defaultdict(list)
        waiting = [whole]
        while waiting:
            holder = waiting.pop()
            for part in _inside(holder):
                self._holders[id(part)].append(holder)
                if id(part) not in self._all:
                    self._all[id(part)] = part
                    waiting.append(part)
        self.functions = [each for each in self._all.values() if _is_users_function(each)]
        self.namespaces = list({id(f.__globals__): f.__globals__ for f in self.functions}.values())
        self.redefined: dict[int, Any] = {}  # the new object, by the id of the old
        self.outdated: list[str] = []  # in words, the changes that need a new graph
        if compares:
            for function in self.functions:
                self._compare(function)
            for kind in self._all.values():
                self._compare_class(kind if issubclass(type(kind), type) else type(kind))

    def _compare(self, old: FunctionType) -> None:
        name, _, inner = old.__code__.co_qualname.partition(".")
        present = old.__globals__.get(name)
        functions = _Parts(present, compares=False).functions
        new = next((each for each in functions if each.__code__.co_qualname == name), None)
        if new is None or new is old or old in functions:
            return
        if inner:
            if old.__code__ not in _codes_in(new.__code__):
                self.outdated.append(f"{name}() has been defined again")
        elif _manner(new) != _manner(old):
            self.outdated.append(f"{name}() is now called in another way")
        else:
            self.redefined[id(old)] = new
            # What a decorator made of it has more of the old one, such as a tool's description.
            for each in self._all.values():
                if _is_made_of(each, old, like=present):
                    self.redefined[id(each)] = present

    def _compare_class(self, old: type) -> None:
        namespace = getattr(sys.modules.get(old.__module__), "__dict__", {})
        new = namespace.get(old.__qualname__, old)
        is_other = new is not old and isinstance(new, type) and _is_users(namespace)
        if is_other and _definition(new) != _definition(old):
            self.outdated.append(f"The class {old.__name__} has been defined again")

    def copied(self) -> Any:
        """Only what holds a redefined function is copied. Models and stores stay the same."""
        affected, waiting = set(), list(self.redefined)
        while waiting:
            for holder in self._holders[waiting.pop()]:
                if id(holder) not in affected and id(holder) not in self.redefined:
                    affected.add(id(holder))
                    waiting.append(id(holder))
        memo = {key: part for key, part in self._all.items() if key not in affected}
        memo |= self.redefined
        # `deepcopy` leaves functions as they are, but a decorator's holds the old one.
        closures = [self._all[key] for key in affected if type(self._all[key]) is FunctionType]
        for old in closures:
            cells = tuple(CellType() for _ in old.__closure__ or ())
            memo[id(old)] = FunctionType(old.__code__, old.__globals__, closure=cells)
        for method in (self._all[key] for key in affected if type(self._all[key]) is MethodType):
            if (function := memo[id(method.__func__)]) is not method.__func__:
                owner = self.redefined.get(id(method.__self__), method.__self__)
                memo[id(method)] = MethodType(function, owner)
        for old in closures:
            new = memo[id(old)]
            for name in _OF_FUNCTIONS:
                setattr(new, name, copy.deepcopy(getattr(old, name), memo))
            for cell, new_cell in zip(old.__closure__ or (), new.__closure__ or (), strict=True):
                with suppress(ValueError):  # It is empty.
                    new_cell.cell_contents = copy.deepcopy(cell.cell_contents, memo)
        return copy.deepcopy(self._whole, memo)


_OF_FUNCTIONS = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__annotations__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)


def _inside(whole: Any) -> Iterable[Any]:
    kind = type(whole)
    if issubclass(kind, dict):
        return [*whole, *whole.values()]
    if issubclass(kind, list | tuple | set | frozenset):
        return list(whole)
    if kind is FunctionType:
        return [*(getattr(whole, name) for name in _OF_FUNCTIONS), *_closed_over(whole)]
    if kind is MethodType:
        return whole.__self__, whole.__func__
    if kind is partial:
        return whole.func, whole.args, whole.keywords, vars(whole)
    if issubclass(kind, type | ModuleType | BaseStore | BaseCheckpointSaver):
        return ()
    is_langchains = any(each.__module__.startswith("lang") for each in kind.__mro__)
    if is_langchains or issubclass(kind, Runnable):
        slots = [name for each in kind.__mro__ for name in vars(each).get("__slots__", ())]
        # A middleware's decorator puts the function in a class that it makes.
        methods = [each for each in vars(kind).values() if getattr(each, "__closure__", None)]
        return [*(getattr(whole, name, None) for name in ("__dict__", *slots)), *methods]
    return ()


def _is_made_of(value: Any, function: FunctionType, like: Any) -> bool:
    """Whether it is a tool or a middleware of that function, as `like` is of its successor."""
    if type(value).__name__ != type(like).__name__ or not hasattr(like, "name"):
        return False
    return value.name == like.name and function in _Parts(value, compares=False).functions


def _closed_over(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            yield cell.cell_contents


def _is_graph(value: Any) -> bool:
    return issubclass(type(value), Pregel)


def _is_users(namespace: dict[str, Any]) -> bool:
    return namespace.get("__name__") == "__main__" or places.is_own(namespace)


def _is_file(namespace: dict[str, Any]) -> bool:
    """Whether it is a module of the user's that can be imported."""
    is_imported = namespace.get("__spec__") and namespace["__name__"] != "__main__"
    return bool(is_imported and namespace.get("__file__")) and places.is_own(namespace)


def _is_users_function(value: Any) -> bool:
    return type(value) is FunctionType and _is_users(value.__globals__)


def _manner(function: FunctionType) -> tuple[Any, ...]:
    """What LangGraph has read from it, and will not read again."""
    signature = inspect.signature(function)
    parameters = [(each.name, each.kind) for each in signature.parameters.values()]
    flags = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
    return parameters, function.__code__.co_flags & flags


def _definition(kind: type) -> tuple[Any, ...]:
    methods = [each.__code__ for each in vars(kind).values() if _is_users_function(each)]
    hints = getattr(kind, "__annotations__", {})
    return list(hints), [(each.co_code, each.co_consts, each.co_names) for each in methods]


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _codes_in(each)


def _successor(old: Graph, new: Graph, namespaces: list[dict[str, Any]]) -> str | None:
    """The name of a graph that has taken its place, and has other edges or lambdas than `new`."""

    def wiring(graph: Graph) -> tuple[Any, ...]:
        codes = [each.__code__ for each in _Parts(graph, compares=False).functions]
        return GraphStructure.of(graph).edges, {(each.co_code, each.co_consts) for each in codes}

    named = {
        name: value
        for namespace in namespaces
        for name, value in list(namespace.items())
        if _is_graph(value) and not name.startswith("_")
    }
    if any(core_of(each) is core_of(old) for each in named.values()):
        return None
    alike = (name for name, each in named.items() if each.nodes.keys() == old.nodes.keys())
    return next((name for name in alike if wiring(named[name]) != wiring(new)), None)


def _edited(namespaces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The modules that these use, and whose files have changed. Those that others use are first."""
    used = {id(each): each for each in namespaces}
    waiting = list(namespaces)
    while waiting:
        for namespace in _imported_by(waiting.pop()):
            if id(namespace) not in used and _is_file(namespace):
                used[id(namespace)] = namespace
                waiting.append(namespace)
    return [each for each in reversed(used.values()) if _is_file(each) and _is_edited(each)]


def _imported_by(namespace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The modules that a module's file imports, or a notebook's cells."""
    file, package = namespace.get("__file__"), namespace.get("__package__")
    texts = [content_of(Path(file)) or b""] if file else list(namespace.get("_ih", ()))
    names = {name for text in texts for name in imports_in(text, package)}
    names |= {name.rpartition(".")[0] for name in names}
    return (getattr(sys.modules.get(name), "__dict__", {}) for name in sorted(names))


def _is_edited(namespace: dict[str, Any]) -> bool:
    """Python keeps no text of a module, but its `.pyc` tells if the file was saved since."""
    file, spec = Path(namespace["__file__"]), namespace["__spec__"]
    if not hasattr(spec, _SEEN):  # `importlib.reload` makes a new spec.
        was_saved = False
        with suppress(OSError, TypeError):
            was_saved = file.stat().st_mtime_ns > Path(spec.cached).stat().st_mtime_ns
        is_reliable = not sys.dont_write_bytecode and not isinstance(spec.loader, Load)
        setattr(spec, _SEEN, None if was_saved and is_reliable else content_of(file))
    return bool(getattr(spec, _SEEN) != content_of(file))


def _advice_on(edited: list[dict[str, Any]]) -> str:
    names = [each["__name__"] for each in edited]
    lines = [f"import importlib, {', '.join(names)}", *(f"importlib.reload({n})" for n in names)]
    return (
        f"{edited[0]['__file__']} has changed, and this graph was not made by `wb.load_graph`. Run"
        f"\n\n    {'; '.join(lines)}\n\nand the cells that import from it and build the graph, "
        f"and {_GO_ON}"
    )
