"""A cached property that threads can share.

Python 3.11's holds one lock for all instances of a class while it computes. One that reads the
store therefore deadlocks with a thread that asks for it inside a transaction. Later Pythons hold
no lock, and may give two threads two different objects.
"""

import functools
from typing import Any, Self, TypeVar, overload

T = TypeVar("T")


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """Holds no lock. If two threads compute it at once, both get the value that was ready first."""

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Any:
        if instance is None:
            return self
        assert self.attrname is not None
        return vars(instance).setdefault(self.attrname, self.func(instance))
