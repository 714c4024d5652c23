"""For putting in a hook, which would wrap itself if two threads did it at the same time."""

import threading
from collections.abc import Callable
from functools import cache, wraps


def once(install: Callable[[], None]) -> Callable[[], None]:
    first, lock = cache(install), threading.Lock()

    @wraps(install)
    def call() -> None:
        with lock:
            first()

    return call
