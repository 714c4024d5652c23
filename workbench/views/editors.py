"""An input that fits a value: text, a number, a switch, a chat or JSON."""

import json
from collections.abc import Callable
from typing import Any

import ipywidgets as w
from langchain_core.messages import BaseMessage, ToolMessage
from pydantic_core import to_jsonable_python

from workbench.errors import WorkbenchError
from workbench.views.markup import tag, text
from workbench.views.widgets import Panel, area, box, press

LARGEST, MOST_MESSAGES = 200_000, 100
_BLANK = {"str": "", "int": 0, "float": 0.0, "bool": False}
Editor = tuple[w.Widget, Callable[[], Any]]


def editor(value: Any, kind: str, changed: Callable[[], object]) -> Editor:
    """The widget, and a function that reads it. `kind` is the field's declared type."""
    value = _BLANK.get(kind) if value is None else value
    chat = isinstance(value, list) and all(isinstance(each, BaseMessage) for each in value)
    if chat and (value or "Message" in kind) and len(value) <= MOST_MESSAGES:
        return _chat(value, changed)
    if isinstance(value, bool):
        widget = w.Checkbox(value, description="true", indent=False)
    elif isinstance(value, int) and abs(value) < 2**53 and "float" not in kind:
        widget = w.IntText(value)
    elif isinstance(value, float) or (type(value) is int and "float" in kind):
        widget = w.FloatText(value)
    elif isinstance(value, str):
        widget = area(_small(value))
    else:
        return _json(value, changed)
    widget.observe(lambda _: changed(), "value")
    return widget, lambda: widget.value


def _small(spelt: str) -> str:
    if len(spelt) > LARGEST:
        raise WorkbenchError("This value is too large to edit here. Use run.edit() in a cell.")
    return spelt


def parsed(spelt: str) -> Any:
    try:
        return json.loads(spelt)
    except ValueError as error:
        raise WorkbenchError(f"That is not valid JSON: {error}.") from None


def _json(value: Any, changed: Callable[[], object]) -> Editor:
    try:
        spelt = _small(json.dumps(to_jsonable_python(value), indent=2, ensure_ascii=False))
    except ValueError:
        raise WorkbenchError(
            "This value cannot be written as JSON. Use run.edit() in a cell."
        ) from None
    widget = area(spelt)
    widget.observe(lambda _: changed(), "value")
    return widget, lambda: value if widget.value == spelt else parsed(widget.value)


def _chat(messages: list[BaseMessage], changed: Callable[[], object]) -> Editor:
    rows, originals = box(""), {}

    def add(message: BaseMessage | None) -> None:
        role, words = (message.type, str(message.text)) if message else ("human", "")
        roles = dict.fromkeys(["human", "ai", "system", role])
        parts = [
            w.Dropdown(options=list(roles), value=role, layout={"width": "90px"}),
            area(words, 2),
        ]
        calls = [
            f"{call['name']}({call['args']!r:.80})" for call in getattr(message, "tool_calls", ())
        ]
        shown = [Panel(html=tag("code", text(f"calls {', '.join(calls)}")))] if calls else []
        row = box("", [*parts, *shown, press("Remove", lambda: remove(row))], across=True)
        for part in parts:
            part.observe(lambda _: changed(), "value")
        originals[row] = message
        rows.children += (row,)

    def remove(row: w.Box) -> None:
        rows.children = [each for each in rows.children if each is not row]
        changed()

    def read(row: w.Box) -> Any:
        role, words, old = row.children[0].value, row.children[1].value, originals[row]
        if old is None or old.type != role:
            return {"role": role, "content": words}
        return old if words == old.text else old.model_copy(update={"content": words})

    for message in messages:
        add(message)
    more = box("", [press("Add a message", lambda: add(None), "plus")], across=True)
    return box("", [rows, more]), lambda: [read(row) for row in rows.children]


def orphans(value: Any) -> str:
    """A warning, if this is a chat whose tool calls and results no longer pair up."""
    messages = value if isinstance(value, list) else []
    calls = {call["id"] for each in messages for call in getattr(each, "tool_calls", ())}
    results = {each.tool_call_id for each in messages if isinstance(each, ToolMessage)}
    return " A tool's result has lost its call, which most models refuse." * bool(results - calls)
