"""JSON for notes and requests, whose types need not come back. Anything can be written."""

import json
from decimal import Decimal
from typing import Any

from workbench.store.encoding.codec import LONGEST_INT_BITS

_DEEPEST = 50


def _described(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


_encode = json.JSONEncoder(separators=(",", ":"), default=_described).encode


def dumps(data: Any) -> str:
    try:
        return _encode(data)
    except (TypeError, ValueError, RecursionError):
        return _encode(_spelled_out(data))


def readable(data: Any) -> str:
    """With letters as they are, and only what UTF-8 cannot hold as an escape."""
    text = json.dumps(json.loads(dumps(data)), ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def loads(text: Any) -> Any:
    """From bytes. Data that a column has parsed already is copied."""
    return json.loads(text if isinstance(text, bytes) else _encode(text))


def _spelled_out(data: Any, within: tuple[int, ...] = ()) -> Any:
    """With text for what `json` refuses: odd keys, huge numbers, and what contains itself."""
    if id(data) in within or len(within) > _DEEPEST:
        return "..."
    within = (*within, id(data))
    if isinstance(data, dict):
        return {
            key if isinstance(key, str) else _described(key): _spelled_out(item, within)
            for key, item in data.items()
        }
    if isinstance(data, list | tuple):
        return [_spelled_out(item, within) for item in data]
    if isinstance(data, int) and data.bit_length() >= LONGEST_INT_BITS:
        return str(Decimal(data))
    return data
