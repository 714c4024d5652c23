"""Examples for a node: whole exchanges, taken from what it was asked and what it replied."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from workbench.experiments.keys import folded
from workbench.models.overrides import SYSTEM_ROLES
from workbench.models.protocols import protocol_of
from workbench.models.request import messages_of, reply_of, text_of
from workbench.store.records import CallRecord, Json
from workbench.variant.examples import Index, Message

MOST_EXAMPLES = 32  # that are sent at once, so that a person can still read them
TOKENS_AROUND_A_MESSAGE = 5  # a chat template's own marks
LONG_PARAGRAPH = 200  # characters
SENTENCE = re.compile(r"[^\n]+?(?:[.!?]+(?:[^\S\n]+|$)|[。！？]+|$)|\n+", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    before: tuple[Message, ...]  # the conversation so far, without its system messages
    reply: Message
    density: float  # tokens per character

    @staticmethod
    def of(call: CallRecord, opening: Sequence[Json] = ()) -> "Example | None":
        """None unless it is all text and tool calls. Every request starts with `opening`."""
        request = call.request
        own, said = messages_of(request), reply_of(request, call.response)
        if not own or any(map(_shows_more_than_text, own)):
            return None
        start = len(opening) if own[: len(opening)] == list(opening) else 0
        before = [
            each for each in conversation(request)[start:] if each["role"] not in SYSTEM_ROLES
        ]
        calls = [{"function": vars(each)} for each in said.tool_calls]
        reply = _message({"role": "assistant", "content": said.text, "tool_calls": calls})
        arguments = [c["args"] for each in (*before, reply) for c in each.get("tool_calls", ())]
        is_readable = all(isinstance(each, dict) for each in arguments)
        if not is_readable or not said_in(reply) or "user" not in [m["role"] for m in before]:
            return None
        length = sum(len(text_of(each)) for each in own) + len(str(request.get("tools") or ""))
        density = call.input_tokens / length if call.input_tokens and length else 1
        return Example(tuple(before), reply, density)

    @property
    def messages(self) -> list[Message]:
        """A last tool call gets a result, since some servers refuse a call that has none."""
        results = [{"role": "tool", "content": "Done."} for _ in self.reply.get("tool_calls", ())]
        return [*self.before, self.reply, *results]

    @property
    def asked(self) -> str:
        """All that the user said, without its letter case and spacing."""
        return folded("\n".join(each["content"] for each in self.before if each["role"] == "user"))

    @property
    def turn(self) -> list[Message]:
        """From the user's last message on."""
        last = max(n for n, each in enumerate(self.before) if each["role"] == "user")
        return [*self.before[last:], self.reply]

    @property
    def tools(self) -> list[str]:
        """Those that it calls in its last turn."""
        return [call["name"] for each in self.turn for call in each.get("tool_calls", ())]

    @property
    def answer(self) -> str:
        """Equal for examples of one kind. An agent's are known by the tools that it calls."""
        is_agents = self.tools and not self.reply.get("tool_calls")
        return " ".join(self.tools) if is_agents else "".join(said_in(self.reply).split())

    @property
    def tokens(self) -> float:
        """An estimate."""
        sizes = (self.density * len(said_in(each)) for each in self.messages)
        return sum(size + TOKENS_AROUND_A_MESSAGE for size in sizes)

    def shortened(self, fixed: Container[str]) -> "Example":
        """With each long paragraph cut to the sentence that the reply rests on."""
        said = said_in(self.reply)
        before = [{**each, "content": _cut(each["content"], said, fixed)} for each in self.before]
        return replace(self, before=tuple(before))


def conversation(request: Json) -> list[Message]:
    """Its messages, in one form for every protocol."""
    neutral = protocol_of(request).for_ollama(request)
    return list(map(_message, neutral.get("messages", messages_of(request))))


def said_in(message: Message) -> str:
    calls = message.get("tool_calls", ())
    written = (f"{each['name']}({json.dumps(each['args'], ensure_ascii=False)})" for each in calls)
    return " ".join(filter(None, [message["content"], *written]))


def _message(sent: Json) -> Message:
    message: Message = {"role": sent["role"], "content": text_of(sent)}
    if functions := [call["function"] for call in sent.get("tool_calls") or ()]:
        calls = [{"name": each["name"], "args": each.get("arguments", {})} for each in functions]
        message["tool_calls"] = calls
    return message


def _shows_more_than_text(message: Json) -> bool:
    parts = content if isinstance(content := message.get("content"), list) else []
    return bool(message.get("images")) or any("text" not in part for part in parts)


def _cut(text: str, reply: str, fixed: Container[str]) -> str:
    """The prompt's own sentences stay, and so does the last one, which may be the question."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if len(line) > LONG_PARAGRAPH and len(sentences := SENTENCE.findall(line)) > 1:
            holders = [n for n, each in enumerate(sentences) if folded(reply) in folded(each)]
            kept = holders[:1] or Index(sentences).closest(reply, 1)
            kept += [len(sentences) - 1] if number == len(lines) - 1 else []
            chosen = (each for n, each in enumerate(sentences) if n in kept or each in fixed)
            lines[number] = "".join(chosen).rstrip()
    return "\n".join(lines)


def distinct(pool: Iterable[Example]) -> list[Example]:
    return list({each.asked: each for each in pool}.values())


def balanced(pool: Iterable[Example], count: int) -> list[Example]:
    """A draw that takes from each distinct answer in turn. A larger one holds every smaller."""
    examples = distinct(pool)
    random.Random(0).shuffle(examples)
    by_answer = defaultdict(list)
    for example in examples:
        by_answer[example.answer].append(example)
    in_turn = [each for row in zip_longest(*by_answer.values()) for each in row if each]
    return in_turn[:count]


def usual_counts(pool: Sequence[Example]) -> list[int]:
    """One, three and five of each answer if answers recur, as labels do. Otherwise a few.

    There are none if there are more labels than can be shown.
    """
    answers = len({each.answer for each in pool})
    if answers > len(pool) / 2:
        return [3, 6]
    return [answers, 3 * answers, 5 * answers] if answers <= MOST_EXAMPLES else []


def fitting(examples: Iterable[Example], room: float) -> list[Example]:
    kept: list[Example] = []
    for example in examples:
        if len(kept) < MOST_EXAMPLES and example.tokens <= room:
            kept.append(example)
            room -= example.tokens
    return kept
