"""A node's input, which notes the fields that are read from it."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, is_dataclass
from typing import Any

from pydantic import BaseModel

from workbench.rehearsal.copies import Uncopyable, copied

# What takes in every field at once
_WHOLE = ("__iter__", "keys", "items", "values", "copy", "__repr__", "__or__", "__eq__")


@dataclass
class Reading:
    values: dict[str, Any] = field(default_factory=dict)  # in the order in which they were read
    is_whole: bool = False

    def note(self, fields: Iterable[tuple[str, Any]]) -> None:
        """Keeps copies, since the reader may go on to change a value in place."""
        for name, value in fields:
            if name not in self.values:
                with suppress(Uncopyable):
                    value = copied(value, name)
                self.values[name] = value


class _Dict(dict[str, Any]):
    reading: Reading

    def __getitem__(self, name: str) -> Any:
        self.get(name)
        return super().__getitem__(name)

    def __contains__(self, name: Any) -> bool:
        self.get(name)
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.reading.note([(name, super().get(name))])
        return super().get(name, default)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


def _taking_all(name: str) -> Any:
    def method(self: _Dict, *args: Any) -> Any:
        self.reading.is_whole = True
        self.reading.note(dict.items(self))
        return getattr(dict(dict.items(self)), name)(*args)

    return method


for _name in _WHOLE:
    setattr(_Dict, _name, _taking_all(_name))


def watched(state: Any, reading: Reading) -> Any:
    """A copy. Of a value that has no fields, all counts as read."""
    if type(state) is dict:
        twin = _Dict(state)
        twin.reading = reading
        return twin
    if not isinstance(state, BaseModel) and not is_dataclass(type(state)):
        reading.is_whole = True
        return state
    kind: Any = type(state)
    twin = copy(state)
    object.__setattr__(twin, "__class__", type(kind)(kind.__name__, (kind,), _spy(kind, reading)))
    return twin


def _spy(kind: Any, reading: Reading) -> dict[str, Any]:
    names = list(getattr(kind, "model_fields", None) or kind.__dataclass_fields__)

    def look(self: Any, name: str) -> Any:
        reading.is_whole |= name == "__dict__"
        read = names if name == "__dict__" else [name] * (name in names)
        reading.note((each, kind.__getattribute__(self, each)) for each in read)
        return kind.__getattribute__(self, name)

    return {"__slots__": (), "__module__": kind.__module__, "__getattribute__": look}
