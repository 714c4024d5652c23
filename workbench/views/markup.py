"""Values as HTML. Whatever a user or a model wrote stays text."""

import dataclasses
import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import pandas as pd
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from markdown_it import MarkdownIt
from pydantic import BaseModel

from workbench.history.plain import short
from workbench.views import diagram
from workbench.views.messages import Said

FOLD = 1_500  # A text of more characters starts folded.
ROOM = 20_000  # the characters that one value may keep behind its folds
EDGE_ITEMS = 15  # shown at either end of a long list
MOST_ROWS, MOST_COLUMNS = 60, 100  # of a DataFrame
DEEPEST = 4
_TABLE_GAP = '<tr{}><td colspan="99">{}</td></tr>'
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_LOOKS_LIKE_MARKDOWN = re.compile(r"^(?:#{1,6} |[-*] |\d+\. |```|\|)|\*\*\w", re.MULTILINE)


def text(value: object) -> str:
    return html.escape(_encodable(spelt(value, str)))


def _encodable(words: str) -> str:
    return words.encode(errors="backslashreplace").decode()


def spelt(item: object, spell: Callable[[object], str] = repr) -> str:
    """`repr` or `str`, for any value at all."""
    if type(item) is int:
        return str(Decimal(item))  # Python refuses to print an int of thousands of digits.
    try:
        return spell(item)
    except Exception as error:
        return f"<{type(item).__name__}, which raises {type(error).__name__} when it is printed>"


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


def button(words: object, act: str, arg: object = "", kind: str = "link", label: str = "") -> str:
    """`label` names it, for a tooltip and a screen reader, where its words alone would not."""
    named = f' title="{text(label)}" aria-label="{text(label)}"' if label else ""
    action = f'data-act="{act}" data-arg="{text(arg)}"'
    return f'<button class="{kind}"{named} {action}>{text(words)}</button>'


