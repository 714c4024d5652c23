"""Reads and names stored requests and responses, whatever their protocol."""

import hashlib
import json
from typing import Any

from workbench.models.protocols import protocol_of
from workbench.models.protocols.base import Json, Reply


def key_of(*parts: Any) -> str:
    # The order of a schema's fields is the order in which the model writes them, so keep it.
    parts = tuple(_sorted(part) if isinstance(part, dict) else part for part in parts)
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _sorted(request: Json) -> list[Any]:
    options = sorted(
        (name, float(value) if type(value) is int and abs(value) < 2**53 else value)
        for name, value in (request.get("options") or {}).items()
    )
    return sorted({**request, "options": options, "keep_alive": None}.items())


def is_sampled(request: Json) -> bool:
    protocol = protocol_of(request)
    return protocol.generates and protocol.options(request).get("temperature") != 0


def messages_of(request: Json) -> list[Json]:
    return protocol_of(request).messages(request)


def reply_of(request: Json, response: Json | None) -> Reply:
    """What a stored call's response says, whatever its protocol."""
    return protocol_of(request).reply(response or {})


def text_of(message: Json) -> str:
    """A message's text, without its images."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if isinstance(part, dict))
    return str(content)
