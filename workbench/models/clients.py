"""Sends requests of our own through the user's HTTP client, from any thread.

`httpx` and `httpx2` have the same interface and no common types, so a client is `Any` here.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
# True while one of our own requests is being sent, which the hook must let pass.
SENDING: ContextVar[bool] = ContextVar("workbench_sending", default=False)


@dataclass
class Sender:
    """A client, with the arguments that its caller gave to `send`."""

    library: ModuleType
    client: Any
    arguments: dict[str, Any]
    loop: asyncio.AbstractEventLoop | None = None  # that of an async client
    holds_loop: bool = False  # A blocking client was called from an event loop.

    @contextmanager
    def open(self, request: Any) -> Iterator[tuple[Any, Iterator[bytes]]]:
        """The response, once its headers have come, and its content as that comes."""
        if self.client.is_closed or (self.loop and self._is_plain(request.url)):
            response = self._send_by_twin(request)
        elif self.loop:
            response = self._wait(self._send(self.client, request, self.arguments))
            try:
                yield response, self._content(response)
            finally:
                self._wait(response.aclose())
            return
        else:
            with _sending():
                response = self._send(self.client, request, self.arguments)
        try:
            yield response, response.iter_bytes()
        finally:
            response.close()

    def _send(self, client: Any, request: Any, arguments: dict[str, Any]) -> Any:
        # Not `client.send`: a subclass's own method has already seen this call once.
        is_async = isinstance(client, self.library.AsyncClient)
        kind = self.library.AsyncClient if is_async else self.library.Client
        return kind.send(client, request, stream=True, **arguments)

    def _send_by_twin(self, request: Any) -> Any:
        """An async client's connections belong to the event loop that made them.

        That may be the notebook's, which stands still while a cell runs. So where the client is
        an ordinary one, a blocking client with the same settings sends in its place.
        """
        pool = getattr(self.client._transport_for_url(request.url), "_pool", None)
        tls = getattr(pool, "_ssl_context", None) if request.url.scheme == "https" else None
        settings = {"auth": self._auth, "follow_redirects": self.client.follow_redirects}
        if isinstance(follows := self.arguments.get("follow_redirects"), bool):
            settings["follow_redirects"] = follows
        with _sending():
            return self._send(_twin(self.library, tls), request, settings)

    @property
    def _auth(self) -> Any:
        given = self.arguments.get("auth", self.library.USE_CLIENT_DEFAULT)
        return self.client.auth if given is self.library.USE_CLIENT_DEFAULT else given

    def _is_plain(self, url: Any) -> bool:
        transport = self.client._transport_for_url(url)
        if type(transport) is not self.library.AsyncHTTPTransport:
            return False
        pool = transport._pool
        is_direct = type(pool).__name__ == "AsyncConnectionPool" and pool._uds is None
        has_plain_auth = self._auth is None or type(self._auth) is self.library.BasicAuth
        return is_direct and has_plain_auth and not any(self.client.event_hooks.values())

    def _wait(self, work: Awaitable[T]) -> T:
        async def on_its_loop() -> T:
            with _sending():
                return await work

        assert self.loop is not None
        return asyncio.run_coroutine_threadsafe(on_its_loop(), self.loop).result()

    def _content(self, response: Any) -> Iterator[bytes]:
        pieces = response.aiter_bytes()
        while (piece := self._wait(anext(pieces, None))) is not None:
            yield piece


@contextmanager
def _sending() -> Iterator[None]:
    token = SENDING.set(True)
    try:
        yield
    finally:
        SENDING.reset(token)


@lru_cache(maxsize=32)
def _twin(library: ModuleType, tls: ssl.SSLContext | None) -> Any:
    limits = library.Limits(max_connections=None)
    return library.Client(trust_env=False, verify=tls or True, limits=limits)
