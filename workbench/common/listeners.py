"""Tells a run's views that it has changed, without keeping them alive."""

import threading
from collections.abc import Callable
from weakref import WeakMethod

Listener = Callable[[], None]


class Listeners:
    def __init__(self) -> None:
        self._methods: list[WeakMethod[Listener]] = []
        self._mutex = threading.Lock()

    def add(self, method: Listener) -> None:
        with self._mutex:
            self._methods = [*self._others(method), WeakMethod(method)]

    def remove(self, method: Listener) -> None:
        with self._mutex:
            self._methods = self._others(method)

    def notify(self) -> None:
        for reference in self._methods:
            if method := reference():
                method()

    def _others(self, method: Listener) -> list[WeakMethod[Listener]]:
        return [each for each in self._methods if each() not in (None, method)]
