"""A Variant's examples: the forms that they are given in, and which are most like a request."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import convert_to_messages

Message = dict[str, Any]  # `role`, `content`, and maybe `tool_calls`, each with `name` and `args`
Example = tuple[str, str] | tuple[Message, ...]

_ROLES = {"human": "user", "ai": "assistant", "tool": "tool"}
_GRAM_LENGTHS = (3, 4, 5)


def checked(given: Any) -> Example:
    """An example as a Variant keeps it. One text and its reply are always a pair."""
    if not isinstance(given, list | tuple) or len(given) < 2:
        raise ValueError("an example has a request and a reply")
    if len(given) == 2 and all(isinstance(each, str) for each in given):
        return given[0], given[1]
    messages = tuple(map(_message, given))
    calls = sum(len(each.get("tool_calls", ())) for each in messages)
    if sum(each["role"] == "tool" for each in messages) > calls:
        raise ValueError("a tool's result has no call")
    if [each["role"] for each in messages] == ["user", "assistant"] and not calls:
        return messages[0]["content"], messages[1]["content"]
    return messages


def _message(given: Any) -> Message:
    """From any form that LangChain reads, with no need for the ids of tool calls."""
    if isinstance(given, Mapping):
        calls = [{"id": "", **call} for call in given.get("tool_calls") or ()]
        given = {"content": "", **given, "tool_calls": calls}
        given |= {"tool_call_id": ""} if given.get("role") == "tool" else {}
    elif isinstance(given, list | tuple) and given and given[0] == "tool":
        return _message({"role": "tool", "content": given[-1]})
    elif isinstance(given, str):
        raise ValueError("a message needs a role")
    try:
        (read,) = convert_to_messages([given])
    except (KeyError, TypeError, NotImplementedError) as error:
        raise ValueError("that is no message") from error
    if read.type not in _ROLES or not isinstance(read.content, str):
        raise ValueError("a message is text from the user, the assistant or a tool")
    message: Message = {"role": _ROLES[read.type], "content": read.content}
    if made := getattr(read, "tool_calls", None):
        message["tool_calls"] = [{"name": each["name"], "args": each["args"]} for each in made]
    return message


def messages_in(examples: Sequence[Example]) -> Iterator[Message]:
    """One after another, as LangChain reads them. Results answer the calls in their order."""
    made = 0
    for example in examples:
        unanswered: list[str] = []
        message: Any
        for position, message in enumerate(example):
            if isinstance(message, str):
                yield {"role": ("user", "assistant")[position], "content": message}
            elif message["role"] == "tool":
                yield {**message, "tool_call_id": unanswered.pop(0)}
            elif calls := message.get("tool_calls"):
                # Some servers take only nine letters and digits.
                ids = [f"shown{made + n:04}" for n in range(len(calls))]
                made, unanswered = made + len(calls), unanswered + ids
                named = [{**call, "id": id} for call, id in zip(calls, ids, strict=True)]
                yield {**message, "tool_calls": named}
            else:
                yield dict(message)


def as_sent(message: Message, is_openai: bool) -> Message:
    """One of `messages_in`, as the protocol's own clients write it."""
    calls = message.get("tool_calls")
    if is_openai and calls:
        written = [
            {
                "type": "function",
                "id": call["id"],
                "function": {
                    "name": call["name"],
                    "arguments": json.dumps(call["args"], ensure_ascii=False),
                },
            }
            for call in calls
        ]
        return {**message, "content": message["content"] or None, "tool_calls": written}
    if is_openai:
        return message
    sent = {"role": message["role"], "content": message["content"]}
    if calls:
        written = [
            {"function": {"name": each["name"], "arguments": each["args"]}} for each in calls
        ]
        return {name: value for name, value in sent.items() if value} | {"tool_calls": written}
    return sent


def nearest(examples: Sequence[Example], asked: str, count: int) -> list[Example]:
    """Those most like `asked`, the closest last."""
    texts = tuple(map(_subject_of, examples))
    return [examples[position] for position in reversed(index_of(texts).closest(asked, count))]


def _subject_of(example: Example) -> str:
    """The reply counts too, since a label often has words that its one request lacks."""
    return "\n".join(each["content"] for each in messages_in([example]) if each["role"] != "tool")


class Index:
    """Compares texts by their runs of characters, which needs no model and suits any language.

    A run weighs less the more texts have it, so the fixed part of a prompt counts for nothing.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        counted = [_grams(text) for text in texts]
        holders = Counter(gram for grams in counted for gram in grams)
        self._rarity = {gram: math.log(len(texts) / count) for gram, count in holders.items()}
        self._size = len(texts)
        self._holders: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for position, grams in enumerate(counted):
            weights = self._weighed(grams)
            length = math.hypot(*weights.values()) or 1
            for gram, weight in weights.items():
                self._holders[gram].append((position, weight / length))

    def closest(self, text: str, count: int) -> list[int]:
        """Positions among the texts, the closest first."""
        likeness = [0.0] * self._size
        for gram, weight in self._weighed(_grams(text)).items():
            for position, theirs in self._holders[gram]:
                likeness[position] += weight * theirs
        # Rounded, so that every machine breaks a tie in the same way.
        return sorted(range(self._size), key=lambda n: -round(likeness[n], 9))[:count]

    def _weighed(self, grams: Counter[str]) -> dict[str, float]:
        rare = (gram for gram in grams if self._rarity.get(gram))
        return {gram: (1 + math.log(grams[gram])) * self._rarity[gram] for gram in rare}


index_of = lru_cache(maxsize=16)(Index)


def _grams(text: str) -> Counter[str]:
    words = [f" {word} " for word in text.casefold().split()]
    return Counter(
        word[start : start + length]
        for word in words
        for length in (_GRAM_LENGTHS if word.isascii() else (1, 2, *_GRAM_LENGTHS))
        for start in range(len(word) - length + 1)
    )
