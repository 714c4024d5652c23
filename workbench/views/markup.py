"""Values as HTML. Whatever a user or a model wrote stays text."""

import dataclasses
import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from langchain_core.messages import BaseMessage
from markdown_it import MarkdownIt
from pydantic import BaseModel

from workbench.history.plain import short
from workbench.views import diagram

FOLD, LONGEST_TEXT = 1_500, 20_000  # characters
EDGE_ITEMS, MOST_COLUMNS, DEEPEST = 15, 12, 4
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_LOOKS_LIKE_MARKDOWN = re.compile(r"^(?:#{1,6} |[-*] |\d+\. |```|\|)|\*\*\w", re.MULTILINE)


def text(value: object) -> str:
    return html.escape(str(value)).encode(errors="replace").decode()


def tag(name: str, inside: str | Iterable[str], kind: str = "") -> str:
    """`inside` is HTML already."""
    classes = f' class="{kind}"' if kind else ""
    return f"<{name}{classes}>{inside if isinstance(inside, str) else ''.join(inside)}</{name}>"


def muted(words: object) -> str:
    return tag("span", text(words), "muted")


def pill(words: object, kind: str = "") -> str:
    return tag("span", text(words), f"pill {kind}")


def notice(words: object, kind: str = "warning") -> str:
    return tag("div", text(words), f"notice {kind}")


def button(words: object, act: str, arg: object = "", kind: str = "link") -> str:
    return f'<button class="{kind}" data-act="{act}" data-arg="{text(arg)}">{text(words)}</button>'


def fold(summary: str, inside: str) -> str:
    return f"<details><summary>{summary}</summary>{inside}</details>"


def card(title: str, body: str | list[str]) -> str:
    return tag("div", tag("div", title, "head") + "".join(body), "card")


def gist(fields: Mapping[str, Any]) -> str:
    """Enough of a payload to tell it from its siblings."""
    return short(", ".join(f"{name}: {item!s:.60}" for name, item in fields.items()), 90)


def number(count: Any) -> str:
    return "unknown" if pd.isna(count) else f"{count:,}"


def table(header: Iterable[object], rows: Iterable[Iterable[str]]) -> str:
    head = tag("tr", (tag("th", text(name)) for name in header))
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", [head, *body]), "scroll")


def frame(data: pd.DataFrame, index: bool = False) -> str:
    def cell(item: Any) -> str:
        if item is None or item is pd.NA or (isinstance(item, float) and pd.isna(item)):
            return muted("–")
        if isinstance(item, float):
            return f"{item:,.0f}" if abs(item) >= 100 else f"{item:.3g}"
        return value(item, depth=DEEPEST - 1)

    shown = data.iloc[: 4 * EDGE_ITEMS, :MOST_COLUMNS]
    rows = (map(cell, row) for row in shown.itertuples(index=index, name=None))
    size = muted(f"{len(data):,} rows × {data.shape[1]:,} columns") * (shown.shape != data.shape)
    return table([*[""] * index, *shown.columns], rows) + size


def prose(words: str, markdown: bool = True) -> str:
    shown, rest = words[:LONGEST_TEXT], len(words) - LONGEST_TEXT
    if markdown and _LOOKS_LIKE_MARKDOWN.search(shown):
        body = tag("div", _MARKDOWN.render(shown.encode(errors="replace").decode()), "markdown")
    else:
        body = tag("span", text(shown), "text") if words else muted("empty")
    body += muted(f" … and {rest:,} more characters") if rest > 0 else ""
    if len(words) <= FOLD:
        return body
    return fold(f"{text(words[:120])}… {muted(f'{len(words):,} characters')}", body)


