"""What a chat message holds, whether it is LangChain's object or a protocol's JSON."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import BaseMessage

_THINKING = ("thinking", "reasoning", "reasoning_content")  # Each protocol has its own word.
_IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=\s]+")
LARGEST_IMAGE = 8_000_000  # characters


@dataclass
class Message:
    role: str
    name: str | None
    failed: bool = False  # It is a tool's error.
    text: str = ""
    thinking: str = ""
    attachments: list[str] = field(default_factory=list)  # their kinds, such as "image"
    images: list[str] = field(default_factory=list)  # as data URLs
    calls: list[tuple[Any, Any]] = field(default_factory=list)  # a tool, and its arguments

    @classmethod
    def of(cls, message: BaseMessage | Mapping[str, Any]) -> Self:
        if isinstance(message, BaseMessage):
            extra = {**message.additional_kwargs, **(message.model_extra or {})}
            message = {**extra, **vars(message), "role": message.type}
        said = cls(message["role"], message.get("name"), thinking=_thinking(message))
        said.failed = message.get("status") == "error"
        for data in _listed(message.get("images")):
            said._add({"type": "image", "base64": data})
        for block in _listed(message.get("content")):
            said._add(block)
        for call in _listed(message.get("tool_calls")):
            call = _mapping(call)
            call = _mapping(call.get("function", call))
            said.calls.append((call.get("name"), call.get("arguments", call.get("args"))))
        return said

    @property
    def is_the_users(self) -> bool:
        return self.role in ("human", "user")

    def _add(self, block: Any) -> None:
        if not isinstance(block, Mapping):
            self.text += str(block)
        elif block.get("type") == "text":
            self.text += str(block.get("text", ""))
        elif thinking := _thinking(block):
            self.thinking += thinking
        elif image := _image(block):
            self.images.append(image)
        elif "type" in block:
            self.attachments.append(str(block["type"]))
        else:
            self.text += str(block)


def _image(block: Mapping[str, Any]) -> str | None:
    """Only an image that the message holds. One at an address is never fetched."""
    if block.get("type") not in ("image", "image_url"):
        return None
    source = {**block, **_mapping(block.get("source")), **_mapping(block.get("image_url"))}
    url = source.get("url") or source.get("image_url")
    if data := source.get("base64") or source.get("data"):
        kind = source.get("mime_type") or source.get("media_type") or "image/png"
        url = f"data:{kind};base64,{data}"
    is_held = isinstance(url, str) and len(url) <= LARGEST_IMAGE and _IMAGE.fullmatch(url)
    return url if is_held else None


def _thinking(holder: Mapping[str, Any]) -> str:
    return next((str(holder[key]) for key in _THINKING if holder.get(key)), "")


def _listed(items: Any) -> list[Any]:
    if items is None:
        return []
    return list(items) if isinstance(items, list | tuple) else [items]


def _mapping(call: Any) -> Mapping[str, Any]:
    return call if isinstance(call, Mapping) else getattr(call, "__dict__", {})