def text_box(name: str, words: str, label: str, hint: str = "") -> str:
    """What is typed in it stays with its `name`, however often it is drawn again."""
    rows = min(14, 1 + words.count("\n") + len(words) // 70)
    about = f'name="{text(name)}" aria-label="{text(label)}" placeholder="{text(hint)}"'
    # HTML drops one line break at the start of a text area, which must not be the value's own.
    return f'<textarea {about} rows="{rows}" spellcheck="false">\n{text(words)}</textarea>'


def choice(name: str, options: Mapping[str, str], chosen: str, label: str, act: str = "") -> str:
    """A list of `{value: words}`. With `act` it is an action, and otherwise an input of a form."""
    rows = (
        f'<option value="{text(value)}"{" selected" if value == chosen else ""}>'
        f"{text(words)}</option>"
        for value, words in options.items()
    )
    purpose = f'data-choose="{act}"' if act else f'name="{text(name)}"'
    return f'<select {purpose} aria-label="{text(label)}">{"".join(rows)}</select>'


def slot(name: str, kind: str = "") -> str:
    """A part of a Panel that is drawn by itself."""
    return f'<div class="{kind}" data-slot="{name}"></div>'


def fold(summary: str, inside: str) -> str:
    return f"<details><summary>{summary}</summary>{inside}</details>"


def card(title: str, body: str | list[str]) -> str:
    return tag("div", tag("div", title, "head") + "".join(body), "card")


def gist(fields: Mapping[str, Any]) -> str:
    """Enough of a payload to tell it from its siblings."""
    return short(", ".join(f"{name}: {spelt(item, str):.60}" for name, item in fields.items()), 90)


def number(count: Any) -> str:
    return "unknown" if pd.isna(count) else f"{count:,}"


def table(header: Iterable[object], rows: Iterable[Iterable[str]]) -> str:
    head = tag("tr", (tag("th", text(name)) for name in header))
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", [head, *body]), "scroll")


def fields_of(item: Any) -> Mapping[Any, Any] | None:
    """The named parts of a dict, a pydantic model or a dataclass."""
    if type(item) is Document:  # Its text matters most, and its `type` never changes.
        identity = {} if item.id is None else {"id": item.id}
        return {"page_content": item.page_content, "metadata": item.metadata, **identity}
    if isinstance(item, BaseModel):
        return dict(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return {each.name: getattr(item, each.name, None) for each in dataclasses.fields(item)}
    return item if isinstance(item, Mapping) else None


def is_message(item: Any) -> bool:
    if isinstance(item, dict):
        return "role" in item and ("content" in item or "tool_calls" in item)
    return isinstance(item, BaseMessage)


def value(
    item: Any, *, added_from: int | None = None, depth: int = 0, markdown: bool = True
) -> str:
    """Items of a list from position `added_from` are marked as new."""
    return Renderer(markdown=markdown).value(item, depth, added_from)


def prose(words: str, markdown: bool = True) -> str:
    return Renderer().prose(words, markdown)


def message(item: Any) -> str:
    return Renderer().message(item)


def frame(data: pd.DataFrame, index: bool = False) -> str:
    return Renderer().frame(data, index)


@dataclasses.dataclass
class Renderer:
    """Renders one value. What is behind its folds uses up `room`, so that the result is bounded."""

    room: int = ROOM
    markdown: bool = True
    more: str = ""  # a button that asks for more room, put wherever something is left out

    def value(self, item: Any, depth: int = 0, added_from: int | None = None) -> str:
        if isinstance(item, str):
            return self.prose(item, self.markdown)
        if isinstance(item, pd.DataFrame | pd.Series):
            return self.frame(pd.DataFrame(item), index=True)
        if is_message(item):
            return self.message(item)
        if depth < DEEPEST and (fields := fields_of(item)) is not None:
            return self._pairs(list(fields.items()), depth)
        if depth < DEEPEST and isinstance(item, list | tuple):
            return self._items(item, depth, len(item) if added_from is None else added_from)
        return tag("code", self.prose(spelt(item), markdown=False))

    def prose(self, words: str, markdown: bool) -> str:
        shown = words[: max(self.room, ROOM)]
        if markdown and _LOOKS_LIKE_MARKDOWN.search(shown):
            body = tag("div", _MARKDOWN.render(_encodable(shown)), "markdown")
        else:
            body = tag("span", text(shown), "text") if words else muted("empty")
        if rest := len(words) - len(shown):
            body += muted(f" … and {rest:,} more characters") + self.more
        if len(words) <= FOLD:
            return body
        return fold(f"{text(words[:120])}… {muted(f'{len(words):,} characters')}", body)

    def frame(self, data: pd.DataFrame, index: bool) -> str:
        def cell(item: Any) -> str:
            if item is None or item is pd.NA or (isinstance(item, float) and pd.isna(item)):
                return muted("–")
            if isinstance(item, float):
                return f"{item:,.0f}" if abs(item) >= 100 else f"{item:.3g}"
            return self.value(item, DEEPEST - 1)

        shown = data.iloc[: MOST_ROWS * max(1, self.room // ROOM), :MOST_COLUMNS]
        rows = (map(cell, row) for row in shown.itertuples(index=index, name=None))
        drawn = table(["", *shown.columns] if index else shown.columns, rows)
        if shown.shape == data.shape:
            return drawn
        return drawn + muted(f"{len(data):,} rows × {data.shape[1]:,} columns") + self.more

    def message(self, item: Any, kind: str = "") -> str:
        said = Said.of(item)
        who = f"{said.role} · {said.name}" if said.name else said.role
        parts = [tag("div", text(who), "role")]
        if said.thinking:
            thoughts = tag("div", self.prose(said.thinking, markdown=False), "thinking")
            parts.append(fold(muted(f"thinking · {len(said.thinking):,} characters"), thoughts))
        if said.text or not (said.calls or said.attachments):
            parts.append(self.prose(said.text, markdown=False))
        parts += [f" {pill(attachment)}" for attachment in said.attachments]
        for tool, given in said.calls:
            arguments = given if isinstance(given, str) else spelt(given)
            parts.append(tag("div", tag("code", self.prose(f"{tool}({arguments})", False))))
        side = "reply" if said.role in ("ai", "assistant") else ""
        return tag("div", parts, f"message {side} {kind}")

    def messages(self, items: Sequence[Any], depth: int = 0, added_from: int | None = None) -> str:
        def row(at: int, kind: str) -> str:
            return self.message(items[at], kind)

        return tag("div", self._rows(len(items), row, "<div{}>{}</div>", depth, added_from))

    def _pairs(self, pairs: list[tuple[Any, Any]], depth: int) -> str:
        def row(at: int, kind: str) -> str:
            key, inner = pairs[at]
            return tag("tr", [tag("th", text(key)), tag("td", self.value(inner, depth + 1))], kind)

        if not pairs:
            return muted("empty")
        return tag("table", self._rows(len(pairs), row, _TABLE_GAP, depth), "pairs")

    def _items(self, items: Sequence[Any], depth: int, added_from: int) -> str:
        def row(at: int, kind: str) -> str:
            return tag("li", self.value(items[at], depth + 1), kind)

        if not items:
            return muted("empty")
        if all(map(is_message, items)):
            return self.messages(items, depth, added_from)
        if depth and len(items) < 9 and all(type(each) in (int, float) for each in items):
            return text(", ".join(map(spelt, items)))
        records = [fields for each in items if (fields := fields_of(each))]
        if len(records) == len(items):
            return self._records(records, depth, added_from)
        return tag("ul", self._rows(len(items), row, "<li{}>{}</li>", depth, added_from))

    def _records(self, records: list[Mapping[Any, Any]], depth: int, added_from: int) -> str:
        names: list[Any] = []
        for name in list({name: None for record in records for name in record})[:MOST_COLUMNS]:
            # A column that only repeats another, as a quote may its claim, would crowd the rest.
            if not any(all(_repeats(r.get(name), r.get(n)) for r in records) for n in names):
                names.append(name)

        def row(at: int, kind: str) -> str:
            record = records[at]
            cells = (self.value(record[n], depth + 1) if n in record else "" for n in names)
            return tag("tr", (tag("td", cell) for cell in cells), kind)

        head = tag("tr", (tag("th", text(name)) for name in names))
        rows = self._rows(len(records), row, _TABLE_GAP, depth, added_from)
        return _plan(records) + tag("div", tag("table", [head, *rows]), "scroll")

    def _rows(
        self,
        count: int,
        row: Callable[[int, str], str],
        gap: str,
        depth: int,
        added_from: int | None = None,
    ) -> list[str]:
        """The first and last rows of many, with a fold between them that shows the others."""

        def drawn(at: int, kind: str = "") -> str:
            is_new = added_from is not None and at >= added_from
            return row(at, f"{kind} added" if is_new else kind)

        edge = max(2, EDGE_ITEMS // 3**depth)
        if count <= 2 * edge + 1:
            return [drawn(at) for at in range(count)]
        first = [drawn(at) for at in range(edge)]
        last = [drawn(at) for at in range(count - edge, count)]
        between, folded = range(edge, count - edge), list[str]()
        for at in between:
            if self.room <= 0:
                rest = muted(f"… and {between.stop - at:,} more …") + self.more
                folded.append(gap.format(' class="folded"', rest))
                break
            folded.append(drawn(at, "folded"))
            self.room -= len(folded[-1])
        switch = gap.format(' class="gap"', fold(muted(f"… {len(between):,} more …"), ""))
        return [*first, switch, *folded, *last]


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
        words = f"{'✓ ' if done else ''}{record['id']}. {record.get('goal', '')}"
        dot.node(id, diagram.label(words, 30), **({"fillcolor": "#cdeed6"} if done else {}))
        dot.edges((ids[str(need)], id) for need in record["depends_on"] if str(need) in ids)
    return diagram.as_image(diagram.as_svg(dot.source), "The plan")
