"""Where a node's reply holds the value that is scored, so that a wrong reply can be corrected."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from workbench.cases.case import answer_in
from workbench.experiments import labels
from workbench.history.plain import as_data
from workbench.variant.examples import Message

Path = tuple[str | int, ...]  # to one field of a reply


@dataclass(frozen=True)
class Spelling:
    """How a reply spells a value, such as `{"kind": "lost card"}` for lost_card."""

    column: str  # of the cases, with the right value
    path: Path = ()
    before: str = ""
    after: str = ""
    letters: Mapping[str, str] = field(default_factory=dict)
    steady: frozenset[Path] = frozenset()  # the other fields that were the same for every answer

    def corrected(self, reply: Message, case: Mapping[str, Any]) -> Message | None:
        """None if the reply has another field whose right value is not known."""
        data, is_json = _data_in(reply)
        fields = dict(_fields(data))
        if self.path not in fields:
            return None
        for path in fields.keys() - self.steady:
            column = self.column if path == self.path else str(path[-1])
            if not (answers := accepted(answer_in(case, column))):
                return None
            right = answers[0]
            if path == self.path and isinstance(fields[path], str):
                spelt = "".join(self.letters.get(letter, letter) for letter in str(right))
                right = self.before + spelt + self.after
            elif isinstance(right, str) and not isinstance(fields[path], str):
                with suppress(ValueError):
                    right = json.loads(right)
            data = _with(data, path, right)
        if calls := reply.get("tool_calls"):
            made = [{**call, "args": args} for call, args in zip(calls, data, strict=True)]
            return {**reply, "content": "", "tool_calls": made}
        return {**reply, "content": _laid_out(data, like=reply["content"]) if is_json else data}


def accepted(expected: Any) -> list[Any]:
    """A case has one right answer, a list of them, or none."""
    return [each for each in labels.listed(as_data(expected)) if each not in (None, "")]


def spelling_of(column: str, seen: Sequence[tuple[str, Message]]) -> tuple[int, Spelling] | None:
    """From pairs of a value and the reply that gave it, with how many of them agree."""
    frames, letters = Counter[tuple[Path, str, str]](), defaultdict[str, Counter[str]](Counter)
    replies = [dict(_fields(_data_in(reply)[0])) for _, reply in seen]
    for (value, _), fields in zip(seen, replies, strict=True):
        if mention := _only_mention(value, fields):
            path, found = mention
            frames[path, found.string[: found.start()], found.string[found.end() :]] += 1
            if len(found[0]) == len(value):
                for ours, theirs in zip(value, found[0], strict=True):
                    letters[ours][theirs] += 1
    if not frames:
        return None
    (path, before, after), count = frames.most_common(1)[0]
    if count < 2:  # The words around the value may then be about that one case.
        return None
    signs = {k: seen.most_common(1)[0][0] for k, seen in letters.items() if not k.isalnum()}
    steady: set[Path] = set()
    if len({value for value, _ in seen}) > 1:
        first = replies[0]
        steady = {each for each in first if all(r.get(each) == first[each] for r in replies)}
    return count, Spelling(column, path, before, after, signs, frozenset(steady - {path}))


def _only_mention(value: str, fields: Mapping[Path, Any]) -> tuple[Path, re.Match[str]] | None:
    """A field that holds nothing else, or else the one place in the reply that names it."""
    if not (words := r"[\W_]+".join(map(re.escape, re.findall(r"[^\W_]+", value)))):
        return None
    pattern = re.compile(rf"(?<![a-z0-9])(?:{re.escape(value)}|{words})(?![a-z0-9])", re.I)
    found = [(path, m) for path, each in fields.items() for m in pattern.finditer(str(each))]
    found = [(path, m) for path, m in found if m[0] == m.string] or found
    return found[0] if len(found) == 1 else None


def _laid_out(data: Any, like: str) -> str:
    """As the model writes JSON, so that all its examples look alike."""
    indent = re.search(r"\n([ \t]*)\S", like.strip())
    separators = None if '": ' in like else (",", ":")
    return json.dumps(
        data,
        ensure_ascii=False,
        default=str,
        indent=indent[1] if indent else None,
        separators=separators,
    )


def _data_in(reply: Message) -> tuple[Any, bool]:
    """What it says, and whether it says so in JSON."""
    if calls := reply.get("tool_calls"):
        return [call["args"] for call in calls], True
    with suppress(ValueError):
        if isinstance(data := json.loads(reply["content"]), dict | list | str):
            return data, True
    return reply["content"], False


def _fields(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if not isinstance(data, dict | list):
        yield path, data
        return
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield from _fields(value, (*path, key))


def _with(data: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    changed = data.copy()
    changed[path[0]] = _with(data[path[0]], path[1:], value)
    return changed