def _fields(item: Any) -> Mapping[Any, Any] | None:
    if isinstance(item, BaseModel):
        return dict(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return {each.name: getattr(item, each.name, None) for each in dataclasses.fields(item)}
    return item if isinstance(item, Mapping) else None


def is_message(item: Any) -> bool:
    spelt = (
        isinstance(item, dict) and "role" in item and ("content" in item or "tool_calls" in item)
    )
    return spelt or isinstance(item, BaseMessage)


def message(item: Any, kind: str = "") -> str:
    if isinstance(item, BaseMessage):
        role, name, content = item.type, item.name, item.text or item.content
        calls = [(call["name"], call["args"]) for call in getattr(item, "tool_calls", ())]
    else:
        role, name, content = item["role"], item.get("name"), item.get("content") or ""
        asked = [_fields(call) or {} for call in item.get("tool_calls") or ()]
        asked = [call.get("function", call) for call in asked]
        calls = [(call.get("name"), call.get("arguments", call.get("args"))) for call in asked]
    said = prose(content, markdown=False) if isinstance(content, str) else value(content, depth=2)
    used = [tag("div", tag("code", text(f"{tool}({given!r:.500})"))) for tool, given in calls]
    who = tag("div", text(f"{role} · {name}" if name else role), "role")
    side = "reply" if role in ("ai", "assistant") else ""
    return tag("div", [who, said if content or not used else "", *used], f"message {side} {kind}")


def value(item: Any, *, added_from: int | None = None, depth: int = 0) -> str:
    """Items of a list from position `added_from` are marked as new."""
    if isinstance(item, str):
        return prose(item)
    if isinstance(item, pd.DataFrame | pd.Series):
        return frame(pd.DataFrame(item), index=True)
    if is_message(item):
        return message(item)
    if depth < DEEPEST and (fields := _fields(item)) is not None:
        pairs = list(fields.items())

        def pair(at: int) -> str:
            key, inner = pairs[at]
            return tag("tr", tag("th", text(key)) + tag("td", value(inner, depth=depth + 1)))

        rows = _some(len(pairs), pair, lambda gap: f'<tr><td colspan="2">{gap}</td></tr>', depth)
        return tag("table", rows, "pairs") if pairs else muted("empty")
    if depth < DEEPEST and isinstance(item, list | tuple):
        return _items(item, len(item) if added_from is None else added_from, depth)
    return tag("code", text(repr(item)[:FOLD]))


def _some(
    count: int, row: Callable[[int], str], gap: Callable[[str], str], depth: int
) -> list[str]:
    """The first and last rows of many. Deeper values get fewer, so that the total is bounded."""
    edge = max(2, EDGE_ITEMS // 3**depth)
    if count <= 2 * edge:
        return [row(at) for at in range(count)]
    hidden = gap(muted(f"… {count - 2 * edge:,} more …"))
    return [*map(row, range(edge)), hidden, *map(row, range(count - edge, count))]


def _items(items: Sequence[Any], added_from: int, depth: int) -> str:
    def kind(at: int) -> str:
        return "added" if at >= added_from else ""

    if not items:
        return muted("empty")
    if all(map(is_message, items)):
        return "".join(_some(len(items), lambda at: message(items[at], kind(at)), str, depth))
    if depth and len(items) < 9 and all(type(each) in (int, float) for each in items):
        return text(", ".join(map(str, items)))
    records = [fields for each in items if (fields := _fields(each))]
    if len(records) < len(items):
        rows = _some(
            len(items),
            lambda at: tag("li", value(items[at], depth=depth + 1), kind(at)),
            lambda gap: tag("li", gap),
            depth,
        )
        return tag("ul", rows)
    names = list({name: None for record in records for name in record})[:MOST_COLUMNS]
    # A column that only repeats another, as a quote may its claim, would crowd the rest out.
    names = [
        name
        for n, name in enumerate(names)
        if not any(all(_repeats(r.get(name), r.get(a)) for r in records) for a in names[:n])
    ]

    def row(at: int) -> str:
        cells = (value(records[at][n], depth=depth + 1) if n in records[at] else "" for n in names)
        return tag("tr", (tag("td", cell) for cell in cells), kind(at))

    rows = _some(len(items), row, lambda gap: f'<tr><td colspan="99">{gap}</td></tr>', depth)
    head = tag("tr", (tag("th", text(name)) for name in names))
    return _plan(records) + tag("div", tag("table", [head, *rows]), "scroll")


def _repeats(a: Any, b: Any) -> bool:
    return isinstance(a, str) and isinstance(b, str) and len(a) > 30 and a == b


def _plan(records: list[Mapping[Any, Any]]) -> str:
    """Records that depend on one another, as a DAG."""
    if len(records) > 40 or not all(
        "id" in r and type(r.get("depends_on")) is list for r in records
    ):
        return ""
    dot, ids = diagram.canvas(), {str(r["id"]): f"p{n}" for n, r in enumerate(records)}
    for record in records:
        id, done = ids[str(record["id"])], record.get("status") == "done"
        words = f"{'✓ ' * done}{record['id']}. {record.get('goal', '')}"
        dot.node(id, diagram.label(words, 30), **({"fillcolor": "#cdeed6"} if done else {}))
        dot.edges((ids[str(need)], id) for need in record["depends_on"] if str(need) in ids)
    return diagram.as_image(diagram.as_svg(dot.source), "The plan")
