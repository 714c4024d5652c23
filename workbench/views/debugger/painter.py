"""One thread that redraws every view, so that many views take no more of a run's time than one."""

import threading
import time
from collections.abc import Callable

PAUSE = 0.06  # seconds between rounds, at the least


class Painter:
    def __init__(self) -> None:
        self._wanted: dict[Callable[[], None], None] = {}  # in the order of asking
        self._lock = threading.Lock()
        self.is_idle = True

    def request(self, paint: Callable[[], None]) -> None:
        """Called for every streamed word, from any thread, so it only takes a note."""
        with self._lock:
            self._wanted[paint] = None
            if self.is_idle:
                self.is_idle = False
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._lock:
                round, self._wanted = list(self._wanted), {}
                if not round:
                    self.is_idle = True
                    return
            started = time.monotonic()
            for paint in round:
                paint()
            time.sleep(max(PAUSE, time.monotonic() - started))


PAINTER = Painter()
