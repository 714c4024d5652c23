"""The editor of a value: an input for each leaf, so that what is not typed in is never rebuilt."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.views.debugger.editing import parts
from workbench.views.markup import button, choice, is_message, join, muted, tag, text_box
from workbench.views.values import as_json, fields_of, gist, spelt

Place = tuple[int, ...]  # a part's position in its container, at each level from the top
Typed = Mapping[str, str]  # what the user has typed, by the name of the input
EDGE = 10  # parts shown at either end of a long container
MOST_ROWS = 200  # After these, a container is shown only once it has been opened.
MOST_COLUMNS = 6  # of a table of records
_BLANK = {"str": "", "int": 0, "float": 0.0, "bool": False}
_ids = count()


class Editor:
    """`kind` is the `declared` type as text.

    Its buttons send "editor", which `act` carries out.
    """

    def __init__(self, value: Any, label: str, kind: str = "", declared: Any = Any) -> None:
        self.value = _BLANK.get(kind) if value is None else value
        self.label, self.kind, self._declared = label, kind, declared
        self._as_json = False
        self._opened: dict[Place, int] = {}  # how many more parts of a container to show
        self._rows = 0
        self._rename()

    def _rename(self) -> None:
        """Once parts have moved, what was typed under the old names must not apply again."""
        self.id = f"editor{next(_ids)}"

    def _name(self, place: Place, purpose: str = "leaf") -> str:
        return " ".join([self.id, purpose, *map(str, place)])

    def read(self, typed: Typed) -> Any:
        """The value, with what was typed."""
        if (whole := typed.get(self._name((), "json"))) is not None:
            return parts.from_json(whole)
        return _edited(self.value, self._edits(typed), self.label, self._declared)

    def _edits(self, typed: Typed) -> dict[Place, str]:
        return {
            tuple(map(int, name.split()[2:])): words
            for name, words in typed.items()
            if name.split()[:2] == [self.id, "leaf"]
        }

    def act(self, name: str, typed: Typed) -> None:
        """Carry out the button called `name`, unless it is another editor's."""
        id, action, *positions = name.split()
        place = tuple(map(int, positions))
        if id != self.id:
            return
        if action == "open":
            self._opened[place] = 4 * self._opened.get(place, EDGE)
            return
        value = self.read(typed)
        if action == "switch":
            self._as_json = not self._as_json and parts.is_plain_json(value)
        elif action == "remove":
            # A set's members may have moved with what was typed, so find this one as it was shown.
            key, old = _part_at(self.value, place)
            if isinstance(_part_at(self.value, place[:-1])[1], parts.SETS):
                key = _edited(old, _below(self._edits(typed), place), self.label)
            value = _changed_at(value, place[:-1], lambda old: parts.without_part(old, key))
        else:
            key = typed.get(self._name(place, "key"), "")
            value = _changed_at(value, place, lambda old: self._grown(old, key))
        self.value = value
        self._rename()

    def _grown(self, container: Any, key: str) -> Any:
        if isinstance(container, dict):
            if not key or key in container:
                raise WorkbenchError("Type a key that is not in use, and then click Add.")
            return parts.with_parts(container, {key: None})
        last = next(reversed(list(container)), None)
        if isinstance(last, BaseMessage) or (last is None and "Message" in self.kind):
            return parts.with_item(container, HumanMessage(""))
        if parts.is_plain_text(last) or (last is None and self.kind == "list[str]"):
            return parts.with_item(container, "")
        # Another item like the last has its types. A set would not keep two that are equal.
        return parts.with_item(
            container, None if isinstance(container, parts.SETS) else parts.another(last)
        )

    def html(self) -> Markup:
        if self._as_json:
            box = text_box(self._name((), "json"), as_json(self.value, 2), self.label)
            return box + self._button("Edit item by item", "switch", ())
        self._rows = 0
        drawn = self._draw(self.value, (), self.label)
        if parts.can_resize(self.value) and parts.is_plain_json(self.value):
            fits = len(as_json(self.value, 2)) <= parts.LONGEST_LEAF
            drawn += self._button("Edit as JSON", "switch", ()) if fits else ""
        return tag("div", drawn, "editor")

    def _button(self, words: str, action: str, place: Place, label: str | None = None) -> Markup:
        return button(words, "editor", self._name(place, action), "link once", label)

    def _draw(self, value: Any, place: Place, label: str) -> Markup:
        inner = parts.parts_of(value)
        if inner is None:
            return self._leaf(value, place, label)
        if self._rows > MOST_ROWS and place not in self._opened:
            return self._button(gist(value, 60), "open", place)
        first = EDGE + self._opened.get(place, 0)
        hidden = range(first, len(inner) - EDGE)
        rows, columns = [], _columns(value)
        draw_row = self._record if columns else self._row
        for at, (key, part) in enumerate(inner):
            if at not in hidden:
                rows.append(draw_row(value, key, part, (*place, at), label))
            elif at == hidden.start:
                more = self._button(f"… {len(hidden):,} more …", "open", place)
                rows.append(tag("tr", tag("td", more, colspan=99)) if columns else tag("div", more))
        if columns:
            head = tag("tr", (tag("th", name) for name in columns))
            rows = [tag("div", tag("table", [head, *rows], "records"), "scroll")]
        if parts.can_resize(value):
            key_box = text_box(self._name(place, "key"), "", f"New key of {label}", "new key")
            add = self._button("Add", "add", place, f"Add to {label}")
            rows.append(tag("div", [key_box if isinstance(value, dict) else "", add], "adder"))
        return join(rows)

    def _record(self, container: Any, key: Any, record: Any, place: Place, around: str) -> Markup:
        label = _label(around, container, key)
        cells = [
            self._leaf(leaf, (*place, at), _label(label, record, name))
            for at, (name, leaf) in enumerate(parts.parts_of(record) or [])
        ]
        self._rows += len(cells)
        remove = self._button("Remove row", "remove", place, f"Remove {label}")
        return tag("tr", (tag("td", tag("div", cell, "leaf")) for cell in [*cells, remove]))

    def _row(self, container: Any, key: Any, part: Any, place: Place, around: str) -> Markup:
        self._rows += 1
        label = _label(around, container, key)
        name = muted("•" if isinstance(container, parts.SETS) else spelt(key, str))
        words = "✕" if isinstance(container, dict) else "Remove"
        remove = self._button(words, "remove", place, f"Remove {label}")
        remove = remove if parts.can_resize(container) else Markup()
        drawn = self._draw(part, place, label)
        if parts.parts_of(part) is None:
            return tag("div", [name, drawn, remove], "leaf")
        kind = "" if type(part) in (list, dict) else muted(type(part).__name__)
        return tag("div", [name, kind, remove], "leaf") + tag("div", drawn, "branch")

    def _leaf(self, leaf: Any, place: Place, label: str) -> Markup:
        spelling = parts.spelling_of(leaf)
        if spelling is None:
            shown = tag("code", gist(leaf, 60))
            return shown + muted(" is kept as it is. To change it, use run.edit() in a cell.")
        if choices := parts.choices_of(leaf):
            return choice(
                self._name(place), dict(zip(choices, choices, strict=True)), spelling, label
            )
        box = text_box(self._name(place), spelling, label)
        if parts.is_plain_text(leaf):
            return box
        return box + muted("JSON" if leaf is None or isinstance(leaf, str) else type(leaf).__name__)


