"""Carries a node's run, its Variant and its hold into the threads and tasks that it starts."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import wraps
from typing import Any

from workbench.common import loop
from workbench.models.scope import CURRENT, UNWATCHED, Stopped, unwatched
from workbench.rehearsal import hold


def install() -> None:
    threading.Thread.start = _starting(threading.Thread.start)  # type: ignore[method-assign]
    pools: list[Any] = [ThreadPoolExecutor, type(loop.THREADS)]
    for pool in pools:
        pool.submit = _submitting(pool.submit)


def _works_for_a_node() -> bool:
    return CURRENT.get() is not None and not UNWATCHED.get()


def _watched(work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with hold.watching():
        return work(*args, **kwargs)


def _starting(plain: Callable[[threading.Thread], None]) -> Any:
    @wraps(plain)
    def start(thread: threading.Thread) -> None:
        if _works_for_a_node():
            context, work = copy_context(), thread.run

            def run() -> None:
                with suppress(Stopped):  # The run says why it stopped.
                    context.run(_watched, work)

            vars(thread)["run"] = run
        plain(thread)

    return start


def _submitting(plain: Callable[..., Future[Any]]) -> Any:
    @wraps(plain)
    def submit(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if not _works_for_a_node():
            return plain(pool, work, *args, **kwargs)
        context = copy_context()
        with unwatched():  # The pool's threads outlive this job, and serve others.
            return plain(pool, context.run, _watched, work, *args, **kwargs)

    return submit


def _task(on: asyncio.AbstractEventLoop, work: Any, **options: Any) -> "asyncio.Task[Any]":
    return asyncio.Task(watched(work), loop=on, **options)


def watched(work: Coroutine[Any, Any, Any]) -> Coroutine[Any, Any, Any]:
    watch = hold.WATCH.get()
    if watch is None or not watch.on_loop or UNWATCHED.get():
        return work
    asyncio.get_running_loop().set_task_factory(_task)  # for the tasks that it starts
    return hold.Watched(work)
