"""Changing what lies inside a value: in containers, dataclasses and pydantic objects."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import BaseModel

Names = tuple[str, ...]  # of the keys and fields that lead to a leaf, the outermost first
_SEQUENCES = (list, tuple, set, frozenset)


class Leaf:
    """A base for dataclasses that are not to be looked into."""


def map_leaves(value: Any, change: Callable[[Any, Names], Any]) -> Any:
    """`value` with `change(leaf, names)` for each leaf. Only what changes is copied."""
    return _visit(value, change, (), ())


def _visit(
    part: Any, change: Callable[[Any, Names], Any], names: Names, within: tuple[int, ...]
) -> Any:
    if id(part) in within:
        return part
    members = _members(part)
    if members is None:
        return change(part, names)
    changes = {}
    for place, name, item in members:
        path = (*names, name) if isinstance(name, str) else names
        if (new := _visit(item, change, path, (*within, id(part)))) is not item:
            changes[place] = new
    return _changed(part, changes) if changes else part


def _members(value: Any) -> list[tuple[Any, object, Any]] | None:
    """For each part of a value: where it is, what it is called, and the part. None for a leaf."""
    if type(value) is str or isinstance(value, Leaf):
        return None
    if isinstance(value, Mapping):
        return [(key, key, item) for key, item in value.items()]
    if isinstance(value, _SEQUENCES):
        names = getattr(value, "_fields", [None] * len(value))
        if type(value) is tuple and len(value) == 2:  # such as a header and its value
            names = [None, value[0]]
        return [(index, names[index], item) for index, item in enumerate(value)]
    if isinstance(value, BaseModel) and not isinstance(value, Runnable):
        fields = vars(value) | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        fields |= getattr(value, "__dict__", {})
    else:
        return None
    return [(name, name, item) for name, item in fields.items()]


def _changed(value: Any, changes: dict[Any, Any]) -> Any:
    """A copy with other members. No validator runs, since they may be of another type."""
    if isinstance(value, Mapping):
        return {**value, **changes}
    if isinstance(value, _SEQUENCES):
        items = [changes.get(index, item) for index, item in enumerate(value)]
        return getattr(value, "_make", type(value))(items)
    changed = copy.copy(value)
    for name, item in changes.items():
        for place in ("__pydantic_extra__", "__pydantic_private__"):
            if name in (held := getattr(changed, place, None) or {}):
                held[name] = item
                break
        else:
            object.__setattr__(changed, name, item)
    return changed
