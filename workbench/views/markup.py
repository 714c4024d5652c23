"""HTML. Only `Markup` passes as it is, so whatever a user or a model wrote stays text."""

import dataclasses
import html
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from langchain_core.messages import BaseMessage
from markdown_it import MarkdownIt
from markupsafe import Markup

from workbench.views.messages import Message
from workbench.views.values import as_json, fields_of, spelt

FOLD = 1_500  # A text of more characters starts folded.
ROOM = 20_000  # the characters that one value may keep behind its folds
EDGE_ITEMS = 15  # shown at either end of a long list
MOST_ROWS, MOST_COLUMNS = 60, 100  # of a DataFrame
DEEPEST = 4
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_LOOKS_LIKE_MARKDOWN = re.compile(r"^(?:#{1,6} |[-*] |\d+\. |```|\|)|\*\*\w", re.MULTILINE)


def join(parts: Iterable[object], between: str = "") -> Markup:
    """Whatever is not `Markup` is escaped."""
    pieces = (part if isinstance(part, Markup) else _escaped(part) for part in parts)
    return Markup(between.join(pieces))


def spaced(*parts: object) -> Markup:
    return join(parts, " ")


def _escaped(value: object) -> str:
    return html.escape(_encodable(spelt(value, str)))


def _encodable(words: str) -> str:
    return words.encode(errors="backslashreplace").decode()


def tag(name: str, inside: object = "", kind: str = "", /, **attributes: object) -> Markup:
    """`inside` is one part, or a list or an iterator of them. `data_act` gives `data-act`."""
    given = {"class": kind or None, **attributes}.items()
    pairs = (f' {key.replace("_", "-")}="{_escaped(it)}"' for key, it in given if it is not None)
    start = Markup(f"<{name}{''.join(pairs)}>")
    if name in ("img", "input", "meta"):
        return start
    parts = inside if isinstance(inside, list | Iterator) else [inside]
    return start + join(parts) + Markup(f"</{name}>")


def image(data: bytes, media_type: str, alt: str, kind: str = "") -> Markup:
    """An untrusted notebook strips inline SVG, and keeps this."""
    source = f"data:{media_type};base64,{b64encode(data).decode()}"
    return tag("img", "", kind, src=source, alt=alt, style="max-width:100%")


def json_script(id: str, data: object) -> Markup:
    spelling = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    spelling = spelling.replace("</", "<\\/").replace("<!", "<\\u0021")  # Either could end it.
    return tag("script", Markup(_encodable(spelling)), type="application/json", id=id)


def muted(words: object) -> Markup:
    return tag("span", words, "muted")


def pill(words: object, kind: str = "") -> Markup:
    return tag("span", words, f"pill {kind}")


def notice(words: object, kind: str = "warning") -> Markup:
    return tag("div", words, f"notice {kind}")


def button(
    words: object, act: str, arg: object = "", kind: str = "link", label: str | None = None
) -> Markup:
    """`label` names it, for a tooltip and a screen reader, where its words alone would not."""
    return tag("button", words, kind, title=label, aria_label=label, data_act=act, data_arg=arg)


def markdown_switch(is_on: bool) -> Markup:
    """While it is on, the style sheet shows the rendered form of each text in its view."""
    return button("Render Markdown", "markdown", kind=f"chip switch {'current' if is_on else ''}")


