"""Notices model calls that cannot be counted, so that their cost is unknown and not zero."""

import http.client
import re
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from workbench.common.once import once
from workbench.models.calls import callbacks, refusals
from workbench.models.protocols import protocol_at
from workbench.models.protocols.base import Json
from workbench.models.scope import CURRENT
from workbench.models.servers.connection import is_local
from workbench.store.events import UnseenCallEvent
from workbench.variant.application import APPLIED

_MODEL_PATH = re.compile(
    r"(/v1/(completions|responses|rerank)|/completion"
    r"|:(streamGenerate|generate|embed)Content|/model/[^/]+/(invoke|converse)[\w-]*)$"
)
_PROMPT_FIELDS = ("messages", "prompt", "input", "contents", "texts", "documents")


def is_model_request(path: str, body: Json) -> bool:
    asks_a_model = "model" in body and any(name in body for name in _PROMPT_FIELDS)
    return asks_a_model or _MODEL_PATH.search(path) is not None


def is_model_url(method: str, url: str) -> bool:
    """For a request whose body is not known."""
    path = urlsplit(url).path
    return method == "POST" and bool(protocol_at(path) or is_model_request(path, {}))


def report(host: str, path: str) -> None:
    """A model request is about to go its own way. Outside a run this does nothing."""
    scope = CURRENT.get()
    if scope is None:
        return
    reason = f"Node {scope.node!r} called a model at {host}{path}, in a way that is not read."
    if scope.run.policy.replay_only:
        raise scope.run.missing(f"{reason} Such a call cannot be replayed.")
    is_remote = not is_local(f"//[{host}]" if ":" in host else f"//{host}")
    if not callbacks.will_count(is_remote):
        scope.record(UnseenCallEvent(reason=reason, remote=is_remote))
        scope.run.warn(
            f"{reason} Such a call is not counted, cached or varied. Call it with ChatOllama, "
            "ChatOpenAI or their SDKs."
        )


@once
def install() -> None:
    plain_putrequest = http.client.HTTPConnection.putrequest

    @wraps(plain_putrequest)
    def putrequest(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        """`requests`, `urllib` and `boto3` all come this way, with the body still unknown."""
        if (CURRENT.get() or APPLIED.get()) and is_model_url(method, url):
            refusals.check_unread(f"{connection.host}{urlsplit(url).path}")
            report(connection.host, urlsplit(url).path)
        plain_putrequest(connection, method, url, *args, **kwargs)

    http.client.HTTPConnection.putrequest = putrequest  # type: ignore[method-assign,assignment]
