"""The values in cases and outputs, as plain data and as text."""

import ast
import dataclasses
import json
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from workbench.common.growth import check_depth, too_deep


def data_in(text: str) -> Any:
    """JSON, or a Python literal, which is how pandas writes a list into a cell."""
    try:
        data = _parsed(text)
    except RecursionError:
        raise too_deep() from None
    check_depth(data)
    return data


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    if text.startswith(("[", "{")):
        with suppress(SyntaxError, TypeError, MemoryError):  # The parser's stack is small.
            return ast.literal_eval(text)
    raise ValueError(text)


def without_arrays(value: Any) -> Any:
    """pandas gives each list of a Parquet file as an array of one dimension, at any depth."""
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = list(pd.Series(value)) if value.dtype.kind in "mM" else value.tolist()
    if type(value) is dict:
        return {name: without_arrays(item) for name, item in value.items()}
    return type(value)(map(without_arrays, value)) if type(value) in (list, tuple) else value


def as_data(value: Any) -> Any:
    """Made of dicts, lists, sets, texts, numbers, dates and None. A message is its text."""
    match value:
        case Enum():
            return as_data(value.value)
        case BaseMessage():
            return str(value.text)
        case Mapping():
            return {str(name): as_data(item) for name, item in value.items()}
        case list() | tuple():
            return [as_data(item) for item in value]
        case Set():
            return frozenset(value)
        case np.floating():  # By its digits, since a float32's 0.1 is not a float's.
            return as_data(float(str(value)))
        case np.ndarray() if value.ndim:
            return as_data(list(value))
        case np.ndarray() | np.generic():
            return as_data(value.tolist())
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value)):
        return as_data(fields_of(value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    return value if isinstance(value, str | int | float | Decimal | date | time) else str(value)


def fields_of(value: Any) -> dict[str, Any]:
    """Of a pydantic model or a dataclass."""
    if isinstance(value, BaseModel):
        return dict(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def as_text(value: Any) -> str:
    """A value with parts is JSON."""
    data = as_data(value)
    if isinstance(data, list | dict | frozenset):
        return json.dumps(data, ensure_ascii=False, default=_for_json)
    return str(int(data) if isinstance(data, float) and data.is_integer() else data)


def _for_json(data: Any) -> Any:
    return sorted(map(as_data, data), key=str) if isinstance(data, frozenset) else str(data)
