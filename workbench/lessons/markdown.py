"""The pieces of a lesson's Markdown. Whatever a user or a model wrote stays text."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.constants import END

from workbench.history import plain
from workbench.models.request import messages_of, reply_of
from workbench.store.records import CallRecord, StepRecord
from workbench.views.messages import Message

LONGEST = 1_500  # characters of one value or reply
LONGEST_PROMPT = 6_000
LINE = 100  # characters. A longer list has a line for each item.


class Blocks:
    """What a run holds, as blocks of Markdown. A page draws these in its own way."""

    def __init__(self) -> None:
        self._listed: set[str] = set()

    def source(self, functions: list[str]) -> str:
        """Of those that no earlier step has shown."""
        new = [each for each in functions if each not in self._listed]
        self._listed.update(new)
        return block("\n\n".join(new), "python") if new else ""

    def fields(self, values: Mapping[str, Any]) -> str:
        return block("\n".join(f"{name} ={cut(_shown(value))}" for name, value in values.items()))

    def text(self, text: str) -> str:
        return block(cut(text))

    def prompt(self, call: CallRecord) -> str:
        said = map(Message.of, messages_of(call.request))
        messages = (f"{each.role}: {_with_calls(each)}" for each in said)
        return block(cut("\n\n".join(messages), LONGEST_PROMPT))

    def reply(self, call: CallRecord) -> str:
        said = reply_of(call.request, call.response)
        asked = [f"calls {called(each.name, each.arguments)}" for each in said.tool_calls]
        return self.text("\n".join(filter(None, [call.error or said.text or call.reply, *asked])))

    def execution(self, execution: StepRecord, told: str) -> str:
        return told

    def step(self, step: int, told: str) -> str:
        return told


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
    return f"{message.type}: {plain.short(_with_calls(Message.of(message)), 300)}"


def _with_calls(said: Message) -> str:
    return " ".join(filter(None, [said.text, *(f"calls {called(*each)}" for each in said.calls)]))


def called(tool: str, arguments: Any) -> str:
    return f"{tool}({plain.short(_json(arguments), 200)})"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(each) + 1 for each in re.findall("`+", text))])
