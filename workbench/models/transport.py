"""The hook through which every model call passes: `send`, of the clients in httpx and httpx2.

It acts inside a run, an Agent or a graph that carries a Variant, and on a `chat_model`. Any other
request passes untouched.
"""

import asyncio
import json
import warnings
from collections.abc import Generator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from workbench.applying import APPLIED
from workbench.errors import WorkbenchWarning
from workbench.loop import running_loop
from workbench.models import callbacks, thinking, unseen
from workbench.models.call import Call
from workbench.models.clients import SENDING, Sender
from workbench.models.connection import OWN_CLIENT, Connection, without
from workbench.models.exchange import Exchange
from workbench.models.overrides import varied
from workbench.models.protocols import protocol_at
from workbench.models.protocols.base import Json, Protocol
from workbench.models.reader import AsyncReader, Reader, Source
from workbench.models.responses import Responder
from workbench.models.scope import CURRENT, Stopped
from workbench.models.servers import Servers

# The name of the Agent that is calling. Its guards hold with no Bench, too.
AGENT: ContextVar[str | None] = ContextVar("workbench_agent", default=None)
_SERVERS_OUTSIDE_RUNS = Servers()


@dataclass
class _Asked:
    """A request that an adapter can read."""

    protocol: Protocol
    ending: str  # of the URL's path
    body: Json  # as the client wrote it
    request: Json  # as it is stored, and under the Variants that graphs carry


@cache
def install() -> None:
    for name in ("httpx", "httpx2"):
        if find_spec(name):
            _hook(import_module(name))
    callbacks.install()
    unseen.install()


def _hook(library: ModuleType) -> None:
    plain_send, plain_asend = library.Client.send, library.AsyncClient.send

    @wraps(plain_send)
    def send(client: Any, request: Any, *, stream: bool = False, **arguments: Any) -> Any:
        asked = _read(library, request)
        if asked is None or not _is_watched():
            request = _rewritten(library, request, asked)
            return plain_send(client, request, stream=stream, **arguments)
        sender = Sender(library, client, arguments, holds_loop=running_loop() is not None)
        call, responder = _begin(sender, request, asked)
        response = responder.respond(Reader(call, ahead=sender.holds_loop))
        if not stream:
            response.read()
        return response

    @wraps(plain_asend)
    async def asend(client: Any, request: Any, *, stream: bool = False, **arguments: Any) -> Any:
        asked = _read(library, request)
        if asked is None or not _is_watched():
            request = _rewritten(library, request, asked)
            return await plain_asend(client, request, stream=stream, **arguments)
        sender = Sender(library, client, arguments, asyncio.get_running_loop())
        call, responder = _begin(sender, request, asked)
        response = await responder.arespond(AsyncReader(call))
        if not stream:
            await response.aread()
        return response

    library.Client.send, library.AsyncClient.send = send, asend


def _is_watched() -> bool:
    return CURRENT.get() is not None or AGENT.get() is not None


def _read(library: ModuleType, request: Any) -> _Asked | None:
    """The request, if it is ours to handle. One that we should handle and cannot is reported."""
    if request.method != "POST" or SENDING.get():
        return None
    is_ours = _is_watched() or APPLIED.get() or OWN_CLIENT in request.headers
    if not is_ours:
        return None
    try:
        body = json.loads(request.content)
    except (library.RequestNotRead, ValueError):  # an upload, or a form
        body = None
    body = body if isinstance(body, dict) else {}

    found = protocol_at(request.url.path)
    if not found or not isinstance(body.get("model"), str):
        if unseen.is_model_request(request.url.path, body):
            unseen.report(request.url.host, request.url.path)
        return None
    protocol, ending = found
    if not any(body.get(name) for name in protocol.prompt_fields):  # It only loads the model.
        return None
    stored = protocol.request_of(body)
    for applied in APPLIED.get():
        call = varied(stored, applied.variant, applied.node)
        stored = call.request
        for warning in call.warnings:
            _warn(warning)
    return _Asked(protocol, ending, body, stored)


def _rewritten(library: ModuleType, request: Any, asked: _Asked | None) -> Any:
    """A request that goes its usual way, with our changes to its body if there are any."""
    if asked is None:
        return request
    is_own = OWN_CLIENT in request.headers
    changed = thinking.as_sent(asked.request) if is_own else asked.request
    if not is_own and changed == asked.protocol.request_of(asked.body):
        return request
    body = asked.protocol.body_like(changed, asked.body)
    return library.Request(
        request.method,
        request.url,
        headers=without(request.headers, "content-length", OWN_CLIENT),
        content=json.dumps(body).encode(),
        extensions=request.extensions,
    )


def _begin(sender: Sender, request: Any, asked: _Asked) -> tuple[Source, Responder]:
    connection = Connection(sender, request, asked.ending)
    responder = Responder(sender.library, request, asked.body, asked.protocol, connection)
    scope = CURRENT.get()
    if scope is None:
        return _CallOutsideRuns(connection, asked, AGENT.get() or ""), responder
    if scope.stopped.is_set():
        raise Stopped
    callbacks.saw_request()
    return Call(scope, connection, asked.request), responder


@dataclass
class _CallOutsideRuns:
    """An Agent's call with no Bench: it only forbids truncation, times out and explains."""

    connection: Connection
    asked: _Asked
    agent: str
    is_stopped: bool = False

    def chunks(self) -> Generator[Json, None, None]:
        facts = _SERVERS_OUTSIDE_RUNS.at(self.connection).facts(self.connection)
        exchange = Exchange(self.connection, self.asked.protocol, facts, self.agent, _warn)
        last: Json = {}
        for last in exchange.chunks(self.asked.request):
            yield last
        exchange.check(self.asked.request, last)

    def end(self, error: BaseException | None = None) -> None:
        """There is nothing to store."""


def _warn(message: str) -> None:
    warnings.warn(message, WorkbenchWarning, stacklevel=2)
