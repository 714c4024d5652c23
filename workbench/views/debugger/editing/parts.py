"""Taking a value apart, and putting it together again with some parts changed.

Nothing here changes its argument, and a part that is not named is passed on as the same object.
"""

import copy
import dataclasses
import json
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.messages.base import TextAccessor
from pydantic import AnyUrl, BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from workbench.engine.edits.validation import conform, hints
from workbench.errors import WorkbenchError, in_words
from workbench.history.structure import type_name
from workbench.views.values import as_json, fields_of, plain, spelt

LONGEST_LEAF = 200_000  # characters
SEQUENCES, SETS = (list, tuple, deque), (set, frozenset)
_SPELT_AS_TEXT = (date, time, timedelta, Decimal, UUID, PurePath, AnyUrl)


class Role(StrEnum):
    """The roles that a message can change between."""

    human = "human"
    ai = "ai"
    system = "system"


_MESSAGES = {Role.human: HumanMessage, Role.ai: AIMessage, Role.system: SystemMessage}


def parts_of(value: Any) -> list[tuple[Any, Any]] | None:
    """Each part with its key: a name, a position, or in a set the member itself. None of a leaf."""
    if isinstance(value, BaseMessage):
        role = [("role", Role(value.type))] if value.type in list(Role) else []
        calls = getattr(value, "tool_calls", None)
        return [*role, ("content", value.content), *([("tool_calls", calls)] if calls else [])]
    if isinstance(value, BaseModel | dict) or dataclasses.is_dataclass(value):
        fields = fields_of(value)
        return None if fields is None else list(fields.items())
    if _is_named_tuple(value):
        return list(value._asdict().items())
    if isinstance(value, SEQUENCES):
        return list(enumerate(value))
    if isinstance(value, SETS):
        return [(member, member) for member in sorted(value, key=spelt)]
    return None


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def can_resize(value: Any) -> bool:
    return isinstance(value, (dict, *SEQUENCES, *SETS)) and not _is_named_tuple(value)


def with_parts(value: Any, changed: Mapping[Any, Any]) -> Any:
    if isinstance(value, BaseMessage) and "role" in changed:
        content = changed.get("content", value.content)
        return _MESSAGES[changed["role"]](content, id=value.id, name=value.name)
    if isinstance(value, BaseModel):
        return _checked(value.model_copy(update=_as_declared(value, changed)), changed)
    if _is_named_tuple(value):
        return value._replace(**changed)
    if isinstance(value, SETS):
        return type(value)(changed.get(member, member) for member in value)
    if isinstance(value, SEQUENCES):
        return _like(value, [changed.get(at, item) for at, item in enumerate(value)])
    twin = copy.copy(value)
    if isinstance(value, dict):
        for key, part in changed.items():
            twin[key] = part
    else:
        for name, part in _as_declared(value, changed).items():
            object.__setattr__(twin, name, part)  # A dataclass may be frozen.
    return twin


def without_part(value: Any, key: Any) -> Any:
    if isinstance(value, dict):
        twin = copy.copy(value)
        del twin[key]
        return twin
    if isinstance(value, SETS):
        return value - {key}
    return _like(value, [item for at, item in enumerate(value) if at != key])


def with_item(value: Any, item: Any) -> Any:
    return _like(value, [*value, item])


def another(item: Any) -> Any:
    """An item like this one, but with each field that has a default, as an id may, set to that."""
    if isinstance(item, BaseModel):
        fields = type(item).model_fields
        required = {name: getattr(item, name) for name in fields if fields[name].is_required()}
        return type(item).model_construct(**required)
    if dataclasses.is_dataclass(type(item)):
        absent = dataclasses.MISSING
        given = (
            f.name for f in dataclasses.fields(item) if f.default is f.default_factory is absent
        )
        with suppress(TypeError):  # Its constructor takes other arguments than its fields.
            return type(item)(**{name: getattr(item, name) for name in given})
    return item


def _like(items: Any, others: list[Any]) -> Any:
    return deque(others, items.maxlen) if isinstance(items, deque) else type(items)(others)


def _as_declared(record: Any, changed: Mapping[str, Any]) -> dict[str, Any]:
    """An empty field gives no type to follow, so what is typed takes the declared one."""
    declared, parts = hints(type(record)), dict(changed)
    for name, part in changed.items():
        old = getattr(record, name)
        if name in declared and (old is None or (can_resize(old) and not old)):
            parts[name] = conform(name, part, declared[name])
    return parts


