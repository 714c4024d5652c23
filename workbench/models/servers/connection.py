"""HTTP to the server that a request was meant for, with that request's credentials."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from workbench.common.properties import cached_property
from workbench.models import failures
from workbench.models.failures import Failure
from workbench.models.protocols.base import Json
from workbench.models.servers.clients import Line, Sender
from workbench.models.servers.routes import OWN_CLIENT
from workbench.settings import settings
from workbench.store.encoding import secrets

# A server is silent while it reads a prompt, so each this many characters earn one more timeout.
CHARACTERS_PER_TIMEOUT = 8_000
PAGE_SECONDS = 20  # for a page on which a server describes itself
_ABOUT_CONTENT = ("content-length", "content-encoding", "transfer-encoding")


@dataclass
class Head:
    """What comes before a response's content. The names are those of `httpx.Response`."""

    status_code: int
    headers: Any
    request: Any
    extensions: dict[str, Any] = field(default_factory=dict)
    history: list[Any] = field(default_factory=list)


class Page(NamedTuple):
    """What a server says to a question of our own."""

    status: int
    content: Json  # empty unless it is a JSON object


class Connection:
    def __init__(self, sender: Sender, original: Any, ending: str) -> None:
        """`original` is the caller's request, and `ending` the protocol's part of its path."""
        self._sender, self.original = sender, original
        self.library, self.ending = sender.library, ending
        self.is_ollamas = ending.startswith("/api/")  # the protocol, whoever serves it
        self.holds_loop = sender.holds_loop
        self.is_own = OWN_CLIENT in original.headers
        url = original.url
        self._root = url.path.removesuffix(ending).removesuffix("/v1")
        self.url = f"{url.scheme}://{url.netloc.decode()}{self._root}"  # with no credentials

    @cached_property
    def server(self) -> str:
        """The same for every way to write one server's address."""
        return _address(self.url)

    @property
    def expects_ollama(self) -> bool:
        """Whether the request or the settings say that Ollama is there."""
        return self.is_ollamas or self.server == _address(settings().base_url)

    def waiting_for(self, lock: AbstractContextManager[Any]) -> AbstractContextManager[Any]:
        """A caller that holds its loop waits for no other, which may need that loop to end."""
        return nullcontext() if self.holds_loop else lock

    @contextmanager
    def post(self, body: Json | None, line: Line) -> Iterator[tuple[Head, Iterator[bytes]]]:
        """Send the caller's own request, or one like it with another body."""
        request = self.original if body is None else with_body(self.original, body)
        if self.is_own and (seconds := request.extensions.get("timeout", {}).get("read")):
            timeouts = request.extensions["timeout"] | {"read": _allowed(seconds, request)}
            request.extensions = request.extensions | {"timeout": timeouts}
        with self._sender.open(request, line) as (response, content):
            secrets.learn(dict(response.request.headers.items()))  # A client's `auth` adds some.
            headers = response.headers
            if "content-encoding" in headers:  # The content has been decoded.
                headers = self.library.Headers(without(headers, *_ABOUT_CONTENT))
            extensions = dict(response.extensions)
            head = Head(response.status_code, headers, response.request, extensions)
            head.history = response.history
            yield head, content

    def ask(self, path: str, body: Json | None = None, line: Line | None = None) -> Page | None:
        """Put a question of our own, by a client of our own. None if no answer can be had."""
        url = self.original.url.copy_with(path=self._root + path)
        if not self._sender.has_twin(url):
            return None
        request = self.library.Request(
            "GET" if body is None else "POST",
            url,
            headers=without(self.original.headers, *_ABOUT_CONTENT, OWN_CLIENT),
            content=None if body is None else json.dumps(body).encode(),
        )
        seconds = PAGE_SECONDS if body is None else _allowed(settings().timeout, request)
        request.extensions = {"timeout": self.library.Timeout(seconds).as_dict()}
        try:
            with self._sender.open_aside(request, line or Line()) as response:
                return Page(response.status_code, json_object(response.read()) or {})
        except self.library.RequestError:
            return None

    def page(self, path: str, body: Json | None = None) -> Json | None:
        """What the server says there: nothing if it has no such page, None if it cannot say now."""
        page = self.ask(path, body)
        if page is None or page.status == 429 or page.status >= 500:
            return None
        return page.content if page.status == 200 else {}

    def failure(self, error: Any, model: str) -> Failure:
        """What an error of the HTTP client means for the user."""
        library, is_ollama = self.library, self.is_ollamas
        name = "Ollama" if is_ollama else "The model server"
        if isinstance(error, library.ConnectError | library.ConnectTimeout):
            return failures.unreachable(name, self.url)
        if isinstance(error, library.TimeoutException):
            limit = "OLLAMA_TIMEOUT" if self.is_own else "the client's timeout"
            return failures.TimedOut(f"The call to {model} timed out. Try again, or raise {limit}.")
        return failures.Broken(
            f"The connection to {'Ollama' if is_ollama else 'the server'} at {self.url} broke "
            f"({secrets.without_secrets(str(error))}). Check that it is still running and has "
            "enough memory. Then try again."
        )


def with_body(request: Any, body: Json) -> Any:
    return type(request)(
        request.method,
        request.url,
        headers=without(request.headers, *_ABOUT_CONTENT, OWN_CLIENT),
        content=json.dumps(body).encode(),
        extensions=request.extensions,
    )


def without(headers: Any, *names: str) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers.raw if name.decode().lower() not in names]


def json_object(text: bytes) -> Json | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _allowed(seconds: float, request: Any) -> float:
    return seconds * (1 + len(request.content) // CHARACTERS_PER_TIMEOUT)


@lru_cache(maxsize=32)
def _address(url: str) -> str:
    parts = urlsplit(url.replace("://localhost", "://127.0.0.1", 1))
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return parts._replace(netloc=parts.netloc.removesuffix(usual_port)).geturl()


@lru_cache(maxsize=32)
def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")
