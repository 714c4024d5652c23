"""The pieces of a lesson's Markdown. Whatever a user or a model wrote stays text."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.constants import END

from workbench.history import plain

LONGEST = 1_500  # characters of one value or reply
LINE = 100  # characters. A longer list has a line for each item.


def words(text: str) -> str:
    text = " ".join(text.split())
    return re.sub(
        r"[\\`*{}\[\]<>#|~$&!]|(?<![^\W_])_|_(?![^\W_])", lambda sign: f"&#{ord(sign[0])};", text
    )


def code(text: str) -> str:
    text = " ".join(text.split())
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def block(text: str, language: str = "text") -> str:
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def folded(title: str, *body: str) -> str:
    return "\n\n".join([f"<details><summary>{title}</summary>", *body, "</details>"])


def names(given: Iterable[str], joint: str = "and") -> str:
    """Of nodes or fields, as a sentence lists them."""
    *others, last = ("the end" if each == END else code(each) for each in dict.fromkeys(given))
    return f"{', '.join(others)} {joint} {last}" if others else last


def fields(values: Mapping[str, Any]) -> str:
    return block("\n".join(f"{name} ={cut(_shown(value))}" for name, value in values.items()))


def cut(text: str, most: int = LONGEST) -> str:
    if len(text) <= most:
        return text
    left_out = f"[… {len(text) - most:,} characters are not shown …]"
    return f"{text[: most // 2]} {left_out} {text[-most // 2 :]}"


def _shown(value: Any) -> str:
    """On the rest of its name's line, or indented below it."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(each, BaseMessage) for each in items):
        lines = [_said(each) if isinstance(each, BaseMessage) else _json(each) for each in items]
    elif isinstance(value, str) and "\n" in value.strip():
        lines = [value.strip()]
    elif len(items) > 1 and len(_json(value)) > LINE:
        lines = [f"- {_json(each)}" for each in items]
    else:
        return f" {_json(value)}"
    return "\n" + textwrap.indent("\n".join(lines), "    ")


def _json(value: Any) -> str:
    return json.dumps(plain.as_json(value), ensure_ascii=False)


def _said(message: BaseMessage) -> str:
    if isinstance(message, RemoveMessage):
        return "remove: an earlier message"
    calls = (called(each["name"], each["args"]) for each in getattr(message, "tool_calls", ()))
    said = " ".join([message.text, *(f"calls {each}" for each in calls)])
    return f"{message.type}: {plain.short(said, 300)}"


def called(tool: str, arguments: Any) -> str:
    return f"{tool}({plain.short(_json(arguments), 200)})"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(each) + 1 for each in re.findall("`+", text))])
