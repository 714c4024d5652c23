"""The part of the user's source that one node can reach."""

import ast
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from workbench.common.node_path import NodePath
from workbench.variant.patch import sources
from workbench.variant.patch.sources import Source

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef)


@dataclass(frozen=True)
class Piece:
    """A piece of syntax, with the live globals of the module that it is in."""

    source: Source
    node: Any
    namespace: dict[str, Any] = field(compare=False, repr=False)

    def at(self, node: ast.AST) -> "Piece":
        return Piece(self.source, node, self.namespace)

    @property
    def where(self) -> str:
        return f"{self.source.label}, line {self.node.lineno}"

    @property
    def around(self) -> Iterator[ast.AST]:
        """The syntax that holds this piece, the nearest first."""
        node = self.node
        while (node := self.source.parents.get(node)) is not None:
            yield node


class Project:
    """Reads each source once, so that the same piece is equal wherever it is reached from."""

    def __init__(self, graph: Any) -> None:
        self._sources: dict[str, Source] = {}
        self.graph = graph
        self.reach: dict[NodePath, list[Piece]] = {}
        self.prebuilt: set[NodePath] = set()  # nodes whose code is a library's
        self._add_nodes(graph, NodePath(""))

    def _add_nodes(self, graph: Any, outer: NodePath) -> None:
        for name, node in graph.nodes.items():
            path = outer.child(name)
            if name.startswith("__"):
                continue
            if own := self._definition_of(_function_of(node.bound)):
                self.reach[path] = self.reached_from([own, *self._routers_of(graph, name)])
            elif not node.subgraphs:
                self.prebuilt.add(path)
                self.reach[path] = self.reached_from(self._assignments_of(graph))
            for subgraph in node.subgraphs:
                if subgraph is not graph:
                    self._add_nodes(subgraph, path)

    def _routers_of(self, graph: Any, node: str) -> list[Piece]:
        """A call in a conditional edge counts as one of the node before it."""
        branches = getattr(getattr(graph, "builder", None), "branches", {}).get(node, {})
        routers = (self._definition_of(_function_of(each.path)) for each in branches.values())
        return list(filter(None, routers))

    def reached_from(self, starts: list[Piece]) -> list[Piece]:
        """All syntax in `starts`, in what defines the names that they use, and so on."""
        found: dict[Piece, None] = {}
        waiting = list(starts)
        while waiting:
            start = waiting.pop(0)
            for piece in map(start.at, ast.walk(start.node)):
                if piece not in found and hasattr(piece.node, "lineno"):
                    found[piece] = None
                    waiting += self.definitions(piece)
        return list(found)

    def definitions(self, use: Piece) -> list[Piece]:
        """What a name, or `module.name`, may stand for."""
        if isinstance(use.node, ast.Attribute) and isinstance(use.node.value, ast.Name):
            module = use.namespace.get(use.node.value.id)
            return self._globals(vars(module), use.node.attr) if inspect.ismodule(module) else []
        if not isinstance(use.node, ast.Name) or not isinstance(use.node.ctx, ast.Load):
            return []
        name = use.node.id
        for scope in use.around:
            if isinstance(scope, _FUNCTIONS) and (bound := list(_bindings(scope, name))):
                return [use.at(each) for each in bound]
        return self._globals(use.namespace, name)

    def followed(self, piece: Piece) -> Piece:
        """The value behind a name that is set just once, or else `piece` itself."""
        seen = {piece}
        while len(found := self.definitions(piece)) == 1 and found[0] not in seen:
            piece = found[0]
            seen.add(piece)
        return piece

    def _globals(self, namespace: dict[str, Any], name: str) -> list[Piece]:
        for source in self._sources_of(namespace):
            found = []
            for bound in _bindings(source.tree, name):
                if isinstance(bound, ast.ImportFrom):
                    found += self._imported(bound, namespace, name)
                else:
                    found.append(Piece(source, bound, namespace))
            if found:
                return found
        return []

    def _imported(self, line: ast.ImportFrom, namespace: dict[str, Any], name: str) -> list[Piece]:
        package = (namespace.get("__package__") or "").rsplit(".", max(0, line.level - 1))[0]
        parts = [package if line.level else "", line.module]
        module = sys.modules.get(".".join(filter(None, parts)))
        original = next(each.name for each in line.names if (each.asname or each.name) == name)
        if module is None or vars(module) is namespace:
            return []
        return self._globals(vars(module), original)

    def _sources_of(self, namespace: dict[str, Any]) -> Iterator[Source]:
        """A module's file. In a notebook, its cells, with the one that ran last first."""
        in_notebook = "get_ipython" in namespace
        for filename in reversed(sources.cells()) if in_notebook else [namespace.get("__file__")]:
            if filename and (source := self._python(filename)):
                yield source

    def _python(self, filename: str) -> Source | None:
        if filename not in self._sources and sources.is_users(filename):
            self._sources[filename] = sources.read(filename)
        source = self._sources.get(filename)
        try:
            return source if source and source.tree else None
        except SyntaxError:
            return None

    def _definition_of(self, function: Any) -> Piece | None:
        code = getattr(function, "__code__", None)
        if code is None or not (source := self._python(code.co_filename)):
            return None
        for node in ast.walk(source.tree):
            if isinstance(node, _FUNCTIONS):
                first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
                name = getattr(node, "name", "<lambda>")
                if (first, name) == (code.co_firstlineno, code.co_name):
                    return Piece(source, node, function.__globals__)
        return None

    def _assignments_of(self, graph: Any) -> list[Piece]:
        """The expressions that the user's modules made this graph with."""
        for module in list(sys.modules.values()):
            namespace = getattr(module, "__dict__", {})
            if "get_ipython" in namespace or sources.is_users(namespace.get("__file__")):
                for name in [name for name, value in namespace.items() if value is graph]:
                    if found := self._globals(namespace, name):
                        return found
        return []


def _function_of(runnable: Any) -> Any:
    code = getattr(runnable, "func", None) or getattr(runnable, "afunc", None)
    while isinstance(code, partial):
        code = code.func
    return inspect.unwrap(code) if code else None


def _bindings(scope: ast.AST, name: str) -> Iterator[ast.AST]:
    """Whatever gives `name` a value in this scope, but not in the functions inside it."""
    for node in ast.iter_child_nodes(scope):
        match node:
            case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == name:
                yield value
            case ast.AnnAssign(target=ast.Name(id=target), value=value) if target == name and value:
                yield value
            case ast.AugAssign(target=ast.Name(id=target)) if target == name:
                yield node
            case ast.ImportFrom(names=names) if name in [n.asname or n.name for n in names]:
                yield node
            case ast.Name(id=target, ctx=ast.Store()) | ast.arg(arg=target) if target == name:
                yield node
            case _ if isinstance(node, _SCOPES):
                if getattr(node, "name", None) == name:
                    yield node
            case _:
                yield from _bindings(node, name)
