"""Holds a node's own code at the moment when it would reach outside the process.

An audit hook sees what is opened, and a profiler sees what is done with things that are open
already. `actions` says which of those count. This guards against accidents, and is no sandbox.
"""

import sqlite3
import sys
import threading
from collections.abc import Coroutine, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any, NoReturn

from workbench.models.policy import Hold
from workbench.models.scope import UNWATCHED, NodeScope, Stopped
from workbench.rehearsal import actions
from workbench.store.events import ActEvent


class Held(Stopped):
    """Ends a node before it acts. It is no Exception, so the node's fallback is not taken."""


class Watch:
    """Over the code of one execution of a node. `on_loop` is whether any of it is async."""

    def __init__(self, scope: NodeScope, *, on_loop: bool) -> None:
        self.scope, self.on_loop = scope, on_loop
        self.own = actions.Belongings(scope.run.temporary)

    def reached(self, action: str) -> None:
        node = self.scope.node
        stop(self.scope, Hold("node", node, node, action, self.scope.address))


class Lookout(Watch):
    """It holds nothing, and notes whether the node has acted."""

    has_acted = False

    def reached(self, action: str) -> None:
        if not self.has_acted:
            self.has_acted = True
            self.scope.record(ActEvent())


WATCH: ContextVar[Watch | None] = ContextVar("workbench_watch", default=None)
_thread = threading.local()  # `error` is what the profiler is raising
# Under a profiler alone, these Pythons leave freed objects on a running generator's stack, and the
# garbage collector crashes on them (CPython issue 101975). Any tracer makes them tidy it.
_NEEDS_TRACER = sys.version_info < (3, 11, 3)


def stop(scope: NodeScope, hold: Hold) -> NoReturn:
    """The run pauses even if the node catches this."""
    if not scope.stopped.is_set():
        scope.run.hold(hold)
    raise Held(hold)


def install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in actions.EVENTS:
        return
    if event == "sys.setprofile":
        # Python drops a profiler that raises, which would let a `finally` block act. This refuses.
        if error := vars(_thread).pop("error", None):
            raise error
    elif (watch := WATCH.get()) and not UNWATCHED.get():
        action = actions.of_event(event, args, watch.own)
        if action and not actions.goes_unasked(sys._getframe(1)):
            watch.reached(action)


def _profile(frame: FrameType, event: str, function: Any) -> None:
    """It is called for every call and return, so most must leave at the first test."""
    if event == "call":
        if frame.f_code.co_name not in actions.METHODS:
            return
    elif event == "return" or function.__name__ not in actions.METHODS:
        return
    watch = WATCH.get()
    if watch is None or UNWATCHED.get():
        return
    try:
        _look(watch, frame, event, function)
    except Held as error:
        _thread.error = error
        raise


def _look(watch: Watch, frame: FrameType, event: str, function: Any) -> None:
    if event == "call":
        names = frame.f_code.co_varnames
        name, target = frame.f_code.co_name, frame.f_locals.get(names[0]) if names else None
    else:
        name, target = function.__name__, getattr(function, "__self__", None)
    if type(watch) is Watch and (connection := watch.own.connection_of(target)):
        action = _guard(connection, name, event, watch)
    else:
        action = actions.of_method(name, target, watch.own) if event.endswith("call") else None
    if action and not actions.goes_unasked(frame):
        watch.reached(action)


def _guard(connection: sqlite3.Connection, method: str, event: str, watch: Watch) -> str | None:
    """SQLite itself tells a read from a write, on a connection that only this node uses.

    On a shared one its callback could deadlock with another thread.
    """
    if event == "c_call" and method.startswith("execute"):
        connection.set_authorizer(watch.own.authorize)
    return watch.own.take_refused() if event == "c_exception" else None


def _set_profiler(function: Any) -> None:
    """Python 3.11 refuses while another thread is in the middle of setting its own."""
    vars(_thread).pop("error", None)
    while True:
        with suppress(RuntimeError):
            if _NEEDS_TRACER and sys.gettrace() in (None, _trace_nothing):
                sys.settrace(_trace_nothing if function is _profile else None)
            return sys.setprofile(function)


def _trace_nothing(frame: FrameType, event: str, argument: Any) -> None:
    pass


@contextmanager
def _profiler(function: Any) -> Iterator[None]:
    """In this thread. Another profiler, such as cProfile, pauses meanwhile."""
    before: Any = sys.getprofile()
    if before is function or (function is None and before is not _profile):
        yield
        return
    _set_profiler(function)
    try:
        yield
    finally:
        if before is None or callable(before):
            _set_profiler(before)
        else:
            before.enable()


@contextmanager
def watching() -> Iterator[None]:
    """Watch this thread, if its code is that of a watched node."""
    with _profiler(_profile if WATCH.get() else None):
        yield


@contextmanager
def under(watch: Watch | None) -> Iterator[None]:
    token = WATCH.set(watch)
    try:
        yield
    finally:
        WATCH.reset(token)


@contextmanager
def lifted() -> Iterator[None]:
    """For what may reach outside: a model call, or a tool that has been decided on."""
    with under(None), _profiler(None):
        yield


class Watched(Coroutine[Any, Any, Any]):
    """A coroutine that is watched while it runs. Other runs share its thread in between."""

    def __init__(self, work: Coroutine[Any, Any, Any]) -> None:
        self._work = work

    def send(self, value: Any) -> Any:
        return self._step(self._work.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._work.throw, *error)

    def close(self) -> None:
        self._work.close()

    def _step(self, method: Any, *args: Any) -> Any:
        before: Any = sys.getprofile()
        if before is not None and not callable(before):
            with watching():
                return method(*args)
        _set_profiler(_profile if WATCH.get() else before)
        try:
            return method(*args)
        finally:
            _set_profiler(before)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)  # AnyIO reads a task's state from its coroutine.
