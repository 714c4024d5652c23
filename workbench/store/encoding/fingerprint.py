"""When two values are the same. Fingerprints are stored, so their bytes must not change."""

import hashlib
import json
from typing import Any

from langchain_core.messages import BaseMessage

from workbench.store.encoding.codec import Codec


def value_key(value: Any, codec: Codec | None = None) -> str:
    """Equal for values that differ at most in the order of keys and the ids of messages.

    With a run's `codec`, an object that cannot be stored is equal to itself.
    """
    text = (codec or Codec()).dumps(comparable(value))
    return hashlib.sha256(json.dumps([text]).encode()).hexdigest()[:32]


def comparable(value: Any) -> Any:
    """A value with its keys in order, and without what makes any two messages differ."""
    if isinstance(value, BaseMessage):
        calls = [[call["name"], call["args"]] for call in getattr(value, "tool_calls", ())]
        return comparable([value.type, value.name, value.content, calls])
    if isinstance(value, dict):
        return {key: comparable(value[key]) for key in sorted(value, key=repr)}
    return [comparable(item) for item in value] if isinstance(value, list | tuple) else value
