"""Sends a request with the user's HTTP client, from any thread, and hangs up from any other.

`httpx` and `httpx2` have the same interface and no common types, so a client is `Any` here.
"""

import asyncio
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial, wraps
from types import ModuleType
from typing import Any, TypeVar
from urllib.request import getproxies

from workbench.common.loop import after_fork

T = TypeVar("T")


class Line:
    """What a call is waiting on, so that another thread can end the wait."""

    def __init__(self) -> None:
        self.is_hung_up = False
        self._close: Callable[[], object] | None = None
        self._mutex = threading.Lock()

    def closes_by(self, close: Callable[[], object] | None) -> None:
        with self._mutex:
            self._close = close
        if self.is_hung_up:
            self.hang_up()

    def hang_up(self) -> None:
        with self._mutex, suppress(OSError):  # The server may have closed it first.
            self.is_hung_up = True
            if self._close:
                self._close()


# Set while a request is being sent from here, which the hook must let pass.
SENDING: ContextVar[Line | None] = ContextVar("workbench_sending", default=None)


def watch_sockets(httpcore: ModuleType) -> None:
    """A reply that is not streamed has no response to close until the model has written it all."""
    plain = httpcore.HTTP11Connection.handle_request

    @wraps(plain)
    def handle_request(connection: Any, request: Any) -> Any:
        if (line := SENDING.get()) and (end := connection._network_stream.get_extra_info("socket")):
            # Not a TLS socket's own method, which would pull its state from under the reader.
            line.closes_by(partial(socket.socket.shutdown, end, socket.SHUT_RDWR))
        return plain(connection, request)

    httpcore.HTTP11Connection.handle_request = handle_request


@dataclass
class Sender:
    """A client, with the arguments that its caller gave to `send`."""

    library: ModuleType
    client: Any
    arguments: dict[str, Any]
    loop: asyncio.AbstractEventLoop | None = None  # that of an async client
    holds_loop: bool = False  # A blocking client was called from an event loop.

    @contextmanager
    def open(self, request: Any, line: Line) -> Iterator[tuple[Any, Iterator[bytes]]]:
        """The response, once its headers have come, and its content as that comes.

        An async client's connections belong to the event loop that made them. That may be the
        notebook's, which stands still while a cell runs. So where the client is an ordinary one,
        its blocking twin sends in its place.
        """
        if self.client.is_closed or (self.loop and self._is_ordinary(request.url)):
            with self.open_aside(request, line) as response:
                self.client.cookies.extract_cookies(response)
                yield response, response.iter_bytes()
        elif self.loop:
            response = self._wait(self._send(self.client, request, self.arguments), line)
            try:
                yield response, self._content(response, line)
            finally:
                self._wait(response.aclose(), Line())
        else:
            with self._opened(self.client, request, self.arguments, line) as response:
                yield response, response.iter_bytes()

    @contextmanager
    def open_aside(self, request: Any, line: Line) -> Iterator[Any]:
        """By a client of ours with the same settings, of which the user's sees nothing."""
        pool = self._pool(request.url)
        tls = getattr(pool, "_ssl_context", None) if request.url.scheme == "https" else None
        follows = self.arguments.get("follow_redirects")
        settings = {
            "auth": self._auth if self._has_plain_auth else None,
            "follow_redirects": follows if type(follows) is bool else self.client.follow_redirects,
        }
        request.extensions = {"timeout": self.client.timeout.as_dict(), **request.extensions}
        twin = _twin(self.library, tls, not _is_direct(pool))
        with self._opened(twin, request, settings, line) as response:
            yield response

    def has_twin(self, url: Any) -> bool:
        """Whether a client of ours can reach what this one reaches at `url`."""
        pool = self._pool(url)
        if pool is None or pool._uds:
            return False
        return _is_direct(pool) or (self.client.trust_env and bool(getproxies()))

    @contextmanager
    def _opened(
        self, client: Any, request: Any, arguments: dict[str, Any], line: Line
    ) -> Iterator[Any]:
        response = None
        try:
            with _sending(line):
                response = self._send(client, request, arguments)
            yield response
        finally:
            line.closes_by(None)
            if response is not None:
                response.close()

    def _send(self, client: Any, request: Any, arguments: dict[str, Any]) -> Any:
        # Not `client.send`: a subclass's own method has already seen this call once.
        is_async = isinstance(client, self.library.AsyncClient)
        kind = self.library.AsyncClient if is_async else self.library.Client
        return kind.send(client, request, stream=True, **arguments)

    def _pool(self, url: Any) -> Any:
        """None if the client has a transport of its own making."""
        transport = self.client._transport_for_url(url)
        is_usual = type(transport) in (self.library.HTTPTransport, self.library.AsyncHTTPTransport)
        return transport._pool if is_usual else None

    @property
    def _auth(self) -> Any:
        given = self.arguments.get("auth", self.library.USE_CLIENT_DEFAULT)
        return self.client.auth if given is self.library.USE_CLIENT_DEFAULT else given

    @property
    def _has_plain_auth(self) -> bool:
        return self._auth is None or type(self._auth) in (tuple, self.library.BasicAuth)

    def _is_ordinary(self, url: Any) -> bool:
        pool = self._pool(url)
        if not _is_direct(pool) or pool._uds or pool._retries or pool._local_address:
            return False
        return self._has_plain_auth and not any(self.client.event_hooks.values())

    def _wait(self, work: Awaitable[T], line: Line) -> T:
        async def on_its_loop() -> T:
            with _sending(Line()):
                return await work

        assert self.loop is not None
        future = asyncio.run_coroutine_threadsafe(on_its_loop(), self.loop)
        line.closes_by(future.cancel)
        return future.result()

    def _content(self, response: Any, line: Line) -> Iterator[bytes]:
        pieces = response.aiter_bytes()

        async def following() -> bytes | None:
            return await anext(pieces, None)

        while (piece := self._wait(following(), line)) is not None:
            yield piece


def _is_direct(pool: Any) -> bool:
    """Whether it goes through no proxy."""
    return type(pool).__name__ in ("ConnectionPool", "AsyncConnectionPool")


@contextmanager
def _sending(line: Line) -> Iterator[None]:
    token = SENDING.set(line)
    try:
        yield
    finally:
        SENDING.reset(token)


@lru_cache(maxsize=32)
def _twin(library: ModuleType, tls: ssl.SSLContext | None, by_proxy: bool) -> Any:
    limits = library.Limits(max_connections=None)
    return library.Client(trust_env=by_proxy, verify=tls or True, limits=limits)


after_fork(_twin.cache_clear)  # Their connections are the parent's.
