"""The plain form of a value, in which views show it on one line or in a cell."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Set
from datetime import date, time
from decimal import Decimal
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from workbench.history.plain import as_data, short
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


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    return as_data(value, _own_form)


def _own_form(value: Any) -> Any:
    match value:
        case BaseMessage():
            said = Message.of(value)
            thinking = [{"thinking": said.thinking}] if said.thinking else []
            return plain([said.role, said.name, value.content, said.calls, *thinking])
        case Document():
            return plain(fields_of(value))
        case Set():
            return plain(sorted(value, key=spelt))
        case date() | time():
            return value.isoformat()
        case float() if not math.isfinite(value):
            return value
    is_huge = isinstance(value, int) and value.bit_length() > 1_000  # `json` refuses the largest.
    return spelt(value, str) if is_huge or isinstance(value, Decimal) else NotImplemented


def as_json(value: Any, indent: int | None = None) -> str:
    spelling = json.dumps(plain(value), indent=indent, ensure_ascii=False)
    return spelling.encode(errors="backslashreplace").decode()


def gist(value: Any, most: int = 90) -> str:
    """Enough of a value to tell it from its siblings, on one line."""
    fields = fields_of(value)
    if fields is None:
        return short(as_json(value), most)
    return short(", ".join(f"{name}: {as_json(item):.60}" for name, item in fields.items()), most)
