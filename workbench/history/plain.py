"""A run's output as plain text and JSON, for the command line and the service."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

PRODUCTS = ("report", "article", "answer")
SHORT_OF_COMPLETE = ("degraded", "failed")  # Any other `outcome` is a success.


def as_text(output: Any) -> str | None:
    """The product of a run, if it is a text."""
    if isinstance(output, dict):
        last = (output.get("messages") or [None])[-1]
        said = last.get("content") if isinstance(last, dict) else getattr(last, "text", None)
        output = next((output[name] for name in PRODUCTS if name in output), said)
    return str(output) if isinstance(output, str) else None


def short(words: str, most: int) -> str:
    """On one line, and cut with an ellipsis."""
    words = " ".join(words.split())
    return words if len(words) <= most else f"{words[: most - 1]}…"


def outcome_of(output: Any) -> str:
    return str(output.get("outcome", "complete")) if isinstance(output, dict) else "complete"


def as_json(value: Any, within: tuple[int, ...] = ()) -> Any:
    """`within` has the ids of the containers that `value` is inside."""
    if id(value) in within:
        return "..."
    with suppress(ValueError):  # pydantic refuses a key with half a character, and a circle.
        return to_jsonable_python(value, fallback=str, inf_nan_mode="null", bytes_mode="base64")
    within = (*within, id(value))
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(item, within) for item in value]
    if isinstance(value, dict | BaseModel):
        return {str(key): as_json(item, within) for key, item in dict(value).items()}
    return f"<{type(value).__name__}, which JSON cannot hold>"
