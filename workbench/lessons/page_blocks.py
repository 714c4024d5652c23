"""A walk's blocks as HTML. What recurs from step to step is in the page once, for its script."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from workbench.lessons.markdown import Blocks
from workbench.models.request import messages_of
from workbench.store.records import CallRecord, StepRecord
from workbench.views.debugger import activity
from workbench.views.debugger.panels import Panels, transitions
from workbench.views.markup import Renderer, fold, muted, tag

ROOM = 4_000  # characters behind the folds of what a step read or wrote
MOST_COLUMNS = 4
_MARKDOWN = MarkdownIt("commonmark").disable(["image", "link", "autolink", "html_inline"])
_PLACE = re.compile(r"<!--(\d+)-->")
_LONG_TEXT = re.compile(r'<span class="text">([^<]{100,})')


class _Narrow(Renderer):
    """Records with many keys go one below another, where a table would run out of sight."""

    def _records(self, records: list[Mapping[Any, Any]], depth: int, added_from: int) -> Markup:
        def row(at: int, kind: str) -> Markup:
            return tag("li", self.pairs(list(records[at].items()), depth), kind)

        if max(map(len, records)) <= MOST_COLUMNS:
            return super()._records(records, depth, added_from)
        return tag("ul", self._rows(len(records), row, "li", depth, added_from))


class PageBlocks(Blocks):
    def __init__(self, panels: Panels) -> None:
        super().__init__()
        self._panels = panels
        self._placed: list[str] = []  # HTML, whose places a cell's Markdown keeps
        self._pieces: dict[str, int] = {}
        # Each is an earlier list, how many of its pieces are kept, and the pieces that follow.
        self._lists: list[tuple[int | None, int, list[int]]] = []
        self._latest: dict[object, tuple[int, list[Any]]] = {}  # a list and its items, by series
        self._boards: dict[int, dict[str, int | None]] = {}  # by step, the fields that changed
        self._refs: dict[str, str] = {}

    def rendered(self, cell: str) -> Markup:
        return Markup(_PLACE.sub(lambda at: self._placed[int(at[1])], _MARKDOWN.render(cell)))

    def shared(self, html: Markup) -> Markup:
        def empty(text: re.Match[str]) -> str:
            return f'<span class="text" data-piece="{self._piece(text[1])}">'

        return Markup(_LONG_TEXT.sub(empty, str(html)))

    def data(self) -> dict[str, Any]:
        return {"pieces": list(self._pieces), "lists": self._lists, "boards": self._boards}

    def source(self, functions: list[str]) -> str:
        drawn = self._list(tuple(functions), functions, lambda text: tag("pre", text))
        return self._place(tag("div", data_list=drawn)) if functions else ""

    def fields(self, values: Mapping[str, Any]) -> str:
        return self._place(tag("div", _Narrow(ROOM).pairs(list(values.items())), "values"))

    def text(self, text: str) -> str:
        return self._place(tag("div", Renderer().prose(text, markdown=False), "values"))

    def prompt(self, call: CallRecord) -> str:
        messages = messages_of(self._panels.history.request(call))
        drawn = self._list(("prompt", call.node), messages, Renderer().message)
        return self._place(tag("div", data_list=drawn))

    def reply(self, call: CallRecord) -> str:
        request = self._panels.history.request(call)
        return self._place(activity.reply(call, request) + activity.facts(call))

    def execution(self, execution: StepRecord, told: str) -> str:
        goals = json.dumps([goal for _, goal in transitions(execution)])
        about = {"data_node": execution.node, "data_goals": goals}
        return self._place(tag("div", self.rendered(told), **about))

    def step(self, step: int, told: str) -> str:
        if step <= self._panels.last:
            self._note_board(step)
            title = f"The whole state after step {step}" if step else "The whole state at the start"
            told += f"\n\n{self._place(fold(muted(title), tag('div', data_board=step)))}"
        return self._place(tag("section", self.rendered(told), data_step=step))

    def _note_board(self, step: int) -> None:
        before, self._refs = self._refs, self._panels.history.refs(step)
        self._boards[step] = {
            name: self._field(name, self._refs[name]) if name in self._refs else None
            for name in {**before, **self._refs}
            if before.get(name) != self._refs.get(name)
        }

    def _field(self, name: str, ref: str) -> int:
        history = self._panels.history
        items = history.items(ref)
        if items and not isinstance(history.item(items[0]), int | float):
            return self._list(name, items, lambda it: tag("div", _Narrow().value(history.item(it))))
        return self._list(None, [ref], lambda it: _Narrow().value(self._panels.read(it).value))

    def _list(self, series: object, items: list[Any], draw: Callable[[Any], Markup]) -> int:
        """A chat grows at its end, so only the items after those of its last version are drawn."""
        base, earlier = self._latest.get(series, (None, []))
        kept = len(earlier)
        if items[:kept] != earlier:
            pairs = enumerate(zip(items, earlier, strict=False))
            kept = next((at for at, (new, old) in pairs if new != old), len(items))
        added = [self._piece(self.shared(draw(each))) for each in items[kept:]]
        self._latest[series] = len(self._lists), items
        self._lists.append((base if kept else None, kept, added))
        return len(self._lists) - 1

    def _piece(self, html: str) -> int:
        return self._pieces.setdefault(html, len(self._pieces))

    def _place(self, html: Markup) -> str:
        self._placed.append(self.shared(html))
        return f"<!--{len(self._placed) - 1}-->"
