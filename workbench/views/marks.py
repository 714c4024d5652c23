"""A value of a case, with the words marked in which it differs from another."""

from itertools import takewhile
from typing import Any

from markupsafe import Markup

from workbench.views import markup, word_diff
from workbench.views.markup import tag
from workbench.views.messages import Message
from workbench.views.values import as_json

Marks = dict[str, Markup | None]  # by field


def marked_value(item: Any, other: Any, is_red: bool, room: int) -> Markup | None:
    """Of two chats, the last messages are compared. None if there is nothing to mark."""
    if _ends_in_words(item) and _ends_in_words(other):
        last, others_last = Message.of(item[-1]), Message.of(other[-1])
        if (words := marked_value(last.text, others_last.text, is_red, room)) is None:
            return None
        earlier = markup.Renderer(room, markdown=False).messages(item[:-1])
        return earlier + tag("div", [tag("div", last.role, "role"), words], "message")
    ours, theirs = as_words(item), as_words(other)
    if ours == theirs or not ours or max(len(ours), len(theirs)) > markup.ROOM:
        return None
    return tag("div", sides(ours, theirs, is_red)[0], "marked-words")


def sides(ours: str, theirs: str, is_red: bool) -> tuple[Markup, Markup]:
    """Both, in that order. The words that differ are red in one and green in the other."""
    return word_diff.marked(ours, theirs) if is_red else word_diff.marked(theirs, ours)[::-1]


def _ends_in_words(item: Any) -> bool:
    if not (isinstance(item, list) and item and all(map(markup.is_message, item))):
        return False
    last = Message.of(item[-1])
    return last == Message(last.role, last.name, text=last.text)


def as_words(item: Any) -> str:
    """A value as text to compare, with a line for each item of a list."""
    if isinstance(item, str):
        return str.__str__(item)
    if markup.is_message(item):
        said = Message.of(item)
        calls = (f"{tool}({as_json(given)})" for tool, given in said.calls)
        return f"{said.role}: {' '.join(filter(None, [said.text, *calls]))}"
    return "\n".join(map(as_words, item)) if isinstance(item, list) else as_json(item)


def unshared(ours: Any, theirs: Any, last: bool = False) -> tuple[str, str]:
    """Both as text. Two chats lose the messages that they begin with, or all but the `last`."""
    both = ours, theirs
    if not all(isinstance(each, list) and all(map(markup.is_message, each)) for each in both):
        return as_words(ours), as_words(theirs)
    own, other = ([*map(as_words, each)] for each in both)
    if last and own[-1:] != other[-1:]:
        return "".join(own[-1:]), "".join(other[-1:])
    shared = sum(takewhile(bool, map(str.__eq__, own, other)))
    return "\n".join(own[shared:]), "\n".join(other[shared:])
