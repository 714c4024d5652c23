"""Hands a call's answer to its caller, with as few threads as will do.

A blocking caller does the call's work itself. A thread reads ahead only for a caller on an event
loop, or for one that has stopped reading while its call holds a slot that others wait for.
"""

import asyncio
import threading
import time
import typing
from collections.abc import Generator
from contextlib import suppress
from contextvars import Context, copy_context
from queue import SimpleQueue

from workbench.common.loop import THREADS, after_fork
from workbench.models.calls.exchange import Piece
from workbench.models.scope import Stopped, unwatched

WATCH_SECONDS = 0.1
Item = Piece | BaseException | None  # None is the end.


class Source(typing.Protocol):
    @property
    def is_stopped(self) -> bool: ...

    def pieces(self) -> Generator[Piece, None, None]: ...

    def end(self, error: BaseException | None = None) -> None: ...


class Reader:
    """For a caller that blocks."""

    def __init__(self, call: Source, *, ahead: bool = False) -> None:
        self._call, self._pieces = call, call.pieces()
        self._context = copy_context()  # The client's hooks run in it, in whichever thread.
        self._inbox = SimpleQueue[Item]()
        self._is_ahead = False
        self._reading = threading.Lock()
        self._last_read = time.monotonic()
        with self._reading:
            _WATCH.add(self)
            if ahead:
                self._read_ahead()

    def read(self) -> Piece | None:
        """The next piece, or None at the end."""
        with unwatched(), self._reading:
            if not self._is_ahead:
                piece = next(self._pieces, None)
                if self._call.is_stopped:
                    raise Stopped
                self._last_read = time.monotonic()
                return _opened(piece)
        return _opened(self._inbox.get())

    @unwatched()
    def close(self) -> None:
        _WATCH.discard(self)
        self._call.end(GeneratorExit())
        if self._reading.acquire(blocking=False):
            try:
                if not self._is_ahead:
                    self._pieces.close()
            finally:
                self._reading.release()

    def check(self) -> None:
        """Called now and then from another thread, while the call is open."""
        if self._call.is_stopped:  # Its own thread may be waiting for a server that is silent.
            self.close()
            self._post(Stopped())
            return
        is_idle = time.monotonic() - self._last_read > WATCH_SECONDS
        if is_idle and self._reading.acquire(blocking=False):
            if not self._is_ahead:
                self._read_ahead()
            self._reading.release()

    def _post(self, item: Item) -> None:
        self._inbox.put(item)

    def _read_ahead(self) -> None:
        self._is_ahead = True
        THREADS.submit(self._context.run, self._pump)

    def _pump(self) -> None:
        outcome: Item = None
        try:
            for piece in self._pieces:
                self._post(piece)
        except BaseException as error:
            outcome = error
        _WATCH.discard(self)
        self._post(outcome)


class AsyncReader(Reader):
    def __init__(self, call: Source) -> None:
        self._loop = asyncio.get_running_loop()
        self._arrived = asyncio.Queue[Item]()
        super().__init__(call, ahead=True)

    async def aread(self) -> Piece | None:
        return _opened(await self._arrived.get())

    def _post(self, item: Item) -> None:
        with suppress(RuntimeError):  # The caller's event loop has closed.
            self._loop.call_soon_threadsafe(self._arrived.put_nowait, item)


def _opened(item: Item) -> Piece | None:
    if isinstance(item, BaseException):
        raise item
    return item


class _Watch:
    """One thread checks all open calls, and ends when there are none."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._readers: set[Reader] = set()
        self._is_running = False
        self._mutex = threading.Lock()

    def add(self, reader: Reader) -> None:
        with self._mutex:
            self._readers.add(reader)
            if not self._is_running:
                self._is_running = True
                Context().run(THREADS.submit, self._run)  # It works for no one node.

    def discard(self, reader: Reader) -> None:
        self._readers.discard(reader)

    def _run(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            with self._mutex:
                readers = list(self._readers)
                if not readers:
                    self._is_running = False
                    return
            for reader in readers:
                with suppress(Exception):  # One call's trouble must not end the others' watch.
                    reader.check()


_WATCH = _Watch()
after_fork(_WATCH.clear)
