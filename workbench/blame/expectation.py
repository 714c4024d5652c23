"""What a case expects of a run. It is learnt from the columns that the scorer was seen to read."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from workbench.blame.forks import Forks
from workbench.cases.case import answer_in, plain
from workbench.cases.text import TURNS
from workbench.cases.values import data_in
from workbench.experiments.keys import folded
from workbench.experiments.scores import traits_of
from workbench.experiments.tool_calls import Call, wanted_in
from workbench.history.plain import as_data, as_text


@dataclass(frozen=True)
class Expectation:
    values: list[str]
    calls: list[Call] | None = None  # None if the case says nothing of calls
    match: str = "unordered"

    @classmethod
    def of(cls, forks: Forks) -> "Expectation":
        """A column that the graph was given is input, whoever else reads it."""
        traits = traits_of(forks.scorer)
        if traits.expected and traits.match and forks.own_score.value is not None:
            return cls([], wanted_in(answer_in(forks.case, traits.expected)), traits.match)
        given = as_data(forks.turns[0]._history.setup("input"))
        inputs = {TURNS, *map(plain, given if isinstance(given, dict) else ())}
        read = forks.own_score.columns_read - inputs
        cells = [_parsed(cell) for name, cell in forks.case.items() if plain(name) in read]
        values = [text for cell in cells if not _calls_in(cell) for text in texts_in(cell)]
        return cls(values, [call for cell in cells for call in _calls_in(cell)] or None)


def texts_in(value: Any) -> list[str]:
    """Each text, number and date in a value. A message has its text and its calls' arguments."""

    def with_arguments(part: Any) -> Any:
        if not isinstance(part, BaseMessage):
            return NotImplemented
        return [str(part.text), *(as_data(c["args"]) for c in getattr(part, "tool_calls", ()))]

    return [text for text in _leaves(as_data(value, with_arguments)) if text.strip()]


def holds(texts: Iterable[str], value: str) -> bool:
    """As whole words, so 18 is not in 1835. Letter case and spacing do not count."""
    pattern = re.compile(rf"(?<![a-z\d])(?<!\d\.){re.escape(folded(value))}(?![a-z\d]|\.0*[1-9])")
    return any(pattern.search(folded(text)) for text in texts)


def _leaves(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list | frozenset):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _leaves(part)
    elif data is not None and not isinstance(data, bool):
        yield as_text(data)


def _parsed(cell: Any) -> Any:
    """A sheet holds a list or an object as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return data_in(cell.strip())
    return cell


def _calls_in(cell: Any) -> list[Call]:
    """If it lists any. A bare name is a call only to a scorer that says so."""
    with suppress(ValueError):
        if isinstance(cell, list) and all(isinstance(each, Mapping) for each in cell):
            return wanted_in(cell)
    return []
