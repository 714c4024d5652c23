"""Ollama's own protocol."""

from collections.abc import Mapping
from typing import Any

from workbench.models.protocols.base import Finish, Json, Protocol, Reply, ToolCall
from workbench.variant import Think

# Where /api/generate, which takes no messages, has the text of each role.
_GENERATE_FIELDS = {"system": "system", "user": "prompt"}


class OllamaChat(Protocol):
    """/api/chat and /api/generate."""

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
            finish=_finish(response),
            input_tokens=response.get("prompt_eval_count"),
            output_tokens=response.get("eval_count"),
            model_seconds=nanoseconds / 1e9 if nanoseconds else None,
        )


def _finish(response: Json) -> Finish:
    if not response.get("done"):
        return "aborted"
    return "length" if response.get("done_reason") == "length" else "stop"
