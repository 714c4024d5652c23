"""Example turns for a node, taken from what it was asked and what a right reply was."""

import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from workbench.models.request import messages_of, reply_of
from workbench.store.records import CallRecord

MOST_EXAMPLES = 32  # so that a person can still read them
TOKENS_AROUND_AN_EXAMPLE = 10  # a chat template's own marks


@dataclass(frozen=True)
class Example:
    asked: str
    answered: str
    tokens: int  # an estimate

    @staticmethod
    def of(call: CallRecord) -> "Example | None":
        """None unless the call was a question in text with an answer in text."""
        request = call.request
        messages, reply = messages_of(request), reply_of(request, call.response)
        if not messages or reply.tool_calls or not reply.text:
            return None
        asked = messages[-1].get("content")
        if messages[-1].get("role") != "user" or not isinstance(asked, str):
            return None
        if messages[-1].get("images"):
            return None
        length = sum(len(str(message.get("content"))) for message in messages)
        per_character = call.input_tokens / length if call.input_tokens and length else 1
        tokens = per_character * (len(asked) + len(reply.text)) + TOKENS_AROUND_AN_EXAMPLE
        return Example(asked, reply.text, round(tokens))


@dataclass(frozen=True)
class Spelling:
    """How a node's reply spells a value, such as `{"kind": "lost card"}` for lost_card."""

    column: str  # of the cases, with the right value
    before: str
    after: str
    letters: Mapping[str, str]

    def corrected(self, example: Example, case: Mapping[str, Any]) -> Example | None:
        if case.get(self.column) in (None, ""):
            return None
        value = "".join(self.letters.get(letter, letter) for letter in str(case[self.column]))
        if self.before.endswith('"'):
            value = json.dumps(value, ensure_ascii=False)[1:-1]
        return replace(example, answered=self.before + value + self.after)


def spelling_of(column: str, seen: Iterable[tuple[str, str]]) -> tuple[int, Spelling] | None:
    """From pairs of a value and the reply that gave it, with how many of them agree."""
    frames, letters = Counter[tuple[str, str]](), defaultdict[str, Counter[str]](Counter)
    for value, reply in seen:
        reply = _unescaped(reply)
        if found := _only_mention(value, reply):
            frames[reply[: found.start()], reply[found.end() :]] += 1
            if len(found[0]) == len(value):
                for ours, theirs in zip(value, found[0], strict=True):
                    letters[ours][theirs] += 1
    if not frames:
        return None
    (before, after), count = frames.most_common(1)[0]
    if count < 2:  # The words around the value may then be about that one case.
        return None
    signs = {k: seen.most_common(1)[0][0] for k, seen in letters.items() if not k.isalnum()}
    return count, Spelling(column, before, after, signs)


def _only_mention(value: str, reply: str) -> re.Match[str] | None:
    """None if there are several, since it cannot be told which is the answer."""
    words = r"[\W_]+".join(map(re.escape, re.findall(r"[^\W_]+", value)))
    found = list(re.finditer(rf"(?<![a-z0-9]){words}(?![a-z0-9])", reply, re.I)) if words else []
    return found[0] if len(found) == 1 else None


def _unescaped(reply: str) -> str:
    """JSON may spell Chinese in escapes."""
    if "\\u" in reply:
        with suppress(ValueError):
            return json.dumps(json.loads(reply), ensure_ascii=False)
    return reply


def balanced(pool: Iterable[Example], count: int, seed: int) -> list[Example]:
    """A random draw that takes from each distinct answer in turn."""
    shuffler = random.Random(seed)
    examples = list({each.asked: each for each in pool}.values())
    shuffler.shuffle(examples)
    by_answer = defaultdict(list)
    for example in examples:
        by_answer[example.answered].append(example)
    in_turn = [each for row in zip_longest(*by_answer.values()) for each in row if each]
    return in_turn[:count]


def usual_counts(pool: Sequence[Example]) -> list[int]:
    """One, three and five of each answer if answers recur, as labels do. Otherwise a few."""
    answers = len({each.answered for each in pool})
    unit = answers if answers <= len(pool) / 2 else 2
    return [unit, 3 * unit, 5 * unit]


def fitting(examples: Iterable[Example], room: float) -> list[Example]:
    kept: list[Example] = []
    for example in examples:
        if len(kept) < MOST_EXAMPLES and example.tokens <= room:
            kept.append(example)
            room -= example.tokens
    return kept