def _columns(value: Any) -> list[Any]:
    """Of a list of flat records that all have the same fields. Any other value has none."""
    if not isinstance(value, list) or not value:
        return []
    if any(is_message(record) or fields_of(record) is None for record in value):
        return []
    records = [dict(parts.parts_of(record) or []) for record in value]
    names = list(records[0])
    is_flat = all(parts.parts_of(leaf) is None for record in records for leaf in record.values())
    are_alike = all(list(record) == names for record in records)
    return names if is_flat and are_alike and len(names) <= MOST_COLUMNS else []


def _label(around: str, container: Any, key: Any) -> str:
    """As Python would reach the part."""
    return f"{around}[{spelt(key)}]" if parts.can_resize(container) else f"{around}.{key}"


def _edited(value: Any, edits: Mapping[Place, str], label: str, kind: Any = Any) -> Any:
    if () in edits:
        try:
            return parts.parsed(edits[()], value, kind)
        except WorkbenchError as error:
            raise WorkbenchError(f"{label}: {error}") from None
    inner, changed = parts.parts_of(value) or [], {}
    for at in {place[0] for place in edits}:
        key, old = inner[at]
        declared = parts.kind_of_part(value, kind, key)
        new = _edited(old, _below(edits, (at,)), _label(label, value, key), declared)
        if new is not old:
            changed[key] = new
    return parts.with_parts(value, changed) if changed else value


def _below(edits: Mapping[Place, str], top: Place) -> dict[Place, str]:
    return {place[len(top) :]: words for place, words in edits.items() if place[: len(top)] == top}


def _part_at(value: Any, place: Place) -> tuple[Any, Any]:
    key = None
    for at in place:
        key, value = (parts.parts_of(value) or [])[at]
    return key, value


def _changed_at(value: Any, place: Place, change: Callable[[Any], Any]) -> Any:
    if not place:
        return change(value)
    key, part = _part_at(value, place[:1])
    return parts.with_parts(value, {key: _changed_at(part, place[1:], change)})


def has_orphans(value: Any) -> bool:
    """Whether this is a chat in which a tool's result has no call."""
    messages = value if isinstance(value, list) else []
    calls = {call["id"] for each in messages for call in getattr(each, "tool_calls", ())}
    return any(
        isinstance(each, ToolMessage) and each.tool_call_id not in calls for each in messages
    )
