"""OpenAI's chat completions, which Ollama, llama.cpp, LM Studio and vLLM also serve."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.models.protocols.base import Finish, Json, Protocol, Reply, ServerFacts, ToolCall
from workbench.variant import Think

_STANDARD = ("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty")
_EXTENSIONS = ("top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n")
_FIELDS = {name: name for name in (*_STANDARD, *_EXTENSIONS)} | {"num_predict": "max_tokens"}
# In a stream, these come whole. All other text comes in pieces.
_WHOLE = ("role", "id", "type", "name", "finish_reason")


class OpenAIChat(Protocol):
    name = "openai"
    paths = ("/chat/completions",)
    prompt_fields = ("messages",)
    generates = True
    content_type = "text/event-stream"
    end_of_stream = b"data: [DONE]\n\n"

    def body_of(self, request: Json, server: ServerFacts) -> Json:
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        return super().body_of(request, server) | streamed

    def messages(self, request: Json) -> list[Json]:
        return list(request["messages"])

    def smallest(self, request: Json) -> Json:
        hello = [{"role": "user", "content": "Hi"}]
        return {"model": request["model"], "messages": hello, "max_tokens": 1}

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
        if name == "num_predict":  # Local servers all read the older of its two names.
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

    def ignored(self, request: Json, server: ServerFacts) -> list[str]:
        unread = _EXTENSIONS if server.program == "ollama" else ()
        return [name for name in unread if name in request]

    def may_cut_prompts(self, server: ServerFacts) -> bool:
        return server.program == "ollama"

    def reply(self, response: Json) -> Reply:
        choice = (response.get("choices") or [{}])[0]
        message = choice.get("message") or choice.get("delta") or {}
        whole_calls = (choice.get("message") or {}).get("tool_calls") or ()
        usage, timings = response.get("usage") or {}, response.get("timings") or {}
        milliseconds = timings.get("prompt_ms", 0) + timings.get("predicted_ms", 0)
        return Reply(
            text=message.get("content") or "",
            thinking=message.get("reasoning_content") or message.get("reasoning") or "",
            tool_calls=[_tool_call(call.get("function") or {}) for call in whole_calls],
            finish=_finish(choice.get("finish_reason")),
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
            model_seconds=milliseconds / 1000 or None,
        )

    def decode(self, lines: Iterable[bytes]) -> Iterator[Json]:
        others, is_stream = [], False
        for line in lines:
            if not line.startswith(b"data:"):
                others.append(line)
                continue
            is_stream, data = True, line.removeprefix(b"data:").strip()
            if data and data != b"[DONE]":
                yield json.loads(data)
        if not is_stream:  # A server may answer in one piece, whatever it was asked.
            whole = json.loads(b"\n".join(others))
            yield from self.split(whole) if "choices" in whole else [whole]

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
        return {**whole, "object": "chat.completion", "choices": in_order}

    def split(self, response: Json) -> list[Json]:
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
        return [*chunks, {**head, "choices": [], **counts}] if counts else chunks

    def is_streamed(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def encode(self, chunk: Json, body: Json) -> bytes:
        is_counts_alone = chunk.get("usage") and not chunk.get("choices")
        if is_counts_alone and not (body.get("stream_options") or {}).get("include_usage"):
            return b""  # We asked for it. The caller did not, and would trip on `choices[0]`.
        return b"data: " + json.dumps(chunk).encode() + b"\n\n"


def _grow(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        so_far = whole.get(key)
        if isinstance(value, dict):
            whole[key] = so_far or {}
            _grow(whole[key], value)
        elif isinstance(value, str | list) and so_far and key not in _WHOLE:
            whole[key] = so_far + value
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


def _finish(reason: str | None) -> Finish:
    if not reason:
        return "aborted"
    return "length" if reason == "length" else "stop"
