"""A rehearsal's own copy of live objects, so that what it changes shows in no other run."""

import copy
import dataclasses
import inspect
import queue
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable
from langchain_core.vectorstores import VectorStore
from langgraph.store.base import BaseStore

from workbench.errors import WorkbenchError

_SERVICES = (Runnable, Embeddings, VectorStore, BaseStore)
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


class Uncopyable(WorkbenchError):
    """It holds data that using it uses up."""


def copied(value: Any, what: str, done: dict[int, Any] | None = None) -> Any:
    """A deep copy that shares services, clients, connections and locks: the hold guards those.

    `what` names the value in an error. `done` has the copies so far, by the id of each original.
    """
    done = {} if done is None else done
    if id(value) in done:
        return done[id(value)]
    if isinstance(value, _SERVICES) or inspect.isroutine(value) or inspect.isclass(value):
        return value
    if inspect.isgenerator(value) or isinstance(value, queue.Queue | queue.SimpleQueue):
        raise Uncopyable(
            f"{what} holds a {type(value).__name__}, which cannot be copied. A fork or an "
            "experiment would use it up for every other run. Put a list there instead."
        )
    if type(value) is tuple:
        return tuple(copied(item, what, done) for item in value)
    if isinstance(value, list | dict):
        twin = done[id(value)] = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            twin[key] = copied(item, what, done)
        return twin
    try:
        if _is_record(value):
            twin = done[id(value)] = copy.copy(value)
            if twin is not value:
                for name, item in _attributes(value).items():
                    object.__setattr__(twin, name, copied(item, what, done))
            return twin
        return done.setdefault(id(value), copy.deepcopy(value))
    except (TypeError, copy.Error, RecursionError):  # It holds a socket, a file or a lock.
        return value


def _is_record(value: Any) -> bool:
    """Whether it is the user's own kind of object. A library knows best how to copy its own."""
    if isinstance(value, SimpleNamespace):
        return True
    if not dataclasses.is_dataclass(value) and not hasattr(value, "__dict__"):
        return False
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        return module not in sys.builtin_module_names
    return dataclasses.is_dataclass(value) or not any(map(Path(file).is_relative_to, _LIBRARIES))


def _attributes(value: Any) -> dict[str, Any]:
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    slots = {each.name: getattr(value, each.name) for each in fields if hasattr(value, each.name)}
    return slots | getattr(value, "__dict__", {})
