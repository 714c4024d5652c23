"""Changes a text where it is kept, in a string literal or a file, and leaves its placeholders."""

import ast
import copy
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, pairwise

from workbench.improve.patch.sources import Edit, Piece, Source

SHORTEST_MATCH = 4  # characters of fixed text, for a literal to count as the source of a prompt
_FIRST_HOLE = 0xF0000  # An f-string's expressions are private-use characters, from this one.
_OWN_HOLE = r"[\U000F0000-\U000FFFFD]"
_BRACES = r"(?<!\{)\{[\w.\[\]]*(?:[!:][^{}\"]*)?\}"
# The ways in which a text may be filled in later: its placeholders, and the signs that it doubles.
_SYNTAXES = (
    (_OWN_HOLE, ""),
    (f"{_OWN_HOLE}|{_BRACES}", "{}"),
    (r"%(?:\(\w+\))?[sdr]", "%"),
    (r"\{\{.*?\}\}|\{%.*?%\}|\$\{?\w+\}?", ""),
)
_WORD = re.compile(r"\w+|\s+|.")


@dataclass(frozen=True)
class Literal:
    """A string, an f-string or a whole text file."""

    source: Source
    piece: Piece | None
    value: str

    @property
    def is_docstring(self) -> bool:
        return self.piece is not None and isinstance(self.piece.parent, ast.Expr)

    def becoming(self, value: str) -> Edit:
        if self.piece is None:
            return Edit(self.source, 0, len(self.source.text.encode()), value)
        return self.piece.replaced(_retyped(self.piece, self.value, value))


def literals_in(sources: Sequence[Source]) -> list[Literal]:
    """The likelier holders of a prompt come first."""
    found = []
    for source in sources:
        if not source.is_python:
            found.append(Literal(source, None, source.text.replace("\r\n", "\n")))
            continue
        for piece in source.pieces:
            is_part = isinstance(piece.parent, ast.JoinedStr | ast.FormattedValue)
            if not is_part and (value := _value_of(piece.node)):
                found.append(Literal(source, piece, value))
    return sorted(found, key=lambda each: (each.is_docstring, each.piece is None))


def swaps(literals: Sequence[Literal], old: str, new: str) -> Iterator[list[Edit]]:
    """For each literal that holds `old` whole, and then for all of them at once."""
    for doubled in ("", "{}", "%"):
        before, after = _escaped(old, doubled), _escaped(new, doubled)
        holders = [each for each in literals if before in each.value]
        edits = [each.becoming(each.value.replace(before, after)) for each in holders]
        yield from ([edit] for edit in edits)
        yield [edit for edit, each in zip(edits, holders, strict=True) if not each.is_docstring]


def rewrites(literals: Sequence[Literal], before: str, after: str) -> list[tuple[Edit, bool]]:
    """For each literal that `before` was made from, the edit with which it would make `after`.

    The closest come first. Each says whether it keeps a placeholder.
    """
    found = []
    for literal in literals:
        for template in _readings(literal.value):
            if (spans := template.gaps_in(before)) and (
                new := template.retold(spans, before, after)
            ):
                keeps = any(hole in new for hole in template.holes)
                found.append((-sum(map(len, template.fixed)), literal.becoming(new), keeps))
    return [(edit, keeps) for _, edit, keeps in sorted(found, key=lambda each: each[0])]


@dataclass(frozen=True)
class _Template:
    """One way to read a literal: fixed texts with holes between them, trimmed and dedented."""

    fixed: list[str]
    holes: list[str]
    doubled: str
    edges: tuple[str, str]  # the white space around it
    margin: str

    def gaps_in(self, text: str) -> list[tuple[int, int]] | None:
        """Where the text has what is before it, what each hole became, and what is after it."""
        if len("".join(self.fixed).strip()) < SHORTEST_MATCH:
            return None
        gaps, done = [], 0
        for number, part in enumerate(self.fixed):
            is_open_end = number == len(self.holes) and not part
            if (at := len(text) if is_open_end else text.find(part, done)) < 0:
                return None
            gaps.append((done, at))
            done = at + len(part)
        return [*gaps, (done, len(text))]

    def retold(self, gaps: list[tuple[int, int]], before: str, after: str) -> str | None:
        """None if the change is outside it. A hole goes only if what it became has gone."""
        head, tail = before[: gaps[0][1]], before[gaps[-1][0] :]
        if not after.startswith(head) or not after[len(head) :].endswith(tail):
            return None
        done, end, parts = len(head), len(after) - len(tail), []
        for hole, (start, stop) in zip(self.holes, gaps[1:-1], strict=True):
            at = _moved(start, stop, before, after)
            if at < done and stop > start:
                at = after.find(before[start:stop], done, end)
            if done <= at <= end - (stop - start):
                parts += [self._written(after[done:at]), hole]
                done = at + stop - start
        return self.edges[0] + "".join(parts) + self._written(after[done:end]) + self.edges[1]

    def _written(self, text: str) -> str:
        return re.sub(r"\n(?!\n)", f"\n{self.margin}", _escaped(text, self.doubled))


