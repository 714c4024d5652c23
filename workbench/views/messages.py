"""What a chat message holds, whether it is LangChain's object or a protocol's JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import BaseMessage

_THINKING = ("thinking", "reasoning", "reasoning_content")  # Each protocol has its own word.


@dataclass
class Message:
    role: str
    name: str | None
    text: str = ""
    thinking: str = ""
    attachments: list[str] = field(default_factory=list)  # their kinds, such as "image"
    calls: list[tuple[Any, Any]] = field(default_factory=list)  # a tool, and its arguments

    @classmethod
    def of(cls, message: BaseMessage | Mapping[str, Any]) -> Self:
        if isinstance(message, BaseMessage):
            message = {**message.additional_kwargs, **dict(message), "role": message.type}
        said = cls(message["role"], message.get("name"), thinking=_thinking(message))
        said.attachments += ["image" for _ in _listed(message.get("images"))]
        for block in _listed(message.get("content")):
            said._add(block)
        for call in _listed(message.get("tool_calls")):
            call = _mapping(call)
            call = _mapping(call.get("function", call))
            said.calls.append((call.get("name"), call.get("arguments", call.get("args"))))
        return said

    def _add(self, block: Any) -> None:
        if not isinstance(block, Mapping):
            self.text += str(block)
        elif block.get("type") == "text":
            self.text += str(block.get("text", ""))
        elif thinking := _thinking(block):
            self.thinking += thinking
        elif "type" in block:
            self.attachments.append(str(block["type"]))
        else:
            self.text += str(block)


def _thinking(holder: Mapping[str, Any]) -> str:
    return next((str(holder[key]) for key in _THINKING if holder.get(key)), "")


def _listed(items: Any) -> list[Any]:
    if items is None:
        return []
    return list(items) if isinstance(items, list | tuple) else [items]


def _mapping(call: Any) -> Mapping[str, Any]:
    return call if isinstance(call, Mapping) else getattr(call, "__dict__", {})
