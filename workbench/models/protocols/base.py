"""What the workbench must know of a protocol. Bodies stay in the protocol's own form."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.models.finishes import ABORTED
from workbench.store.encoding.secrets import without_secrets
from workbench.variant.record import Think

Json = dict[str, Any]
Program = Literal["ollama", "llama.cpp", "other"]
ROUTE = "workbench_route"  # In a stored request, a digest of its headers and its query.
_DELIVERY = ("stream", "stream_options")
# These are for the model, where a word such as "password" names no secret.
_CONTENT = {"model", "messages", "prompt", "input", "system", "suffix", "template", "images"}
_CONTENT |= {"tools", "functions", "format", "response_format", "options", "stop"}


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any  # a dict, or the model's own text where that is not JSON


@dataclass(frozen=True)
class Reply:
    """What a response, or one chunk of it, says. A count that it does not give is None."""

    text: str = ""
    thinking: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    finish: str = ABORTED  # in the server's own word
    input_tokens: int | None = None
    output_tokens: int | None = None
    model_seconds: float | None = None
    model: str | None = None  # that answered, where a server may ignore the one that is named

    @property
    def has_finished(self) -> bool:
        return self.finish != ABORTED


@dataclass(frozen=True)
class ServerFacts:
    """What a server says of itself."""

    program: Program = "other"
    version: tuple[int, ...] | None = None
    slots: int | None = None


def kept(request: Json) -> Json:
    """Without the keys that some gateways take in the body."""
    settings = {name: value for name, value in request.items() if name not in _CONTENT}
    return request | without_secrets(settings) if settings else request


def _changed(given: Any, before: Any, after: Any) -> Any:
    """`given`, changed as `before` was to make `after`."""
    if after is before or after == before:
        return given
    if not all(isinstance(each, dict) for each in (given, before, after)):
        return after
    return {
        name: _changed(given[name], before[name], value) if name in given else value
        for name, value in after.items()
    }


class Protocol(ABC):
    """One kind of request. The defaults suit one that is not streamed and has no options.

    A method named `with_...` returns a new request, or None if the protocol cannot say that.
    """

    name: str  # Kept in a stored request. Released recordings rest on Ollama's chat having none.
    paths: tuple[str, ...]  # how its URLs end
    prompt_fields: tuple[str, ...]  # A request with none of these asks nothing.
    generates = False  # It makes text, so a Variant applies to it.
    content_type = "application/json"  # of a stream

    # Requests

    def can_read(self, body: Json) -> bool:
        messages = body.get("messages") or []
        has_form = isinstance(messages, list) and all(isinstance(each, dict) for each in messages)
        return has_form and isinstance(body.get("model"), str | None)

    def request_of(self, body: Json, route: str | None = None) -> Json:
        """What is stored of a body: all that can change the reply, and no secret."""
        request = kept({key: value for key, value in body.items() if key not in _DELIVERY})
        ours = {"protocol": self.name, ROUTE: route}
        return request | {key: value for key, value in ours.items() if value}

    def body_for(self, request: Json, own: Json, body: Json) -> Json:
        """The client's `body`, changed as its `own` request was to make this one."""
        if request is own:
            return body
        changed = _changed({key: body[key] for key in own if key in body}, own, request)
        delivery = {key: body[key] for key in _DELIVERY if key in body}
        return {k: v for k, v in changed.items() if k not in ("protocol", ROUTE)} | delivery

    def addressed(self, body: Json, original: Json, server: ServerFacts) -> Json:
        """With what we have added to the `original` under the names that this server reads."""
        return body

    def delivery(self, body: Json) -> list[Any]:
        """How the reply is to come, where that makes it another reply."""
        return []

    @abstractmethod
    def messages(self, request: Json) -> list[Json]:
        """The prompt, as dicts with `role` and `content`."""

    def smallest(self, request: Json) -> Json | None:
        """The cheapest body that the same model could answer, if its server may be sent one."""
        return None

    def for_ollama(self, request: Json) -> Json:
        """The same prompt in Ollama's own protocol."""
        return {key: value for key, value in request.items() if key != ROUTE}

    def options(self, request: Json) -> Mapping[str, Any]:
        """The request's options, by Ollama's names."""
        return {}

    def with_messages(self, request: Json, messages: list[Json]) -> Json | None:
        return None

    def with_option(self, request: Json, name: str, value: Any) -> Json | None:
        return None

    def with_think(self, request: Json, think: Think) -> Json | None:
        return None

    def ignored(self, program: str) -> tuple[str, ...]:
        """The fields that this program is known not to read."""
        return ()

    # Responses

    def is_streamed(self, body: Json) -> bool:
        """Whether the caller that sent `body` expects chunks."""
        return False

    def data_in(self, line: bytes) -> bytes | None:
        """The chunk in a line of a stream, if it is meant to hold one."""
        return line if line.strip() else None

    @abstractmethod
    def is_reply(self, response: Json, amid_stream: bool) -> bool:
        """Whether a whole response, or one chunk, is this protocol's."""

    @abstractmethod
    def reply(self, response: Json) -> Reply:
        """What a whole response says, or one chunk."""

    def joined(self, chunks: list[Json]) -> Json:
        """What is stored of a stream."""
        return chunks[-1] if chunks else {}

    def encoded(self, response: Json, body: Json) -> bytes:
        """A stored response, as the caller that sent `body` expects it."""
        return json.dumps(response).encode()
