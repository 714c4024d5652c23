"""The content of a case or an output, with nothing of who made it: for a judge, or to search."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, convert_to_messages

from workbench.history.plain import as_data, as_text

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w=.-]+)*;base64,([A-Za-z0-9+/]+=*)")
_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]{64,}=*\s*")
_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_SIGNATURES |= {b"%PDF": "application/pdf"}
_ROLES = {"human": "user", "ai": "assistant"}
_NOT_CONTENT = ("thinking", "redacted_thinking", "reasoning", "tool_use", "tool_call")


class Exhibits:
    """Turns values into text. An image is named there, and kept in `images` as a data URL."""

    def __init__(self) -> None:
        self.images: list[str] = []

    def text(self, value: Any) -> str:
        if is_chat(value):
            return "\n".join(map(self.text, value))
        return as_text(value, self._content)

    def _content(self, value: Any) -> Any:
        if message := _message(value):
            return self._said(message)
        if isinstance(value, Document):
            return as_data({"text": value.page_content, **value.metadata}, self._content)
        if isinstance(value, bytes):
            return self._file(_kind_of(value), base64.b64encode(value).decode())
        return self._without_files(value) if isinstance(value, str) else NotImplemented

    def _said(self, message: BaseMessage) -> str:
        content = message.content
        blocks = [content] if isinstance(content, str) else content
        parts = [self._block(block) for block in blocks]
        parts += map(self.text, message.additional_kwargs.get("images") or ())
        parts += [
            f"[calls {call['name']} with {self.text(call['args'])}]"
            for call in getattr(message, "tool_calls", ())
        ]
        role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
        return f"{role}: {' '.join(filter(None, parts))}"

    def _block(self, block: str | dict[str, Any]) -> str:
        if isinstance(block, str) or "text" in block:
            return self.text(block if isinstance(block, str) else block["text"])
        kind = block.get("type")
        if kind in _NOT_CONTENT:
            return ""
        # Each provider has its own place for a file's data.
        inner = block.get(kind or "") or block.get("source") or block
        file = inner if isinstance(inner, Mapping) else {"url": inner}
        if data := file.get("base64") or file.get("data"):
            return self._file(file.get("mime_type") or file.get("media_type") or kind, data)
        return self.text(file.get("url") or block)

    def _without_files(self, text: str) -> str:
        if _BASE64.fullmatch(text):
            with suppress(ValueError):
                if kind := _kind_of(base64.b64decode(text[:16])):
                    return self._file(kind, "".join(text.split()))
        return _DATA_URL.sub(lambda found: self._file(*found.groups()), text)

    def _file(self, kind: str | None, data: str) -> str:
        if not kind or not kind.startswith("image/") or "svg" in kind:
            return f"[{kind or 'binary data'}, not shown]"
        if (url := f"data:{kind};base64,{data}") not in self.images:
            self.images.append(url)
        return f"[image {self.images.index(url) + 1}]"


def is_chat(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(_message, value))


def last_reply(value: Any) -> str:
    """Of a chat, what the assistant said last in answer to the user. Or else the value's text."""
    if not is_chat(value):
        return as_text(value)
    said = [message for message in map(_message, value) if message and message.type in _ROLES]
    return str(said[-1].text) if said and said[-1].type == "ai" else ""


def texts_in(value: Any) -> list[str]:
    """Each text, number and date in a value. A message has its text and its calls' arguments."""

    def content(part: Any) -> Any:
        if isinstance(part, Document):
            return [part.page_content, as_data(part.metadata)]
        is_message = isinstance(part, BaseMessage) or (isinstance(part, dict) and "role" in part)
        if not is_message or (message := _message(part)) is None:
            return NotImplemented
        calls = getattr(message, "tool_calls", ())
        return [str(message.text), *(as_data(call["args"]) for call in calls)]

    return [text for text in _leaves(as_data(value, content)) if text.strip()]


def _leaves(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list | frozenset):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _leaves(part)
    elif data is not None and not isinstance(data, bool):
        yield as_text(data)


def _kind_of(start: bytes) -> str | None:
    if start.startswith(b"RIFF"):
        return "image/webp" if start[8:12] == b"WEBP" else "audio or video"
    return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)


def _message(value: Any) -> BaseMessage | None:
    """A message as a graph takes one: an object, a dict or a pair."""
    if isinstance(value, BaseMessage):
        return value
    is_dict = isinstance(value, dict) and "content" in value
    if is_dict or (isinstance(value, tuple) and len(value) == 2):
        with suppress(ValueError, TypeError, KeyError, NotImplementedError):
            return convert_to_messages([value])[0]
    return None
