"""A run in words, step by step, as Markdown. Whatever a user or a model wrote stays text."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.constants import END, START

from workbench.common.node_path import NodePath
from workbench.engine.forks.observation import Observed, Route
from workbench.history import plain
from workbench.history.history import History
from workbench.models.request import messages_of, reply_of, text_of
from workbench.store.events import NoteEvent, ToolEvent

VISITS_SHOWN = 2  # of a node, beside its last. Those between are folded.
LONGEST = 1_500  # characters of one value or message


def opening(history: History, graph: str) -> str:
    given = history.setup("input")
    fields = given if isinstance(given, Mapping) else {"input": given}
    parts = [
        f"# A tour of {_code(graph)}",
        "This follows one real run. The nodes share one state, and in each step a node reads some "
        "of its fields and writes others. The run began with:",
        _fields(fields),
    ]
    return "\n\n".join([*parts, *_notes(history, 0)])


def steps(history: History, observed: list[Observed]) -> Iterator[str]:
    """A cell for each step, and one for each stretch of a long loop."""
    total, visits = Counter(each.execution.node for each in observed), Counter[str]()
    noted = {note.step for note in history.events(NoteEvent)}
    cells = []
    for step, group in groupby(observed, lambda each: each.execution.step):
        executions = list(group)
        nodes = [each.execution.node for each in executions]
        visits.update(nodes)
        is_folded = step not in noted and all(VISITS_SHOWN < visits[n] < total[n] for n in nodes)
        parts = [part for each in executions for part in _execution(history, each)]
        cells.append((is_folded, step, "\n\n".join([*parts, *_notes(history, step or -1)])))
    for is_folded, stretch in groupby(cells, lambda cell: cell[0]):
        _, numbers, texts = zip(*stretch, strict=True)
        title = f"Steps {numbers[0]} to {numbers[-1]} go round the same loop"
        yield from [_folded(title, "\n\n".join(texts))] if is_folded else filter(None, texts)


def _execution(history: History, seen: Observed) -> Iterator[str]:
    execution = seen.execution
    if NodePath(execution.node).name != START:
        node = dict(history.structure.walk()).get(NodePath(execution.node))
        yield f"## Step {execution.step}: {_code(execution.node)}"
        if node and node.doc:
            yield _words(_summary(node.doc))
        yield _reading(seen)
        yield from _calls(history, seen)
        if execution.error:
            yield f"**It failed:**\n\n{_block(execution.error)}"
        elif writes := history.read(execution.writes):
            yield f"**It wrote:**\n\n{_fields(writes)}"
        else:
            yield "**It wrote** nothing."
    if execution.gotos:
        chosen = _places(execution.routes[: execution.gotos])
        yield _question(f"To {chosen}. The node chose that itself, with a `Command`.")
    for route in seen.routes:
        yield _question(_reason(route))


def _reading(seen: Observed) -> str:
    more = "" if seen.is_complete else " It could not be run again to its end, and may read more."
    if seen.reading.is_whole:
        return f"**It takes in the whole state.**{more}"
    if not seen.reading.values:
        return f"**It read** no field.{more}"
    return f"**It read:**{more}\n\n{_fields(seen.reading.values)}"


def _calls(history: History, seen: Observed) -> Iterator[str]:
    where = {"step": seen.execution.step, "task": seen.execution.task}
    for call in history.calls(**where):
        said = reply_of(call.request, call.response)
        prompt = "\n\n".join(
            f"{m.get('role')}: {_cut(text_of(m))}" for m in messages_of(call.request)
        )
        asked = [f"calls {each.name}({json.dumps(each.arguments)})" for each in said.tool_calls]
        yield _folded("The prompt that it sent", _block(prompt))
        reply = "\n".join(filter(None, [call.error or said.text or call.reply, *asked]))
        yield f"**{_code(call.model)} replied:**\n\n{_block(_cut(reply))}"
    for use in history.events(ToolEvent, **where):
        given = _code(
            f"{use.tool}({plain.short(json.dumps(use.arguments, ensure_ascii=False), 200)})"
        )
        yield f"**It called** {given}, and got:\n\n{_block(_cut(use.result))}"


def _reason(route: Route) -> str:
    where = f"To {_places(route.to)}."
    if route.read is None:
        return f"{where} Why is not known: {_code(route.router)} did not decide the same again."
    read = f"read:\n\n{_fields(route.read)}" if route.read else "read no field."
    doc = f" ({_words(_summary(route.doc))})" if route.doc else ""
    return f"{where} The router {_code(route.router)}{doc} {read}"


def _summary(doc: str) -> str:
    return doc.partition("\n\n")[0]


def _question(answer: str) -> str:
    return f"**Where does the run go next, and why?**\n\n{_folded('Check your answer', answer)}"


def _notes(history: History, step: int) -> list[str]:
    return [f"> **Note:** {_words(note.text)}" for note in history.events(NoteEvent, step=step)]


def _places(nodes: Any) -> str:
    return " and ".join("the end" if each == END else _code(each) for each in dict.fromkeys(nodes))


def _fields(values: Mapping[str, Any]) -> str:
    return _block("\n".join(f"{name} = {_cut(_shown(value))}" for name, value in values.items()))


def _shown(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(each, BaseMessage) for each in items):
        return "".join(f"\n  {each.type}: {_said(each)}" for each in items)
    return json.dumps(plain.as_json(value), ensure_ascii=False)


def _said(message: BaseMessage) -> str:
    if isinstance(message, RemoveMessage):
        return "an earlier message"
    calls = (f"calls {each['name']}({each['args']})" for each in getattr(message, "tool_calls", ()))
    return plain.short(" ".join([message.text, *calls]), 300)


def _cut(text: str) -> str:
    half = LONGEST // 2
    return text if len(text) <= LONGEST else f"{text[:half]} … {text[-half:]}"


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(each) + 1 for each in re.findall("`+", text))])


def _block(text: str) -> str:
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _code(text: str) -> str:
    text = " ".join(text.split())
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def _words(text: str) -> str:
    return re.sub(
        r"[\\`*_{}\[\]<>#|~$&!]", lambda sign: f"&#{ord(sign[0])};", " ".join(text.split())
    )
