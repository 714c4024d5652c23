"""HTTP to the server that a request was meant for, with that request's credentials."""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from workbench.caching import cached_property
from workbench.models import failures
from workbench.models.clients import Sender
from workbench.models.failures import Answer, Failure, Refused
from workbench.models.protocols.base import Json, Protocol
from workbench.settings import settings

# Marks a client that `chat_model` made. It is taken off model calls before they are sent.
OWN_CLIENT = "x-workbench-client"
# A server is silent while it reads a prompt, so each this many characters earn one more timeout.
CHARACTERS_PER_TIMEOUT = 8_000
_ABOUT_CONTENT = ("content-length", "content-encoding", "transfer-encoding")
_SECRET_NAME = re.compile("auth|key|token|secret|cookie|password|signature", re.IGNORECASE)
_SHORTEST_SECRET = 8  # Shorter ones are placeholders, such as the key "ollama".


class Connection:
    def __init__(self, sender: Sender, original: Any, ending: str) -> None:
        """`original` is the caller's request, and `ending` the protocol's part of its path."""
        self._sender, self._original = sender, original
        self.ending = ending
        self.is_ollamas = ending.startswith("/api/")  # the protocol, whoever serves it
        self.holds_loop = sender.holds_loop
        self.is_own = OWN_CLIENT in original.headers
        self.answer_headers: list[tuple[bytes, bytes]] = []  # of the latest answer
        url = original.url
        self._root = url.path.removesuffix(ending).removesuffix("/v1")
        self.url = f"{url.scheme}://{url.netloc.decode()}{self._root}"  # with no credentials
        self._sent_headers = original.headers

    def waiting_for(self, lock: AbstractContextManager[Any]) -> AbstractContextManager[Any]:
        """A caller that holds its loop waits for no other, which may need that loop to end."""
        return nullcontext() if self.holds_loop else lock

    def get(self, path: str) -> Json:
        """What the server says at a path of its own, or nothing if it has no such page."""
        url = self._original.url.copy_with(path=self._root + path)
        request = self._request("GET", url, None)
        with self._explained(request, {}), self._sender.open(request) as (response, content):
            text = b"".join(content)
        is_trouble = response.status_code in (429, 500, 502, 503, 504)
        if is_trouble and self.is_ollamas:  # Any Ollama has the page.
            cause = self._censored(_message_in(text.decode(errors="replace")))[:300]
            message = f"Ollama at {self.url} is busy or in trouble ({cause}). Try again soon."
            failure = failures.Busy(message, response.status_code)
            failure.original = Answer(response.status_code, [], cause.encode())
            raise failure
        try:
            page = json.loads(text) if response.is_success else {}
        except ValueError:
            return {}
        return page if isinstance(page, dict) else {}

    def post(
        self, protocol: Protocol, body: Json, asked: Json, node: str
    ) -> Generator[Json, None, None]:
        """The chunks of the answer. `asked` and `node` are for the message if it fails."""
        request = self._request("POST", self._original.url, json.dumps(body).encode())
        with self._explained(request, asked), self._sender.open(request) as (response, content):
            self._sent_headers = response.request.headers
            self.answer_headers = without(response.headers, *_ABOUT_CONTENT)
            if not response.is_success:
                text = b"".join(content).decode(errors="replace")
                raise self._refusal(text, response.status_code, asked, node)
            for chunk in protocol.decode(_lines(content)):
                if not isinstance(chunk, dict):
                    raise self._no_model_server()
                if chunk.get("error"):
                    raise self._refusal(json.dumps(chunk), failures.MID_REPLY, asked, node)
                yield chunk

    def _request(self, method: str, url: Any, content: bytes | None) -> Any:
        timeouts = dict(self._original.extensions.get("timeout") or {})
        theirs = timeouts.get("read")
        if theirs is None or self.is_own:  # A timeout that the user's client set is kept as it is.
            allowance = 1 + len(content or b"") // CHARACTERS_PER_TIMEOUT
            timeouts["read"] = (theirs or settings().timeout) * allowance
        timeouts["connect"] = timeouts.get("connect") or timeouts["read"]
        return self._sender.library.Request(
            method,
            url,
            headers=without(self._original.headers, *_ABOUT_CONTENT, OWN_CLIENT),
            content=content,
            extensions={**self._original.extensions, "timeout": timeouts},
        )

    @contextmanager
    def _explained(self, request: Any, asked: Json) -> Iterator[None]:
        try:
            yield
        except self._sender.library.TransportError as error:
            failure = self._transport_failure(error, request, asked)
            failure.original = error
            raise failure from None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise self._no_model_server() from None

    def _transport_failure(self, error: Exception, request: Any, asked: Json) -> Failure:
        library, is_ollama = self._sender.library, self.is_ollamas
        name = "Ollama" if is_ollama else "The model server"
        if isinstance(error, library.ConnectError | library.ConnectTimeout):
            start = "Start it with `ollama serve` or `workbench lab`, or set OLLAMA_BASE_URL."
            return failures.Unreachable(
                f"{name} does not answer at {self.url}, and this request needs it. "
                f"{start if is_ollama else 'Start it, or check the address.'} Then try again."
            )
        if isinstance(error, library.TimeoutException):
            is_ours = self.is_own or not self._original.extensions.get("timeout", {}).get("read")
            limit = "OLLAMA_TIMEOUT" if is_ours else "the client's timeout"
            return failures.TimedOut(
                f"The call to {asked.get('model', self.url)} timed out: nothing came for "
                f"{request.extensions['timeout']['read']:g} s. Try again, or raise {limit}."
            )
        return failures.Broken(
            f"The connection to {'Ollama' if is_ollama else 'the server'} at {self.url} broke "
            f"({self._censored(str(error))}). Check that it is still running and has enough "
            "memory. Then try again."
        )

    def _no_model_server(self) -> Refused:
        expected = "Ollama" if self.is_ollamas else "a model server"
        return Refused(f"What answers at {self.url} is not {expected}.", 400)

    def _refusal(self, text: str, status: int, asked: Json, node: str) -> Refused:
        text = self._censored(text)
        failure = failures.refusal(_message_in(text), status, asked, node, self.url)
        status = 500 if status == failures.MID_REPLY else status
        failure.original = Answer(status, self.answer_headers, text.encode())
        return failure

    def _censored(self, text: str) -> str:
        """A server may quote the key that it refuses, and its words are stored."""
        url = self._original.url
        named = [*self._sent_headers.items(), *url.params.items()]
        secrets = [value.rpartition(" ")[2] for name, value in named if _SECRET_NAME.search(name)]
        for secret in (*secrets, url.password):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text

    @cached_property
    def server(self) -> str:
        """The same for every way to write one server's address."""
        return self.url.replace("://localhost", "://127.0.0.1", 1)


def without(headers: Any, *names: str) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers.raw if name.decode().lower() not in names]


def _lines(content: Iterable[bytes]) -> Iterator[bytes]:
    """Not httpx's `iter_lines`, which also splits at characters that JSON text may hold."""
    rest = b""
    for piece in content:
        *lines, rest = (rest + piece).split(b"\n")
        yield from lines
    yield rest


def _message_in(text: str) -> str:
    try:
        error = json.loads(text)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, KeyError, TypeError):
        return text


@lru_cache(maxsize=32)
def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")