def _checked(model: BaseModel, changed: Mapping[str, Any]) -> BaseModel:
    """Validation may rewrite any field, so only its complaints are used."""
    try:
        type(model).model_validate(dict(model), by_name=True)
    except ValidationError as error:
        if faults := [it for it in error.errors() if not it["loc"] or it["loc"][0] in changed]:
            name = type(model).__name__
            raise WorkbenchError(f"{name} is not valid: {in_words(faults)}") from None
    return model


def is_plain_text(value: Any) -> bool:
    """A browser's text box would change a carriage return, a NUL or half a surrogate pair."""
    if not isinstance(value, str) or isinstance(value, Enum):
        return False
    return not any(char in "\r\0" or "\ud800" <= char <= "\udfff" for char in value)


def is_plain_json(value: Any) -> bool:
    """Whether it comes back from JSON with the same types."""
    if type(value) is dict:
        return all(type(key) is str and is_plain_json(part) for key, part in value.items())
    if type(value) is list:
        return all(map(is_plain_json, value))
    if type(value) is int:
        return plain(value) is value
    # `message.text` is a subclass of str only so that old code can call it.
    return value is None or type(value) in (str, TextAccessor, float, bool)


def from_json(typed: str) -> Any:
    try:
        return json.loads(typed)
    except ValueError as error:
        raise WorkbenchError(
            f"That is not valid JSON: {error}. Text goes in double quotes."
        ) from None


def choices_of(leaf: Any) -> list[str] | None:
    if isinstance(leaf, Enum):
        return list(type(leaf).__members__)
    return ["true", "false"] if isinstance(leaf, bool) else None


def spelling_of(leaf: Any) -> str | None:
    """The text to edit, or None if the leaf cannot be typed."""
    if isinstance(leaf, Enum):
        return leaf.name if leaf.name in type(leaf).__members__ else None
    if isinstance(leaf, str) and len(leaf) > LONGEST_LEAF:
        return None
    if is_plain_text(leaf):
        return str(leaf)
    if is_plain_json(leaf):
        return as_json(leaf, indent=2)
    if isinstance(leaf, _SPELT_AS_TEXT) and not type(leaf).__module__.startswith("pandas"):
        return str(to_jsonable_python(leaf))
    return None


def kind_of_part(container: Any, kind: Any, key: Any) -> Any:
    """The type that is declared for a part, where the container's own is `kind`."""
    if not isinstance(container, (dict, *SEQUENCES, *SETS)) or _is_named_tuple(container):
        return hints(type(container)).get(key, Any)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Annotated, Required, NotRequired):
        return kind_of_part(container, arguments[0], key)
    if origin in (Union, UnionType):
        others = [each for each in arguments if each is not NoneType]
        return kind_of_part(container, others[0], key) if len(others) == 1 else Any
    if arguments:
        return Any if origin is tuple else arguments[-1]
    return hints(kind).get(key, Any)


def _as_kind(typed: str, kind: Any) -> Any:
    """The first reading that is a `kind`: as JSON, as the JSON inside its quotes, or as words."""
    readings: list[Any] = []
    with suppress(ValueError, TypeError):
        readings.append(json.loads(typed))
        readings.append(json.loads(readings[0]))
    for reading in readings:
        with suppress(WorkbenchError):
            return conform("", reading, kind)
    try:
        return conform("", typed, kind)
    except WorkbenchError:
        raise WorkbenchError(f"That is not valid, since it takes {type_name(kind)}.") from None


def parsed(typed: str, old: Any, kind: Any = Any) -> Any:
    """What `typed` means in place of the leaf `old`, whose type it keeps where it can."""
    if typed == spelling_of(old):
        return old
    if isinstance(old, Enum):
        return type(old)[typed]
    if is_plain_text(old):
        return typed
    if is_plain_json(old):
        new = from_json(typed) if kind is Any else _as_kind(typed, kind)
        return float(new) if type(old) is float and type(new) is int else new
    try:
        new = TypeAdapter(type(old)).validate_strings(typed.strip())
    except ValidationError as error:
        fault = in_words(error.errors())
        raise WorkbenchError(f"That is not a {type(old).__name__}: {fault}") from None
    if isinstance(old, datetime) and old.tzinfo and new.utcoffset() == old.utcoffset():
        return new.replace(tzinfo=old.tzinfo)  # The text has the offset, but not the zone's name.
    return new
