"""Notices model calls that cannot be counted, so that their cost is unknown and not zero."""

import http.client
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from workbench.models import callbacks
from workbench.models.protocols import protocol_at
from workbench.models.protocols.base import Json
from workbench.models.scope import ACTIVE, CURRENT, NodeScope

_MODEL_PATH = re.compile(
    r"(/v1/(completions|responses|rerank)|/completion"
    r"|:(streamGenerate|generate|embed)Content|/model/[^/]+/(invoke|converse)[\w-]*)$"
)
_PROMPT_FIELDS = ("messages", "prompt", "input", "contents", "texts", "documents")
# A plain thread does not inherit the node's scope. This is the node that it works for.
_STARTERS: WeakKeyDictionary[threading.Thread, NodeScope | None] = WeakKeyDictionary()


def is_model_request(path: str, body: Json) -> bool:
    asks_a_model = "model" in body and any(name in body for name in _PROMPT_FIELDS)
    return asks_a_model or _MODEL_PATH.search(path) is not None


def starter() -> NodeScope | None:
    """The running node that gave this thread its work, if one did."""
    scope = _STARTERS.get(threading.current_thread()) if ACTIVE else None
    return scope if scope in ACTIVE else None


def report(host: str, path: str) -> None:
    """A model request is about to go its own way. Outside a run this does nothing."""
    if scope := CURRENT.get():
        reason = f"Node {scope.node!r} called a model at {host}{path}, in a way that is not read."
        cure = "Call it with ChatOllama, ChatOpenAI or their SDKs."
    elif scope := starter():
        reason = f"Node {scope.node!r} called a model from a plain thread or thread pool."
        cure = "Use LangChain's ContextThreadPoolExecutor."
    else:
        return
    if scope.run.replay_only:
        raise scope.run.missing(f"{reason} Such a call cannot be replayed.")
    if not callbacks.will_count():
        scope.record("unseen_call", reason=reason)
        scope.run.warn(f"{reason} Such a call is not counted, cached or varied. {cure}")


def install() -> None:
    plain_start = threading.Thread.start
    plain_submit: Callable[..., Any] = ThreadPoolExecutor.submit
    plain_putrequest = http.client.HTTPConnection.putrequest

    @wraps(plain_start)
    def start(thread: threading.Thread) -> None:
        if scope := CURRENT.get() or starter():
            _STARTERS[thread] = scope
        plain_start(thread)

    @wraps(plain_submit)
    def submit(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not ACTIVE:
            return plain_submit(pool, work, *args, **kwargs)
        scope = CURRENT.get() or starter()

        def for_that_node() -> Any:
            _STARTERS[threading.current_thread()] = scope
            return work(*args, **kwargs)

        return plain_submit(pool, for_that_node)

    @wraps(plain_putrequest)
    def putrequest(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        """`requests`, `urllib` and `boto3` all come this way, with the body still unknown."""
        if ACTIVE and method == "POST":
            path = urlsplit(url).path
            if protocol_at(path) or is_model_request(path, {}):
                report(connection.host, path)
        plain_putrequest(connection, method, url, *args, **kwargs)

    threading.Thread.start = start  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign,assignment]
    http.client.HTTPConnection.putrequest = putrequest  # type: ignore[method-assign,assignment]