def text_box(name: str, words: str, label: str, hint: str = "") -> Markup:
    """What is typed in it stays with its `name`, however often it is drawn again."""
    rows = min(14, 1 + words.count("\n") + len(words) // 70)
    about = {"name": name, "aria_label": label, "placeholder": hint}
    # HTML drops one line break at the start of a text area, which must not be the value's own.
    return tag("textarea", f"\n{words}", **about, rows=rows, spellcheck="false")


def choice(name: str, options: Mapping[str, str], chosen: str, label: str, act: str = "") -> Markup:
    """A list of `{value: words}`. With `act` it is an action, and otherwise an input of a form."""
    rows = (
        tag("option", words, value=value, selected="" if value == chosen else None)
        for value, words in options.items()
    )
    return tag("select", rows, name=name or None, data_choose=act or None, aria_label=label)


def slot(name: str, kind: str = "") -> Markup:
    """A part of a Panel that is drawn by itself."""
    return tag("div", "", kind, data_slot=name)


def fold(summary: object, inside: object) -> Markup:
    """Either is one part, or a list of them."""
    parts = inside if isinstance(inside, list) else [inside]
    return tag("details", [tag("summary", summary), *parts])


def card(title: object, body: Markup | Sequence[object]) -> Markup:
    parts = [body] if isinstance(body, Markup) else body
    return tag("div", [tag("div", title, "head"), *parts], "card")


def banner(title: str, words: object, tiles: Sequence[Markup] = (), tone: str = "") -> Markup:
    """The answer with which a view opens."""
    parts = [tag("div", tag("b", title), "title"), tag("div", words)]
    return tag("div", [*parts, tag("div", list(tiles), "tiles")], f"answer {tone}")


def tile(label: str, figure: object, note: str = "") -> Markup:
    return tag("div", [muted(label), tag("div", figure, "figure"), muted(note)])


def number(count: Any) -> str:
    return "unknown" if pd.isna(count) else f"{count:,}"


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    head = tag("tr", (tag("th", name) for name in header))
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", [head, *body]), "scroll")


def is_message(item: Any) -> bool:
    if isinstance(item, dict):
        return "role" in item and ("content" in item or "tool_calls" in item)
    return isinstance(item, BaseMessage)


def value(item: Any, *, markdown: bool = True) -> Markup:
    return Renderer(markdown=markdown).value(item)


def frame(data: pd.DataFrame, index: bool = False) -> Markup:
    return Renderer().frame(data, index)


@dataclasses.dataclass
class Renderer:
    """Renders one value. What is behind its folds uses up `room`, so that the result is bounded."""

    room: int = ROOM
    markdown: bool = True  # Text is as typed, with its rendering behind the `markdown_switch`.
    more: str = ""  # a button for more room, put wherever something is left out
    # Short messages, which a long chat shows again in every step and call
    drawn: dict[object, Markup] = dataclasses.field(default_factory=dict)

    def value(self, item: Any, depth: int = 0, added_from: int | None = None) -> Markup:
        """Items of a list from position `added_from` are marked as new."""
        if isinstance(item, str):
            return self.prose(str.__str__(item), self.markdown)
        if isinstance(item, pd.DataFrame | pd.Series):
            return self.frame(pd.DataFrame(item), index=True)
        if is_message(item):
            return self.message(item)
        if depth < DEEPEST and (fields := fields_of(item)) is not None:
            return self.pairs(list(fields.items()), depth)
        if depth < DEEPEST and isinstance(item, list | tuple):
            return self._items(item, depth, len(item) if added_from is None else added_from)
        return tag("code", self.prose(spelt(item), markdown=False))

    def prose(self, words: str, markdown: bool) -> Markup:
        shown = words[: max(self.room, ROOM)]
        body = tag("span", shown, "text") if words else muted("empty")
        if markdown and _LOOKS_LIKE_MARKDOWN.search(shown):
            rendered = Markup(_MARKDOWN.render(_encodable(shown)))
            body = tag("div", body, "as-typed") + tag("div", rendered, "markdown as-markdown")
        if rest := len(words) - len(shown):
            body += muted(f" … and {rest:,} more characters") + self.more
        if len(words) <= FOLD:
            return body
        return fold([f"{words[:120]}… ", muted(f"{len(words):,} characters")], body)

    def frame(self, data: pd.DataFrame, index: bool) -> Markup:
        def cell(item: Any) -> Markup:
            if item is None or item is pd.NA or (isinstance(item, float) and pd.isna(item)):
                return muted("–")
            if isinstance(item, float):
                return join([f"{item:,.0f}" if abs(item) >= 100 else f"{item:.3g}"])
            return self.value(item, DEEPEST - 1)

        shown = data.iloc[: MOST_ROWS * max(1, self.room // ROOM), :MOST_COLUMNS]
        rows = (map(cell, row) for row in shown.itertuples(index=index, name=None))
        drawn = table(["", *shown.columns] if index else shown.columns, rows)
        if shown.shape == data.shape:
            return drawn
        return drawn + muted(f"{len(data):,} rows × {data.shape[1]:,} columns") + self.more

    def message(self, item: Any, kind: str = "") -> Markup:
        said = Message.of(item)
        if said.calls or said.images or said.attachments or said.thinking or len(said.text) > ROOM:
            return self._message(said, kind)
        key = str(said.role), str(said.name), said.failed, said.text, kind
        if key not in self.drawn:
            self.drawn[key] = self._message(said, kind)
        return self.drawn[key]

    def _message(self, said: Message, kind: str) -> Markup:
        who = f"{said.role} · {said.name}" if said.name else said.role
        parts = [tag("div", who, "role")]
        if said.thinking:
            thoughts = tag("div", self.prose(said.thinking, markdown=False), "thinking")
            parts.append(fold(muted(f"thinking · {len(said.thinking):,} characters"), thoughts))
        if said.text or not (said.calls or said.attachments or said.images):
            parts.append(self.prose(said.text, self.markdown))
        parts += (tag("img", "", "sent", src=url, alt="An image") for url in said.images)
        parts += map(pill, said.attachments)
        for tool, given in said.calls:
            arguments = given if isinstance(given, str) else as_json(given)
            parts.append(tag("div", tag("code", self.prose(f"{tool}({arguments})", False))))
        side = "failed" if said.failed else "asked" if said.is_the_users else ""
        return tag("div", parts, f"message {side} {kind}")

    def messages(
        self, items: Sequence[Any], depth: int = 0, added_from: int | None = None
    ) -> Markup:
        def row(at: int, kind: str) -> Markup:
            return self.message(items[at], kind)

        return tag("div", self._rows(len(items), row, "div", depth, added_from))

    def pairs(self, pairs: list[tuple[Any, Any]], depth: int = 0) -> Markup:
        def row(at: int, kind: str) -> Markup:
            key, inner = pairs[at]
            return tag("tr", [tag("th", key), tag("td", self.value(inner, depth + 1))], kind)

        if not pairs:
            return muted("empty")
        return tag("table", self._rows(len(pairs), row, "tr", depth), "pairs")

    def _items(self, items: Sequence[Any], depth: int, added_from: int) -> Markup:
        def row(at: int, kind: str) -> Markup:
            return tag("li", self.value(items[at], depth + 1), kind)

        if not items:
            return muted("empty")
        if all(map(is_message, items)):
            return self.messages(items, depth, added_from)
        if depth and len(items) < 9 and all(type(each) in (int, float) for each in items):
            return join(items, ", ")
        records = [fields for each in items if (fields := fields_of(each))]
        if len(records) == len(items):
            return self._records(records, depth, added_from)
        return tag("ul", self._rows(len(items), row, "li", depth, added_from))

    def _records(self, records: list[Mapping[Any, Any]], depth: int, added_from: int) -> Markup:
        names = list({name: None for record in records for name in record})[:MOST_COLUMNS]

        def row(at: int, kind: str) -> Markup:
            record = records[at]
            cells = (self.value(record[n], depth + 1) if n in record else "" for n in names)
            return tag("tr", (tag("td", cell) for cell in cells), kind)

        head = tag("tr", (tag("th", name) for name in names))
        rows = self._rows(len(records), row, "tr", depth, added_from)
        return tag("div", tag("table", [head, *rows]), "scroll")

    def _rows(
        self,
        count: int,
        row: Callable[[int, str], Markup],
        element: str,
        depth: int,
        added_from: int | None = None,
    ) -> list[Markup]:
        """The first and last rows of many, with a fold between them that shows the others."""

        def drawn(at: int, kind: str = "") -> Markup:
            is_new = added_from is not None and at >= added_from
            return row(at, f"{kind} added" if is_new else kind)

        def gap(inside: Markup, kind: str) -> Markup:
            return tag(element, tag("td", inside, colspan=99) if element == "tr" else inside, kind)

        edge = max(2, EDGE_ITEMS // 3**depth)
        if count <= 2 * edge + 1:
            return [drawn(at) for at in range(count)]
        first = [drawn(at) for at in range(edge)]
        last = [drawn(at) for at in range(count - edge, count)]
        between, folded = range(edge, count - edge), list[Markup]()
        for at in between:
            if self.room <= 0:
                rest = muted(f"… and {between.stop - at:,} more …") + self.more
                folded.append(gap(rest, "folded"))
                break
            folded.append(drawn(at, "folded"))
            self.room -= len(folded[-1])
        switch = gap(fold(muted(f"… {len(between):,} more …"), ""), "gap")
        return [*first, switch, *folded, *last]
