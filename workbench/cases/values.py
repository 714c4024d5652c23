"""The values in the cells of cases."""

import ast
import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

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
