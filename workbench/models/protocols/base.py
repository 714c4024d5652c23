"""What the workbench must know of a protocol. Bodies stay in the protocol's own form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.variant import Think

Json = dict[str, Any]
Finish = Literal["stop", "length", "aborted"]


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


class Protocol(ABC):
    """A method named `with_...` returns a new request, or None if the protocol cannot say that."""

    @abstractmethod
    def messages(self, request: Json) -> list[Json]:
        """The prompt, as dicts with `role` and `content`."""

    @abstractmethod
    def with_messages(self, request: Json, messages: list[Json]) -> Json | None: ...

    @abstractmethod
    def options(self, request: Json) -> Mapping[str, Any]:
        """The request's options, by Ollama's names."""

    @abstractmethod
    def with_option(self, request: Json, name: str, value: Any) -> Json | None: ...

    @abstractmethod
    def with_think(self, request: Json, think: Think) -> Json | None: ...

    @abstractmethod
    def reply(self, response: Json) -> Reply: ...