def _readings(value: str) -> Iterator[_Template]:
    body = value.strip()
    if not body:
        return
    head, tail = value[: value.index(body)], value[value.index(body) + len(body) :]
    indents = re.findall(r"\n([ \t]*)(?=\S)", head + body)
    for margin in dict.fromkeys(["", min(indents, key=len, default="")]):
        for pattern, doubled in _SYNTAXES:
            parts = re.split(f"({pattern})", body.replace(f"\n{margin}", "\n"))
            fixed = parts[::2]
            for sign in doubled:
                fixed = [each.replace(sign * 2, sign) for each in fixed]
            yield _Template(fixed, parts[1::2], doubled, (head, tail), margin)


def _moved(start: int, stop: int, before: str, after: str) -> int:
    """Where that part of `before` starts in `after`. It is -1 if the part has changed."""
    holders = (each for each in _unchanged(before, after) if each[0] <= start and stop <= each[1])
    return next((start + shift for _, _, shift in holders), -1)


@lru_cache(maxsize=8)
def _unchanged(before: str, after: str) -> list[tuple[int, int, int]]:
    """The start and the end of each part of `before` that stays, and how far it moves."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (old, new))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return [(old_at[a], old_at[a + size], new_at[b] - old_at[a]) for a, b, size in blocks]


def _escaped(text: str, doubled: str) -> str:
    return "".join(sign * 2 if sign in doubled else sign for sign in text)


def _value_of(node: ast.AST) -> str | None:
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else None
    if not isinstance(node, ast.JoinedStr):
        return None
    holes = iter(range(_FIRST_HOLE, _FIRST_HOLE + len(node.values)))
    parts = (_value_of(each) for each in node.values)
    return "".join(chr(next(holes)) if part is None else part for part in parts)


def _retyped(piece: Piece, old: str, new: str) -> str:
    """In the quotes and the lines that it had. Failing that, as Python would write it."""
    typed = piece.text.replace("\r\n", "\n")
    olds, news = (re.split(f"({_OWN_HOLE})", each) for each in (old, new))
    if olds[1::2] == news[1::2]:
        steps = ["".join(news[:n] + olds[n:]) for n in range(len(olds) + 1)]
        for before, after in pairwise(dict.fromkeys(steps)):
            typed = next(_retypings(typed, before, after), typed)
    if _means(typed, new):
        return typed
    if isinstance(piece.node, ast.JoinedStr):
        holes = [each for each in piece.node.values if isinstance(each, ast.FormattedValue)]
        whole = copy.copy(piece.node)
        whole.values = [
            holes[ord(part) - _FIRST_HOLE] if n % 2 else ast.Constant(part)
            for n, part in enumerate(news)
        ]
        return ast.unparse(whole)
    quote = _quotes_in(typed)[0]
    return f"{quote}{_spelt(new, quote)}{quote}"


def _retypings(typed: str, old: str, new: str) -> Iterator[str]:
    start = _shared(old, new)
    kept = _shared(old[start:][::-1], new[start:][::-1])
    removed, added = old[start : len(old) - kept], new[start : len(new) - kept]
    for quote in _quotes_in(typed):
        for doubled in ("", "{}"):
            was, now = (_spelt(_escaped(each, doubled), quote) for each in (removed, added))
            for found in re.finditer(f"(?={re.escape(was)})", typed):
                changed = typed[: found.start()] + now + typed[found.start() + len(was) :]
                if _means(changed, new):
                    yield changed


def _shared(first: str, second: str) -> int:
    """For how many characters they start alike."""
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _quotes_in(typed: str) -> list[str]:
    """Those that it starts with, and those that it ends with."""
    first, last = (re.findall("\"\"\"|'''|\"|'", each)[0] for each in (typed, typed[::-1]))
    return list(dict.fromkeys([first, last]))


def _spelt(text: str, quote: str) -> str:
    """Between those quotes."""
    kept = "\n" if len(quote) == 3 else ""
    text = "".join(sign if sign in kept else repr(sign)[1:-1] for sign in text)
    if len(quote) == 1:
        return text.replace(quote, f"\\{quote}")
    return re.sub(f"{quote[0]}(?={quote[:2]}|{quote[0]}?$)", rf"\\{quote[0]}", text)


def _means(typed: str, value: str) -> bool:
    try:
        with warnings.catch_warnings(action="error"):  # as of a backslash that escapes nothing
            return _value_of(ast.parse(f"({typed})", mode="eval").body) == value
    except SyntaxError:
        return False
