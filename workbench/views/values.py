"""The plain form of a value, in which views show it on one line or in a cell."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from workbench.history.plain import short
from workbench.views.messages import Message


def spelt(item: object, spell: Callable[[object], str] = repr) -> str:
    """`repr` or `str`, for any value at all."""
    if type(item) is int:
        return str(Decimal(item))  # Python refuses to print an int of thousands of digits.
    try:
        return spell(item)
    except Exception as error:
        return f"<{type(item).__name__}, which raises {type(error).__name__} when it is printed>"


def fields_of(item: Any) -> Mapping[Any, Any] | None:
    """The named parts of a dict, a pydantic model or a dataclass."""
    if type(item) is Document:  # Its text matters most, and its `type` never changes.
        identity = {} if item.id is None else {"id": item.id}
        return {"page_content": item.page_content, "metadata": item.metadata, **identity}
    if isinstance(item, BaseModel):
        return dict(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return {each.name: getattr(item, each.name, None) for each in dataclasses.fields(item)}
    return item if isinstance(item, Mapping) else None


def plain(value: Any, within: tuple[int, ...] = ()) -> Any:
    """As JSON can hold it. `within` has the ids of the containers that `value` is inside."""
    if id(value) in within:
        return "..."
    within = (*within, id(value))
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, int) and value.bit_length() > 1_000:  # `json` refuses the largest.
        return spelt(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, BaseMessage):
        said = Message.of(value)
        thinking = [{"thinking": said.thinking}] if said.thinking else []
        return plain([said.role, said.name, value.content, said.calls, *thinking])
    if (fields := fields_of(value)) is not None:
        return {spelt(name, str): plain(item, within) for name, item in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, within) for item in value]
    return spelt(value, str)


def as_json(value: Any, indent: int | None = None) -> str:
    spelling = json.dumps(plain(value), indent=indent, ensure_ascii=False)
    return spelling.encode(errors="backslashreplace").decode()


def gist(value: Any, most: int = 90) -> str:
    """Enough of a value to tell it from its siblings, on one line."""
    fields = fields_of(value)
    if fields is None:
        return short(as_json(value), most)
    return short(", ".join(f"{name}: {as_json(item):.60}" for name, item in fields.items()), most)
