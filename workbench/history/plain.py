"""A value as plain data and as text, to compare it with a label or to send it elsewhere."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from langchain_core.messages import BaseMessage
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Form = Callable[[Any], Any]  # a part's own form, or NotImplemented for the usual one


def as_data(value: Any, form: Form | None = None, within: tuple[int, ...] = ()) -> Any:
    """Made of dicts, lists, sets, texts, numbers, dates and None. A message is its text.

    `within` has the ids of the containers that `value` is inside.
    """
    if id(value) in within:
        return "..."
    if form and (own := form(value)) is not NotImplemented:
        return own

    def inner(part: Any) -> Any:
        return as_data(part, form, (*within, id(value)))

    match value:
        case Enum():
            return inner(value.value)
        case BaseMessage():
            return str(value.text)
        case Mapping() | BaseModel():
            return {str(name): inner(item) for name, item in dict(value).items()}
        case list() | tuple():
            return [inner(item) for item in value]
        case Set():
            return frozenset(value)
        case np.floating():  # By its digits, since a float32's 0.1 is not a float's.
            return inner(float(str(value)))
        case np.ndarray() if value.ndim:
            return inner(list(value))
        case np.ndarray() | np.generic():
            return inner(value.tolist())
    if dataclasses.is_dataclass(type(value)):
        return inner({each.name: getattr(value, each.name) for each in dataclasses.fields(value)})
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    with suppress(Exception):
        return value if isinstance(value, str | int | float | Decimal | date | time) else str(value)
    return f"<{type(value).__name__}, which has no text>"


def as_text(value: Any, form: Form | None = None) -> str:
    """A value with parts is JSON."""
    data = as_data(value, form)
    if isinstance(data, list | dict | frozenset):
        return json.dumps(data, ensure_ascii=False, default=_for_json)
    return str(int(data) if isinstance(data, float) and data.is_integer() else data)


def _for_json(data: Any) -> Any:
    return sorted(map(as_data, data), key=str) if isinstance(data, frozenset) else str(data)


def as_json(value: Any) -> Any:
    """For another program: as pydantic writes it, so with whole messages."""

    def as_pydantic_does(part: Any) -> Any:
        with suppress(ValueError):  # It refuses a key with half a character, and a circle.
            return to_jsonable_python(part, fallback=str, inf_nan_mode="null", bytes_mode="base64")
        return list(map(as_json, part)) if isinstance(part, Set) else NotImplemented

    return as_data(value, as_pydantic_does)


def short(words: str, most: int) -> str:
    """On one line, and cut with an ellipsis."""
    words = " ".join(words.split())
    return words if len(words) <= most else f"{words[: most - 1]}…"
