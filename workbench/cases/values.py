"""The values in the cells of cases."""

import ast
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.size_limits import Overgrown, check_depth, too_deep
from workbench.errors import WorkbenchError


@contextmanager
def readable(what: str) -> Iterator[None]:
    """Names what is too deep or too large."""
    try:
        yield
    except Overgrown as error:
        raise WorkbenchError(f"Cannot read {what}, as {error}.") from None


def data_in(text: str) -> Any:
    """JSON, or a Python literal, which is how pandas writes a list into a cell."""
    try:
        data = _parsed(text.strip())
    except RecursionError:
        raise too_deep() from None
    check_depth(data)
    return data


def data_or_text(cell: Any) -> Any:
    """A sheet holds a list or an object as text. Any other cell stays as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return data_in(cell)
    return cell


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
