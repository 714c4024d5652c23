"""OpenAI's chat completions, which Ollama, llama.cpp, LM Studio and vLLM also serve."""

import json
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from workbench.models.finishes import ABORTED, is_whole
from workbench.models.protocols.base import Json, Protocol, Reply, ServerFacts, ToolCall
from workbench.variant.record import Think

_STANDARD = ("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty")
_EXTENSIONS = ("top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n")
_FIELDS = {name: name for name in (*_STANDARD, *_EXTENSIONS)} | {"num_predict": "max_tokens"}
# In a stream, these come whole. All other text comes in pieces.
_WHOLE = ("role", "id", "type", "name", "finish_reason")
_TEXTS = ("content", "reasoning", "reasoning_content")
# Kept with a streamed response. No rule joins every server's chunks, so a replay needs them.
_CHUNKS = "workbench_chunks"
_NOT_DATA = (b":", b"event:", b"id:", b"retry:")


class OpenAIChat(Protocol):
    name = "openai"
    paths = ("/chat/completions",)
    prompt_fields = ("messages",)
    generates = True
    content_type = "text/event-stream"

    def addressed(self, body: Json, original: Json, server: ServerFacts) -> Json:
        """Ollama reads only the older name of the limit, and reasoning models refuse that."""
        if "max_tokens" not in body or "max_tokens" in original or server.program == "ollama":
            return body
        return {"max_completion_tokens" if k == "max_tokens" else k: v for k, v in body.items()}

    def delivery(self, body: Json) -> list[Any]:
        return [body.get("stream_options")] if self.is_streamed(body) else []

    def messages(self, request: Json) -> list[Json]:
        return list(request["messages"])

    def for_ollama(self, request: Json) -> Json:
        """Without its images, so that it is no longer than the original."""
        messages = [
            {
                "role": message.get("role"),
                "content": _text(message.get("content")),
                "tool_calls": [
                    {"function": vars(_tool_call(call.get("function") or {}))}
                    for call in message.get("tool_calls") or ()
                ],
            }
            for message in request["messages"]
        ]
        return {"model": request["model"], "messages": messages, "tools": request.get("tools")}

    def options(self, request: Json) -> Mapping[str, Any]:
        options = {"num_predict": request.get("max_completion_tokens")}
        options |= {name: request[field] for name, field in _FIELDS.items() if field in request}
        return {name: value for name, value in options.items() if value is not None}

    def with_messages(self, request: Json, messages: list[Json]) -> Json | None:
        return {**request, "messages": messages}

    def with_option(self, request: Json, name: str, value: Any) -> Json | None:
        if name not in _FIELDS:
            return None
        changed = {**request, _FIELDS[name]: value}
        if name == "num_predict":  # `addressed` chooses between its two names.
            changed.pop("max_completion_tokens", None)
        return changed

    def with_think(self, request: Json, think: Think) -> Json | None:
        if isinstance(think, str):
            return {**request, "reasoning_effort": think}
        # Ollama reads the first. llama.cpp and vLLM read the second.
        return request | {
            "reasoning_effort": "medium" if think else "none",
            "chat_template_kwargs": {
                **request.get("chat_template_kwargs", {}),
                "enable_thinking": think,
            },
        }

    def ignored(self, program: str) -> tuple[str, ...]:
        return _EXTENSIONS if program == "ollama" else ()

    def is_streamed(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def data_in(self, line: bytes) -> bytes | None:
        data = line.removeprefix(b"data:").strip()
        if not data or data == b"[DONE]" or line.startswith(_NOT_DATA):
            return None
        return data

    def is_reply(self, response: Json, amid_stream: bool) -> bool:
        return amid_stream or isinstance(response.get("choices"), list)

    def reply(self, response: Json) -> Reply:
        choice, *_ = choices = response.get("choices") or [{}]
        reasons = [str(each.get("finish_reason") or ABORTED) for each in choices]
        message = choice.get("message") or choice.get("delta") or {}
        whole_calls = (choice.get("message") or {}).get("tool_calls") or ()
        usage, timings = response.get("usage") or {}, response.get("timings") or {}
        milliseconds = timings.get("prompt_ms", 0) + timings.get("predicted_ms", 0)
        return Reply(
            text=_text(message.get("content")),
            thinking=_text(message.get("reasoning_content") or message.get("reasoning")),
            tool_calls=[_tool_call(call.get("function") or {}) for call in whole_calls],
            finish=next((each for each in reasons if not is_whole(each)), reasons[0]),
            model=response.get("model") or None,
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
            model_seconds=milliseconds / 1000 or None,
        )

    def joined(self, chunks: list[Json]) -> Json:
        if not chunks:
            return {}
        whole: Json = {}
        choices: dict[int, Json] = {}
        for chunk in chunks:
            whole |= {key: value for key, value in chunk.items() if value is not None}
            for choice in chunk.get("choices") or ():
                _grow(choices.setdefault(choice.get("index", 0), {}), choice)
        for choice in choices.values():
            choice["message"] = {"role": "assistant", "content": None, **choice.pop("delta", {})}
            if pieces := choice["message"].get("tool_calls"):
                choice["message"]["tool_calls"] = _joined_calls(pieces)
        in_order = [choices[index] for index in sorted(choices)]
        whole |= {"object": "chat.completion", "choices": in_order}
        return whole | {_CHUNKS: _condensed(chunks)}

    def encoded(self, response: Json, body: Json) -> bytes:
        whole = {key: value for key, value in response.items() if key != _CHUNKS}
        if not self.is_streamed(body):
            return super().encoded(whole, body)
        counted = (body.get("stream_options") or {}).get("include_usage")
        chunks = response.get(_CHUNKS) or _split(whole, bool(counted))
        events = [*map(json.dumps, chunks), "[DONE]"]
        return "".join(f"data: {event}\n\n" for event in events).encode()


def _split(response: Json, counted: bool) -> list[Json]:
    """For a recording of a reply that was not streamed."""
    counts: Json = {key: response[key] for key in ("usage", "timings") if key in response}
    head = {key: value for key, value in response.items() if key not in counts}
    head["object"] = "chat.completion.chunk"
    said, ends = [], []
    for index, choice in enumerate(response["choices"]):
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": n} for n, call in enumerate(calls)]
        rest = {key: value for key, value in choice.items() if key != "message"}
        said.append({**rest, "index": index, "delta": delta, "finish_reason": None})
        ends.append({"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")})
    chunks = [{**head, "choices": [choice]} for choice in (*said, *ends)]
    return [*chunks, {**head, "choices": [], **counts}] if counts and counted else chunks


