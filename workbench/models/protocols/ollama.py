"""Ollama's own protocol."""

import json
from collections.abc import Mapping
from typing import Any

from workbench.models.finishes import ABORTED
from workbench.models.protocols.base import Json, Protocol, Reply, ToolCall
from workbench.variant.record import Think

# Where /api/generate, which takes no messages, has the text of each role.
_GENERATE_FIELDS = {"system": "system", "user": "prompt"}


class OllamaChat(Protocol):
    """/api/chat and /api/generate."""

    name = ""
    paths = ("/api/chat", "/api/generate")
    prompt_fields = ("messages", "prompt")
    generates = True
    content_type = "application/x-ndjson"

    def can_read(self, body: Json) -> bool:
        return super().can_read(body) and bool(body.get("model"))

    def smallest(self, request: Json) -> Json:
        hello = [{"role": "user", "content": "Hi"}]
        prompt: Json = {"messages": hello} if "messages" in request else {"prompt": "Hi"}
        # Another context size would reload the model.
        options = {name: size for name, size in self.options(request).items() if name == "num_ctx"}
        options["num_predict"] = 1
        return {"model": request["model"], **prompt, "options": options, "stream": False}

    def messages(self, request: Json) -> list[Json]:
        if "messages" in request:
            return list(request["messages"])
        return [
            {"role": role, "content": request[name]}
            for role, name in _GENERATE_FIELDS.items()
            if request.get(name)
        ]

    def with_messages(self, request: Json, messages: list[Json]) -> Json | None:
        if "messages" in request:
            return {**request, "messages": messages}
        if [message["role"] for message in messages] not in (["user"], ["system", "user"]):
            return None
        return request | {_GENERATE_FIELDS[each["role"]]: each["content"] for each in messages}

    def options(self, request: Json) -> Mapping[str, Any]:
        return request.get("options") or {}

    def with_option(self, request: Json, name: str, value: Any) -> Json | None:
        return {**request, "options": {**self.options(request), name: value}}

    def with_think(self, request: Json, think: Think) -> Json | None:
        return {**request, "think": think}

    def reply(self, response: Json) -> Reply:
        message = response.get("message") or {}
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        parts = [response.get(name) or 0 for name in ("prompt_eval_duration", "eval_duration")]
        nanoseconds = response.get("total_duration") or sum(parts)
        return Reply(
            text=message.get("content") or response.get("response") or "",
            thinking=message.get("thinking") or response.get("thinking") or "",
            tool_calls=[ToolCall(each["name"], each.get("arguments", {})) for each in functions],
            finish=str(response.get("done_reason") or "stop") if response.get("done") else ABORTED,
            input_tokens=response.get("prompt_eval_count"),
            output_tokens=response.get("eval_count"),
            model_seconds=nanoseconds / 1e9 if nanoseconds else None,
        )

    def is_reply(self, response: Json, amid_stream: bool) -> bool:
        return isinstance(response.get("done"), bool)

    def joined(self, chunks: list[Json]) -> Json:
        whole = _joined(chunks, "response", "thinking", "logprobs")
        if messages := [chunk["message"] for chunk in chunks if chunk.get("message")]:
            whole["message"] = _joined(messages, "content", "thinking", "tool_calls")
        return whole

    def encoded(self, response: Json, body: Json) -> bytes:
        if not self.is_streamed(body):
            return super().encoded(response, body)
        content = ("message", "response", "thinking", "logprobs")
        first = {key: response[key] for key in ("model", "created_at", *content) if key in response}
        last = {key: value for key, value in response.items() if key not in content}
        if "message" in response:
            last["message"] = {"role": "assistant", "content": ""}
        else:
            last["response"] = ""
        return f"{json.dumps({**first, 'done': False})}\n{json.dumps(last)}\n".encode()

    def is_streamed(self, body: Json) -> bool:
        return body.get("stream") is not False


def _joined(parts: list[Json], *growing: str) -> Json:
    whole = dict(parts[-1]) if parts else {}
    for key in growing:
        if pieces := [part[key] for part in parts if part.get(key)]:
            texts = isinstance(pieces[0], str)
            whole[key] = "".join(pieces) if texts else [item for each in pieces for item in each]
    return whole
