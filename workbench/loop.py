"""The one background event loop, on which every run executes."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from workbench.errors import WorkbenchError

T = TypeVar("T")
_starting = threading.Lock()


class _DaemonThreads(ThreadPoolExecutor):
    """As many threads as calls: sync nodes never queue, and a stopped one cannot delay exit."""

    def __init__(self) -> None:
        super().__init__()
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
            threading.Thread(target=self._serve, daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            self._jobs.get()()
            self._idle.release()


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
