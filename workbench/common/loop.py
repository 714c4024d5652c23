"""The one background event loop, on which every run executes."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

from workbench.common import tracing
from workbench.errors import WorkbenchError

T = TypeVar("T")
IDLE_SECONDS = 1  # after which a thread with no work ends
_starting = threading.Lock()


def after_fork(reset: Callable[[], object]) -> None:
    """Call this in a forked child, which has its parent's memory and none of its other threads."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


class _DaemonThreads(ThreadPoolExecutor):
    """As many threads as calls: sync nodes never queue, and a stopped one cannot delay exit."""

    def __init__(self) -> None:
        super().__init__()
        self.clear()

    def clear(self) -> None:
        self._jobs = SimpleQueue[Callable[[], None]]()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            # It will work for others too, so it must not pass for a thread of the caller's.
            Context().run(threading.Thread(target=self._serve, daemon=True).start)
        return future

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=IDLE_SECONDS)()
                self._idle.release()
            except Empty:
                if self._idle.acquire(blocking=False):  # Or else a job is on its way to this one.
                    return


THREADS = _DaemonThreads()


@cache
def _start() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(THREADS)

    def run_forever() -> None:
        while True:  # A node that calls sys.exit() must not take every other run with it.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run_forever, name="workbench", daemon=True).start()
    return loop


def _start_afresh() -> None:
    global _starting
    _starting = threading.Lock()
    _start.cache_clear()
    THREADS.clear()


after_fork(_start_afresh)


def get_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _start()


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The loop that this thread is running, if any."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def on_loop() -> bool:
    return running_loop() is get_loop()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start `work` on the loop and return at once."""
    with tracing.switches_ignored():  # The task gets a copy of this context.
        return asyncio.run_coroutine_threadsafe(work, get_loop())


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Do `work` on the loop and return its result. A kernel interrupt cancels it."""
    if on_loop():
        work.close()
        raise WorkbenchError("A run cannot be driven from inside an async node or a breakpoint.")

    async def outcome() -> tuple[Any, Exception | None]:
        try:
            return await work, None
        except Exception as error:  # Crossing threads would replace a TimeoutError with a copy.
            return None, error

    future = submit(outcome())
    try:
        result, error = future.result()
    except KeyboardInterrupt:
        future.cancel()
        raise
    if error is not None:
        raise error
    return cast(T, result)


def run_apart(work: Coroutine[Any, Any, T]) -> T:
    """Do `work` on a loop of its own and return its result. Any thread may, even a loop's."""
    return cast(T, THREADS.submit(asyncio.run, work).result())
