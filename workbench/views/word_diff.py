"""Two texts, with the words that differ marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from markupsafe import Markup

from workbench.views.markup import fold, join, muted, tag

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # In Chinese and Japanese, a character is a word.
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|\s+|.", re.DOTALL)
MOST_PAIRS = 250_000  # of words to compare. Past that, even common words would be slow to match.
CONTEXT = 160  # characters that `inline` keeps on each side of a change
FIRST_ADDED = 2  # Of many messages that are added together, the others are folded.
Part = tuple[str, str]  # of the old text and of the new. They are equal where nothing changed.


def marked(old: str, new: str) -> tuple[Markup, Markup]:
    """To show side by side: `old` with `<del>` around its own words, and `new` with `<ins>`."""
    parts = _parts(old, new)
    before = (a if a == b else _mark("del", a) for a, b in parts)
    after = (b if a == b else _mark("ins", b) for a, b in parts)
    return tag("span", before, "text"), tag("span", after, "text")


def inline(old: str, new: str) -> Markup:
    """Both as one text. Long stretches that did not change lose their middle."""
    parts = (
        _shortened(a) if a == b else _mark("del", a) + _mark("ins", b) for a, b in _parts(old, new)
    )
    return tag("span", parts, "text")


def by_message(old: list[str], new: list[str]) -> Markup:
    """As `inline`, but a message that is in both is never matched with a part of another."""
    parts = []
    for _, a, a_end, b, b_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        folded = new[b + FIRST_ADDED : b_end] if a == a_end and b_end - b > 2 * FIRST_ADDED else []
        parts.append(
            tag("div", inline("\n".join(old[a:a_end]), "\n".join(new[b : b_end - len(folded)])))
        )
        if folded:
            summary = _mark("ins", f"{len(folded):,} more messages are added")
            parts.append(fold(summary, inline("", "\n".join(folded))))
    return join(parts)


def _mark(element: str, words: str) -> Markup:
    """The colour is inline, so that it needs no style sheet."""
    if not words:
        return Markup()
    if element == "del":
        return tag("del", words, style="background:#e0483e40;text-decoration:none")
    return tag("ins", words, style="background:#2f9e5548;text-decoration:none")


def _shortened(words: str) -> Markup:
    if len(words) <= 3 * CONTEXT:
        return join([words])
    gap = muted(f" … {len(words) - 2 * CONTEXT:,} characters … ")
    return join([words[:CONTEXT], gap, words[-CONTEXT:]])


def _parts(old: str, new: str) -> list[Part]:
    """Changes with only a space or an underscore between them are one change."""
    parts: list[Part] = []
    for a, b in _aligned(_WORD.findall(old), _WORD.findall(new)):
        if a != b and len(parts) > 1 and parts[-1] in ((" ", " "), ("_", "_")):
            (first_a, first_b), (gap, _) = parts[-2:]
            parts[-2:] = [(first_a + gap + a, first_b + gap + b)]
        elif a or b:
            parts.append((a, b))
    return parts


def _aligned(old: list[str], new: list[str]) -> Iterator[Part]:
    pairs = enumerate(zip(old, new, strict=False))
    shared = next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))
    yield "".join(old[:shared]), "".join(new[:shared])
    old, new = old[shared:], new[shared:]
    matcher = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > MOST_PAIRS)
    for _, a, a_end, b, b_end in matcher.get_opcodes():
        yield "".join(old[a:a_end]), "".join(new[b:b_end])
