"""HTTP to Ollama, and what its failures mean."""

import json
import re
import ssl
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import httpx
from ollama import ResponseError

from workbench.models.failures import Busy as Busy
from workbench.models.failures import Down, PromptTooLong
from workbench.models.failures import Refused as Refused
from workbench.models.failures import TimedOut as TimedOut
from workbench.models.failures import Unreachable as Unreachable

Json = dict[str, Any]
# Ollama is silent while it reads a prompt, so each this many characters earn one more timeout.
CHARACTERS_PER_TIMEOUT = 8_000


class Wire:
    """A blocking line to the server that one of Ollama's clients, sync or async, points at."""

    def __init__(self, theirs: httpx.Client | httpx.AsyncClient, timeout: float) -> None:
        transport: Any = theirs._transport
        custom = type(transport) is not httpx.HTTPTransport and hasattr(transport, "handle_request")
        secure = theirs.base_url.scheme == "https" and not custom
        self.url = str(theirs.base_url).rstrip("/")
        self.shown = re.sub(r"//[^/]*@", "//", self.url)
        self.timeout = theirs.timeout.read or timeout
        self._credentials: Json = {"headers": theirs.headers, "auth": theirs.auth}
        self._client = _client(
            theirs.trust_env and not is_local(self.url),
            transport._pool._ssl_context if secure else None,
            transport if custom else None,
        )

    def digests(self) -> dict[str, str]:
        with self._explained("", {}):
            answer = self._client.get(f"{self.url}/api/tags", timeout=30, **self._credentials)
            if answer.status_code == 404:  # a proxy that passes on only the chat
                return {}
            _check(answer)
            models = answer.json().get("models") or []
        return {full_name(each.get("model") or each["name"]): each["digest"] for each in models}

    def stream(self, path: str, request: Json, node: str) -> Generator[Json, None, None]:
        # Without the last two, Ollama cuts a long prompt and says nothing.
        body = json.dumps({**request, "stream": True, "truncate": False, "shift": False})
        patience = self.timeout * (1 + len(body) // CHARACTERS_PER_TIMEOUT)
        asking = self._client.stream(
            "POST", self.url + path, content=body, timeout=patience, **self._credentials
        )
        with self._explained(node, request, patience), asking as answer:
            _check(answer)
            for line in filter(None, answer.iter_lines()):
                chunk = json.loads(line)
                if error := chunk.get("error"):
                    raise ResponseError(error)
                yield chunk

    @contextmanager
    def _explained(self, node: str, request: Json, patience: float = 30) -> Iterator[None]:
        model = request.get("model", "Ollama")
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise Unreachable(
                f"Ollama does not answer at {self.shown}, and this request needs it. Start it "
                "with `ollama serve` or `workbench lab`, or set OLLAMA_BASE_URL. Then try again."
            ) from None
        except httpx.TimeoutException:
            raise TimedOut(
                f"The call to {model} timed out: nothing came for {patience:g} s. Try again, or "
                "raise OLLAMA_TIMEOUT."
            ) from None
        except httpx.TransportError as error:
            raise Down(
                f"The connection to Ollama at {self.shown} broke ({error}). Check that it is "
                "still running and has enough memory. Then try again."
            ) from None
        except json.JSONDecodeError:
            raise Refused(f"What answers at {self.shown} is not Ollama.") from None
        except ResponseError as error:
            raise self._refusal(error, node, request) from None

    def _refusal(self, error: ResponseError, node: str, request: Json) -> Refused:
        model, status, cause = request.get("model"), error.status_code, str(error.error)[:300]
        if status == 404:
            return Refused(
                f"Ollama has no model {model!r}. Get it with `workbench model get {model}`, or set "
                "OLLAMA_MODEL. If `workbench lab` is still downloading it, wait for that.",
                status,
            )
        if status in (429, 502, 503):
            return Busy(f"Ollama at {self.shown} is busy ({cause}). Try again soon.", status)
        if "context" in cause and "exceed" in cause:
            size = request.get("options", {}).get("num_ctx")
            return PromptTooLong(
                f"Node {node!r} sent more than fits in the {f'{size:,}-token ' if size else ''}"
                f"context of {model}. Raise num_ctx or pass it fewer fields.",
                status,
            )
        return Refused(f"Ollama could not answer node {node!r} with {model}: {cause}", status)


def _check(answer: httpx.Response) -> None:
    if answer.is_error:
        raise ResponseError(answer.read().decode(errors="replace"), answer.status_code)


@lru_cache(maxsize=32)
def is_local(url: str) -> bool:
    host = httpx.URL(url).host
    return host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")


def full_name(model: str) -> str:
    return (model if ":" in model.rpartition("/")[2] else f"{model}:latest").lower()


@lru_cache(maxsize=32)
def _client(proxied: bool, tls: ssl.SSLContext | None, transport: Any) -> httpx.Client:
    """An async client's own connections belong to one event loop, so calls go through these."""
    return httpx.Client(
        trust_env=proxied,  # HTTP_PROXY would capture even 127.0.0.1.
        verify=tls or True,
        transport=transport,
        follow_redirects=True,
        limits=httpx.Limits(max_connections=None),
    )
