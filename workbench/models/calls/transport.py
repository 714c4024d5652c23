"""The hook through which every model call passes: `send`, of the clients in httpx and httpx2.

It acts inside a run, an Agent or a graph that carries a Variant, and on a `chat_model`. Any other
request passes untouched.
"""

import asyncio
import warnings
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from workbench.common.loop import after_fork, running_loop
from workbench.common.once import once
from workbench.errors import WorkbenchWarning
from workbench.models.calls import callbacks, refusals, responses, unseen_calls
from workbench.models.calls.call import Call
from workbench.models.calls.exchange import Asked, Exchange, Piece
from workbench.models.calls.reader import AsyncReader, Reader, Source
from workbench.models.failures import OverrideRefused, PromptCut
from workbench.models.overrides import varied
from workbench.models.protocols import protocol_at
from workbench.models.protocols.base import Json, Protocol
from workbench.models.scope import CURRENT, Stopped, unwatched
from workbench.models.servers import routes, thinking
from workbench.models.servers.clients import SENDING, Sender, watch_sockets
from workbench.models.servers.connection import Connection, json_object, with_body
from workbench.models.servers.directory import Servers
from workbench.store.encoding import secrets
from workbench.variant.application import APPLIED

# The name of the Agent that is calling. Its guards hold with no Bench, too.
AGENT: ContextVar[str | None] = ContextVar("workbench_agent", default=None)
_SERVERS_OUTSIDE_RUNS = Servers()


@once
def install() -> None:
    """All that a run needs, to see every model call."""
    install_for_variants()
    callbacks.install()


def install_for_variants() -> None:
    """What a graph that carries a Variant needs: to change requests, or to refuse them."""
    hook_clients()
    unseen_calls.install()


@once
def hook_clients() -> None:
    for name, core in (("httpx", "httpcore"), ("httpx2", "httpcore2")):
        if find_spec(name):
            _hook(import_module(name))
            watch_sockets(import_module(core))
    after_fork(_leave_the_run)


def _leave_the_run() -> None:
    """A process that a node forks has the run's variables, and none of its threads or its store."""
    CURRENT.set(None)
    callbacks.WATCHER.set(None)
    _SERVERS_OUTSIDE_RUNS.clear()


@dataclass
class _Passing:
    """A request that goes its usual way."""

    request: Any
    manner: AbstractContextManager[None]


def _hook(library: ModuleType) -> None:
    plain_send, plain_asend = library.Client.send, library.AsyncClient.send

    @wraps(plain_send)
    def send(client: Any, request: Any, *, stream: bool = False, **arguments: Any) -> Any:
        try:
            found = _read(library, client, request)
            if isinstance(found, _Passing):
                with found.manner:
                    return plain_send(client, found.request, stream=stream, **arguments)
            sender = Sender(library, client, arguments, holds_loop=running_loop() is not None)
            with unwatched():
                reader = Reader(_begin(sender, request, found), ahead=sender.holds_loop)
                response = responses.respond(library, reader)
        except (OverrideRefused, PromptCut) as error:
            return responses.refused(library, request, error)
        if not stream:
            response.read()
        return response

    @wraps(plain_asend)
    async def asend(client: Any, request: Any, *, stream: bool = False, **arguments: Any) -> Any:
        try:
            found = _read(library, client, request)
            if isinstance(found, _Passing):
                with found.manner:
                    return await plain_asend(client, found.request, stream=stream, **arguments)
            sender = Sender(library, client, arguments, asyncio.get_running_loop())
            with unwatched():
                reader = AsyncReader(_begin(sender, request, found))
            response = await responses.arespond(library, reader)
        except (OverrideRefused, PromptCut) as error:
            return responses.refused(library, request, error)
        if not stream:
            await response.aread()
        return response

    library.Client.send, library.AsyncClient.send = send, asend


def _read(library: ModuleType, client: Any, request: Any) -> Asked | _Passing:
    """The request, if it is ours to handle. One that we should handle and cannot is reported."""
    untouched = _Passing(request, nullcontext())
    if request.method != "POST" or SENDING.get() or client.is_closed:
        return untouched
    is_watched = CURRENT.get() is not None or AGENT.get() is not None
    is_own = routes.OWN_CLIENT in request.headers
    if not (is_watched or is_own or APPLIED.get()):
        return untouched
    try:
        body = json_object(request.content) or {}
    except library.RequestNotRead:  # an upload
        body = {}

    host, path = request.url.host, request.url.path
    found = protocol_at(path)
    if found and not any(body.get(name) for name in found[0].prompt_fields):
        # With a model and no prompt, it only loads the model.
        return _Passing(request, unwatched()) if "model" in body else untouched
    if not found or not found[0].can_read(body):
        if not unseen_calls.is_model_request(path, body):
            return untouched
        refusals.check_unread(host + path, has_tools=bool(body.get("tools")))
        unseen_calls.report(host, path)
        return _Passing(request, unwatched())

    asked = _asked(request, body, *found)
    # Whether another protocol's server heeds a change shows only in its reply.
    if is_watched or (asked.request is not asked.own and asked.protocol.name):
        return asked
    changed = asked.request
    if is_own and asked.protocol.generates:
        changed = thinking.as_sent(changed)
    if changed is asked.own and not is_own:
        return untouched
    return _Passing(with_body(request, asked.body_for(changed)), nullcontext())


def _asked(request: Any, body: Json, protocol: Protocol, ending: str) -> Asked:
    secrets.learn([dict(request.headers.items()), str(request.url)])
    stored = own = protocol.request_of(body, routes.route_of(request))
    for applied in APPLIED.get():
        call = varied(stored, applied.variant, applied.node)
        refusals.check_varied(call)
        refusals.check_address(own, call.request, request.url, applied.node)
        stored = call.request
    return Asked(protocol, ending, body, own, stored)


def _begin(sender: Sender, request: Any, asked: Asked) -> Source:
    connection = Connection(sender, request, asked.ending)
    scope = CURRENT.get()
    if scope is None:
        node = AGENT.get() or APPLIED.get()[0].node
        server = _SERVERS_OUTSIDE_RUNS.at(connection)
        exchange = Exchange(connection, server, asked, asked.request, node)
        return _CallOutsideRuns(exchange, is_agents=AGENT.get() is not None)
    if scope.stopped.is_set():
        raise Stopped
    callbacks.saw_request()
    return Call(scope, connection, asked)


@dataclass
class _CallOutsideRuns:
    """With no Bench there is nothing to look up, queue or store."""

    exchange: Exchange
    is_agents: bool
    is_stopped: bool = False

    def pieces(self) -> Generator[Piece, None, None]:
        last = yield from self.exchange.relay()
        if self.is_agents:
            self.exchange.check_prompt(_warn)
        yield from last

    def end(self, error: BaseException | None = None) -> None:
        self.exchange.line.hang_up()


def _warn(message: str) -> None:
    warnings.warn(message, WorkbenchWarning, stacklevel=2)
