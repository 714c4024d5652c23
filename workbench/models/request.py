"""The bodies of Ollama's requests and answers: changing, naming, joining and splitting them."""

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
        for name, value in request.get("options", {}).items()
    )
    return sorted({**request, "options": options, "keep_alive": None}.items())


def is_sampled(request: Json) -> bool:
    return bool(request.get("options", {}).get("temperature") != 0)


def seeded(request: Json, repeat: int, turn: int) -> Json:
    """Repeat 0 is the request itself. Each later one has its own seed."""
    if not repeat:
        return request
    options = request.get("options", {})
    seed = (options.get("seed", turn) + repeat * 1_000_003) % 2**31
    return {**request, "options": {**options, "seed": seed}}


def messages_of(request: Json) -> list[Json]:
    return protocol_of(request).messages(request)


def reply_of(request: Json, response: Json | None) -> Reply:
    """What a stored call's response says, whatever its protocol."""
    return protocol_of(request).reply(response or {})


def text_of(answer: Json) -> str:
    return str(answer.get("message", {}).get("content") or answer.get("response") or "")


def finish_of(answer: Json) -> str:
    if not answer.get("done"):
        return "aborted"
    return "length" if answer.get("done_reason") == "length" else "stop"


def joined(chunks: list[Json]) -> Json:
    """The answer that the server would have given without streaming."""
    whole = _joined(chunks, "response", "thinking", "logprobs")
    if messages := [chunk["message"] for chunk in chunks if chunk.get("message")]:
        whole["message"] = _joined(messages, "content", "thinking", "tool_calls")
    return whole


def _joined(parts: list[Json], *growing: str) -> Json:
    whole = dict(parts[-1]) if parts else {}
    for key in growing:
        if pieces := [part[key] for part in parts if part.get(key)]:
            texts = isinstance(pieces[0], str)
            whole[key] = "".join(pieces) if texts else [item for each in pieces for item in each]
    return whole


def split(answer: Json) -> list[Json]:
    """A stored answer as a stream: its content, then its counts."""
    content = ("message", "response", "thinking", "logprobs")
    first = {key: answer[key] for key in ("model", "created_at", *content) if key in answer}
    last = {key: value for key, value in answer.items() if key not in content}
    blank: Json = {"message": {"role": "assistant", "content": ""}}
    return [{**first, "done": False}, last | (blank if "message" in answer else {"response": ""})]
