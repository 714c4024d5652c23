"""What the workbench must know of a protocol. Bodies stay in the protocol's own form."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.variant import Think

Json = dict[str, Any]
Finish = Literal["stop", "length", "aborted"]
_DELIVERY = ("stream", "stream_options")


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
    finish: Finish = "aborted"
    input_tokens: int | None = None
    output_tokens: int | None = None
    model_seconds: float | None = None


@dataclass(frozen=True)
class ServerFacts:
    """What a server says of itself."""

    program: Literal["ollama", "llama.cpp", "other"] = "other"
    version: tuple[int, ...] | None = None
    slots: int | None = None


def _without_name(request: Json) -> Json:
    return {key: value for key, value in request.items() if key != "protocol"}


class Protocol(ABC):
    """One kind of request. The defaults suit one that is not streamed and has no options.

    A method named `with_...` returns a new request, or None if the protocol cannot say that.
    """

    name: str  # Kept in a stored request. Released recordings rest on Ollama's chat having none.
    paths: tuple[str, ...]  # how its URLs end
    prompt_fields: tuple[str, ...]  # A request with none of these asks nothing.
    generates = False  # It makes text, so a Variant applies to it.
    content_type = "application/json"  # of a stream
    end_of_stream = b""

    # Requests

    def request_of(self, body: Json) -> Json:
        """What is stored of a body: all that can change the reply."""
        request = {key: value for key, value in body.items() if key not in _DELIVERY}
        return {**request, "protocol": self.name} if self.name else request

    def body_of(self, request: Json, server: ServerFacts) -> Json:
        """What is sent for a request."""
        return _without_name(request)

    def body_like(self, request: Json, original: Json) -> Json:
        """A body for `request` that is answered in the same manner as `original`."""
        delivery = {key: original[key] for key in _DELIVERY if key in original}
        return _without_name(request) | delivery

    @abstractmethod
    def messages(self, request: Json) -> list[Json]:
        """The prompt, as dicts with `role` and `content`."""

    @abstractmethod
    def smallest(self, request: Json) -> Json:
        """The cheapest request that the same model could answer."""

    def options(self, request: Json) -> Mapping[str, Any]:
        """The request's options, by Ollama's names."""
        return {}

    def with_messages(self, request: Json, messages: list[Json]) -> Json | None:
        return None

    def with_option(self, request: Json, name: str, value: Any) -> Json | None:
        return None

    def with_think(self, request: Json, think: Think) -> Json | None:
        return None

    def ignored(self, request: Json, server: ServerFacts) -> list[str]:
        """The fields of the request that this server is known not to read."""
        return []

    def may_cut_prompts(self, server: ServerFacts) -> bool:
        """Whether this server shortens a prompt that does not fit, and says nothing."""
        return False

    # Responses

    @abstractmethod
    def reply(self, response: Json) -> Reply:
        """What a whole response says, or one chunk."""

    def decode(self, lines: Iterable[bytes]) -> Iterator[Json]:
        """The chunks in what the server sends."""
        yield json.loads(b"\n".join(lines))

    def joined(self, chunks: list[Json]) -> Json:
        """The response that the server would have given without streaming."""
        return chunks[-1] if chunks else {}

    def split(self, response: Json) -> list[Json]:
        """A whole response as chunks."""
        return [response]

    def is_streamed(self, body: Json) -> bool:
        """Whether the caller that sent `body` expects chunks."""
        return False

    def encode(self, chunk: Json, body: Json) -> bytes:
        """A chunk as the caller that sent `body` expects it."""
        return json.dumps(chunk).encode() + b"\n"
