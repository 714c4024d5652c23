"""Whether an answer is the one that a case expects. Values are compared, and not their spelling."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic import TypeAdapter

from workbench.cases.values import data_in
from workbench.experiments.keys import folded
from workbench.history.plain import as_data, as_text

_YES_OR_NO = TypeAdapter(bool)
_FORMATTED_NUMBER = re.compile(r"[-+]?[$€£¥]?\d[\d.,\s]*%?")


def is_blank(expected: Any) -> bool:
    """Whether nobody has labelled the case."""
    data = as_data(expected)
    return data is None or (isinstance(data, str) and not data.strip())


def label(value: Any) -> str:
    """A value as a table of labels shows it."""
    return folded(as_text(value))


def listed(expected: Any) -> list[Any]:
    """The items of a list, or of a cell that spells one. Any other value is one item."""
    data = _read_as(as_data(expected), like=[])
    return data if isinstance(data, list) else [expected]


def matches(given: Any, expected: Any) -> bool:
    """`expected` is the answer, or a list of those that are accepted.

    Raises ValueError if it is a number that could be read in two ways, such as 1,200.
    """
    given, expected = as_data(given), as_data(expected)
    if equal(given, expected):
        return True
    accepted = _read_as(expected, like=[])
    if isinstance(accepted, list):
        return any(equal(given, each) for each in accepted)
    if _is_number(given) and _is_unreadable_number(expected):
        raise ValueError(f"Write the label {expected!r} as 1234.5, with no unit or separator.")
    return False


def equal(given: Any, expected: Any) -> bool:
    """Two texts are compared as text, so 007 is not 7. Otherwise a text spells the other's kind."""
    if isinstance(given, str) and isinstance(expected, str):
        return folded(given) == folded(expected)
    given, expected = _read_as(given, like=expected), _read_as(expected, like=given)
    if isinstance(given, dict) and isinstance(expected, dict):
        return given.keys() == expected.keys() and all(equal(given[k], expected[k]) for k in given)
    if isinstance(given, frozenset) or isinstance(expected, frozenset):
        return _is_within(given, expected) and _is_within(expected, given)
    if isinstance(given, list) and isinstance(expected, list):
        return len(given) == len(expected) and all(map(equal, given, expected))
    return bool(_scalar(given) == _scalar(expected))


def _is_within(items: Any, others: Any) -> bool:
    if not isinstance(items, list | frozenset) or not isinstance(others, list | frozenset):
        return False
    return all(any(equal(item, other) for other in others) for item in items)


def _read_as(value: Any, like: Any) -> Any:
    """A text as a value of the kind of `like`, if it spells one."""
    if not isinstance(value, str):
        return value
    text = folded(value)
    with suppress(ValueError, InvalidOperation):
        if like is None:
            return None if text in ("none", "null") else value
        if isinstance(like, bool):
            return _YES_OR_NO.validate_python(text)
        if _is_number(like):
            return value if (number := Decimal(text)).is_nan() else number
        if isinstance(like, date | time):
            return (datetime if isinstance(like, date) else time).fromisoformat(value.strip())
        if isinstance(like, list | dict | frozenset):
            return as_data(data_in(value))
    return value


def _scalar(value: Any) -> Any:
    """A number with a fraction counts to 15 digits, as in a spreadsheet: 0.1 + 0.2 is 0.3."""
    if isinstance(value, float | Decimal) and math.isfinite(value) and value != int(value):
        return Decimal(f"{float(value):.15g}")
    if type(value) is date:
        return datetime.combine(value, time())
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _is_unreadable_number(value: Any) -> bool:
    return isinstance(_read_as(value, like=0), str) and bool(_FORMATTED_NUMBER.fullmatch(value))
