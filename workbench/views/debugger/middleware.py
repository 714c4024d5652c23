"""What LangChain's middleware adds to an agent's graph. The debugger folds it away."""

from contextlib import suppress
from typing import get_args, get_type_hints

from workbench.history.structure import Graph

# `create_agent` names such a node after the middleware and its hook.
_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


def is_node(name: str) -> bool:
    return name.endswith(_HOOKS)


def fields(graph: Graph | None) -> set[str]:
    """Those that are marked `PrivateStateAttr`."""
    declared: dict[str, object] = {}
    for schema in getattr(getattr(graph, "builder", None), "schemas", ()):
        with suppress(NameError, TypeError):
            declared |= get_type_hints(schema, include_extras=True)
    return {name for name, kind in declared.items() if _is_private(kind)}


def _is_private(kind: object) -> bool:
    if type(kind).__module__.startswith("langchain.agents.middleware"):
        return bool(getattr(kind, "input", False) and getattr(kind, "output", False))
    return any(map(_is_private, get_args(kind)))
