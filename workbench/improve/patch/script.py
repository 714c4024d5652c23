"""The statements of a notebook or a script that make its graph. The rest must not run again."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langgraph.graph import StateGraph

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def statements_for(name: str, trees: Iterable[ast.Module], live: Mapping[str, Any]) -> str:
    """`trees` are in the order in which they ran, and `live` is what their names stand for."""
    statements = [each for tree in trees for each in _flattened(tree.body)]
    chosen = {n for n, each in enumerate(statements) if _is_general_import(each)}
    waiting, done = [(name, len(statements))], set()
    while waiting:
        needed, before = wanted = waiting.pop()
        binders = [n for n in range(before) if needed in _bound_by(statements[n])]
        if wanted in done or not binders:
            continue
        done.add(wanted)
        found = binders[-1:]
        if isinstance(live.get(needed), StateGraph | list | dict):
            found += [n for n in range(found[0] + 1, before) if _changes(statements[n], needed)]
        for position in found:
            chosen.add(position)
            waiting += _needs_of(statements[position], position, len(statements))
    ordered = sorted(
        chosen, key=lambda n: (getattr(statements[n], "module", "") != "__future__", n)
    )
    return "\n".join(ast.unparse(statements[position]) for position in ordered)


def _flattened(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        is_main = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        if isinstance(statement, ast.If | ast.With) and (is_main or type(statement) is ast.With):
            yield from _flattened(statement.body)
        else:
            yield statement


def _is_general_import(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.ImportFrom):
        return False
    return statement.module == "__future__" or statement.names[0].name == "*"


def _bound_by(node: ast.AST) -> set[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store()):
            return {name}
        case ast.alias(name=name, asname=other):
            return {other or name.partition(".")[0]}
        case ast.Lambda() | ast.comprehension():
            return set()
    if isinstance(node, _SCOPES):
        return {node.name}
    return set().union(*map(_bound_by, ast.iter_child_nodes(node)))


def _changes(node: ast.AST, name: str) -> bool:
    """As `builder.add_node(...)` and `prompts["a"] = ...` do."""
    match node:
        case ast.Expr(value=ast.Call(func=target)) | ast.Assign(targets=[target]):
            # The first name is the one that the rest hangs from.
            names = [each for each in ast.walk(target) if isinstance(each, ast.Name)]
            names = [each for each in names if each.id != "__import__"]
            first = min(names, key=lambda each: (each.lineno, each.col_offset), default=None)
            return first is not None and first.id == name and not isinstance(target, ast.Name)
        case ast.For() | ast.If() | ast.Try():
            return any(_changes(each, name) for each in ast.iter_child_nodes(node))
    return False


def _loads(node: ast.AST) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Load)}


def _needs_of(statement: ast.stmt, position: int, end: int) -> list[tuple[str, int]]:
    """Each name, with the place before which it was bound. A function's are looked up last."""
    if isinstance(statement, _SCOPES):
        own = {each.arg for each in ast.walk(statement) if isinstance(each, ast.arg)}
        own |= set().union(*map(_bound_by, statement.body))
        return [(name, before) for name in _loads(statement) - own for before in (position, end)]
    grown = _bound_by(statement) if isinstance(statement, ast.AugAssign) else set()
    return [(name, position) for name in _loads(statement) | grown]