def _condensed(chunks: list[Json]) -> list[Json]:
    """With one chunk for each run of chunks that hold the same kind of text and nothing else."""
    condensed: list[Json] = []
    for field, group in groupby(chunks, _only_text):
        first, *rest = alike = list(group)
        if field is None or not rest:
            condensed += alike
            continue
        (choice,) = first["choices"]
        text = "".join(chunk["choices"][0]["delta"][field] for chunk in alike)
        delta = {**choice["delta"], field: text}
        condensed.append({**first, "choices": [{**choice, "delta": delta}]})
    return condensed


def _only_text(chunk: Json) -> str | None:
    choices = chunk.get("choices") or []
    if len(choices) != 1 or chunk.get("usage"):
        return None
    delta = choices[0].get("delta") or {}
    filled = [key for key, value in (choices[0] | delta).items() if value]
    match [key for key in filled if key not in ("delta", "role")]:
        case [field] if field in _TEXTS and isinstance(delta.get(field), str):
            return str(field)
    return None


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(_text(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def _grow(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        so_far = whole.get(key)
        if isinstance(value, dict):
            whole[key] = so_far if isinstance(so_far, dict) else {}
            _grow(whole[key], value)
        elif isinstance(value, str | list) and type(so_far) is type(value) and key not in _WHOLE:
            whole[key] = whole[key] + value
        elif value or so_far is None:
            whole[key] = value


def _joined_calls(pieces: list[Json]) -> list[Json]:
    calls: list[Json] = []
    latest: dict[int, Json] = {}  # by index
    for piece in pieces:
        index = piece.get("index", 0)
        # Some servers give every call the same index, and only the id tells them apart.
        if index not in latest or (piece.get("id") and piece["id"] != latest[index].get("id")):
            latest[index] = {}
            calls.append(latest[index])
        _grow(latest[index], {key: value for key, value in piece.items() if key != "index"})
    return calls


def _tool_call(function: Json) -> ToolCall:
    arguments = function.get("arguments") or "{}"
    try:
        return ToolCall(function.get("name", ""), json.loads(arguments))
    except (ValueError, TypeError):
        return ToolCall(function.get("name", ""), arguments)
