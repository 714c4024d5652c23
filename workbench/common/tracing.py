"""LangSmith traces nothing that the workbench runs, unless the user asks for that in code.

LangSmith has no switch for this: to turn it off for a context also silences a tracer that the user
passed. So what is changed is its reading of the environment, and only within the workbench's work.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from typing import Any

_SWITCH = re.compile(r"(LANGSMITH_|LANGCHAIN_)?TRACING(_V2)?|LANGCHAIN_HANDLER")
_IGNORING = ContextVar("workbench_ignores_tracing", default=False)


def is_switch(name: str) -> bool:
    """Whether this environment variable turns tracing on."""
    return name.startswith("LANG") and bool(_SWITCH.fullmatch(name))


@contextmanager
def switches_ignored() -> Iterator[None]:
    """For this context, and the tasks and threads that are given a copy of it."""
    _install()
    token = _IGNORING.set(True)
    try:
        yield
    finally:
        _IGNORING.reset(token)


@cache
def _install() -> None:
    _blind("langsmith.utils", "get_env_var", unset="")
    # LangChain raises if its older switches are set while nothing is traced.
    _blind("langchain_core.callbacks.manager", "env_var_is_set", unset=False)


def _blind(module: str, function: str, unset: object) -> None:
    read = getattr(import_module(module), function)

    @wraps(read)
    def read_unless_a_switch(name: str, *args: Any, **kwargs: Any) -> Any:
        return unset if _IGNORING.get() and _SWITCH.fullmatch(name) else read(name, *args, **kwargs)

    if hasattr(read, "cache_clear"):
        read_unless_a_switch.cache_clear = read.cache_clear  # type: ignore[attr-defined]
    setattr(import_module(module), function, read_unless_a_switch)
