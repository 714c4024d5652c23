"""What a request says outside its body. A gateway may choose the model by any of it."""

import re
from typing import Any

from workbench.models.request import key_of
from workbench.store.encoding import secrets

# Marks a client that `chat_model` made. It is taken off model calls before they are sent.
OWN_CLIENT = "x-workbench-client"
# These describe the client, the transfer or this one attempt, and choose nothing.
_INCIDENTAL = re.compile(
    r"host|accept(-encoding)?|connection|content-.*|transfer-encoding|user-agent|cookie|(.*-)?date"
    r"|x-stainless-.*|(x-)?idempotency-key|(.*-)?(request|correlation|trace|span)-?id"
    r"|traceparent|tracestate|baggage|(x-)?b3(-.*)?|(sentry|langsmith)-trace|x-datadog-.*"
    rf"|{OWN_CLIENT}"
)
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")


def route_of(request: Any) -> str | None:
    """A digest of its headers, query and deployment, without credentials. None if it has none."""
    headers = [(name, value) for name, value in _headers(request) if not _is_secret(name, value)]
    query = secrets.without_secrets(str(request.url)).partition("?")[2]
    parts = headers, query, deployment_of(request.url)
    return key_of(*parts) if any(parts) else None


def credentials_of(request: Any) -> str:
    """A digest of all that `route_of` reads, and of the credentials too."""
    return key_of(_headers(request), str(request.url))


def deployment_of(url: Any) -> str | None:
    """Azure's name for the model that a URL leads to, whatever the body says."""
    found = _DEPLOYMENT.search(url.path)
    return found[1] if found else None


def _headers(request: Any) -> list[tuple[str, str]]:
    return sorted(pair for pair in request.headers.items() if not _INCIDENTAL.fullmatch(pair[0]))


def _is_secret(name: str, value: str) -> bool:
    return bool(secrets.without_secrets({name: value})[name] == secrets.HIDDEN)
