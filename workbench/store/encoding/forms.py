"""How each well-known type is taken apart for the store, and put together again."""

import io
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from langchain_core.messages.base import TextAccessor
from langgraph.types import Send
from pydantic import AnyHttpUrl, AnyUrl, FileUrl, HttpUrl

from workbench.store.encoding import times

_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str, Counter)}
_URLS = {kind.__name__: kind for kind in (AnyUrl, AnyHttpUrl, HttpUrl, FileUrl)}


def _pairs(mapping: Any) -> list[list[Any]]:
    return [list(pair) for pair in mapping.items()]


def _save_array(array: Any) -> str:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return b64encode(buffer.getvalue()).decode()


def _load_array(text: str) -> Any:
    return np.load(io.BytesIO(b64decode(text)), allow_pickle=False)


def _objects(parts: Any) -> Any:
    return np.fromiter(parts[0], dtype=object).reshape(parts[1])


def _sorted(members: Any) -> list[Any]:
    """So that equal sets are written alike."""
    try:
        return sorted(members, key=repr)
    except ValueError:  # A number has too many digits to print.
        return sorted(members, key=hash)


def _zone_key(zone: ZoneInfo) -> str:
    if zone.key is None:
        raise ValueError("A zone that was read from a file has no name.")
    return zone.key


def _extension(array: Any) -> list[Any]:
    if pd.api.types.pandas_dtype(str(array.dtype)) != array.dtype:
        raise ValueError("Its type's name would not bring it back.")
    return [array.tolist(), str(array.dtype)]


def _send(parts: Any) -> Send:
    node, payload, timeout = parts  # An older LangGraph has no timeouts.
    return Send(node, payload) if timeout is None else Send(node, payload, timeout=timeout)


def _column(values: Any) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _frame(parts: Any) -> pd.DataFrame:
    columns = {n: pd.Series(values, dtype=values.dtype) for n, values in enumerate(parts[0])}
    frame = pd.DataFrame(columns, index=range(len(parts[1])))
    return frame.set_axis(parts[1]).set_axis(parts[2], axis=1)


def _frequency(index: Any) -> str | None:
    """Unless its name would not bring it back, as that of a calendar with holidays would not."""
    with suppress(ValueError):
        return (
            index.freqstr if pd.tseries.frequencies.to_offset(index.freqstr) == index.freq else None
        )
    return None


def _index(parts: Any) -> Any:
    index = pd.Index(parts[0], dtype=parts[0].dtype, name=parts[1])
    return type(index)(index, freq=parts[2]) if parts[2] else index


# Stores hold these tags: add to them, and never change one. The first group matches a type
# exactly, since a subclass may have more to it.
_EXACT: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "dict": (dict, _pairs, dict),
    "tuple": (tuple, list, tuple),
    "set": (set, _sorted, set),
    "frozenset": (frozenset, _sorted, frozenset),
    "ordered": (OrderedDict, _pairs, OrderedDict),
    "counter": (Counter, _pairs, lambda p: Counter(dict(p))),
    "deque": (deque, lambda v: [list(v), v.maxlen], lambda p: deque(*p)),
    "range": (range, lambda v: [v.start, v.stop, v.step], lambda p: range(*p)),
    "int": (int, hex, lambda p: int(p, 16)),
    "text": (TextAccessor, str, TextAccessor),  # what `message.text` gives
    "complex": (complex, str, complex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, lambda v: list(v.as_integer_ratio()), lambda p: Fraction(*p)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "bytearray": (bytearray, bytearray.hex, bytearray.fromhex),
    "uuid": (UUID, str, UUID),
    "path": (type(Path()), str, Path),
    "date": (date, str, date.fromisoformat),
    "time": (time, times.parts_of, times.time_from),
    "datetime": (datetime, times.parts_of, times.datetime_from),
    "zone": (ZoneInfo, _zone_key, ZoneInfo),
    "offset": (timezone, times.offset_parts, lambda p: timezone(*p)),
    "timedelta": (
        timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        lambda p: timedelta(*p),
    ),
    "send": (Send, lambda v: [v.node, v.arg, getattr(v, "timeout", None)], _send),
    "na": (type(pd.NA), lambda v: None, lambda p: pd.NA),
    "nat": (type(pd.NaT), lambda v: None, lambda p: pd.NaT),
    "timestamp": (pd.Timestamp, times.parts_of, lambda p: times.datetime_from(p, pd.Timestamp)),
    "duration": (pd.Timedelta, pd.Timedelta.to_timedelta64, pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], lambda p: pd.Period(*p)),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], lambda p: pd.Interval(*p)),
    "series": (
        pd.Series,
        lambda v: [_column(v), v.index, v.name],
        lambda p: pd.Series(p[0], p[1], p[0].dtype, p[2]),
    ),
    "frame": (
        pd.DataFrame,
        lambda v: [[_column(column) for _, column in v.items()], v.index, v.columns],
        _frame,
    ),
    "categorical": (
        pd.Categorical,
        lambda v: [v.codes, v.categories, v.ordered],
        lambda p: pd.Categorical.from_codes(*p),
    ),
    "range index": (
        pd.RangeIndex,
        lambda v: [v.start, v.stop, v.step, v.name],
        lambda p: pd.RangeIndex(p[0], p[1], p[2], name=p[3]),
    ),
    "multi index": (
        pd.MultiIndex,
        lambda v: [[v.get_level_values(level) for level in range(v.nlevels)]],
        lambda p: pd.MultiIndex.from_arrays(*p),
    ),
}
_TAGS = {kind: tag for tag, (kind, _, _) in _EXACT.items()}

FORMS: dict[str, Callable[[Any], Any]] = {
    **{tag: join for tag, (_, _, join) in _EXACT.items()},
    "float": float,
    "defaultdict": lambda p: defaultdict(_FACTORIES[p[0]], p[1]),
    "array": _load_array,
    "objects": _objects,
    "scalar": lambda p: _load_array(p)[()],
    "extension": lambda p: pd.array(p[0], dtype=p[1]),
    "index": _index,
    "url": lambda p: _URLS[p[0]](p[1]),
}


def form_of(value: Any) -> tuple[str, Any] | None:
    """A tag in `FORMS` and the parts to give it, if `value` is of a well-known type."""
    kind = type(value)
    if tag := _TAGS.get(kind):
        return tag, _EXACT[tag][1](value)
    if kind is defaultdict and value.default_factory in _FACTORIES.values():
        return "defaultdict", [value.default_factory.__name__, _pairs(value)]
    if kind in _URLS.values():
        return "url", [kind.__name__, str(value)]
    if kind is np.ndarray and value.dtype == object:
        return "objects", [list(value.flat), value.shape]
    if kind is np.ndarray or isinstance(value, np.generic):
        return "array" if kind is np.ndarray else "scalar", _save_array(value)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return "extension", _extension(value)
    if isinstance(value, pd.Index):
        regular = isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex)
        return "index", [_column(value), value.name, _frequency(value) if regular else None]
    return None
