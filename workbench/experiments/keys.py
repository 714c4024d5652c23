"""Short names for values, which are the same in every process."""

from typing import Any

from workbench.history.diff import comparable
from workbench.models.request import key_of
from workbench.store.codec import Codec


def value_key(value: Any) -> str:
    """Equal for values that differ at most in the order of keys and the ids of messages."""
    return key_of(Codec().dumps(_ordered(comparable(value))))


def _ordered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _ordered(value[key]) for key in sorted(value, key=repr)}
    return [_ordered(item) for item in value] if isinstance(value, list) else value
