"""What a case expects of a run. It is learnt from the columns that the scorer was seen to read."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from workbench.blame.forks import Forks
from workbench.cases.case import answer_in
from workbench.cases.text import TURNS, plain
from workbench.cases.values import data_or_text
from workbench.experiments.contents import texts_in
from workbench.experiments.keys import folded
from workbench.experiments.scores import traits_of
from workbench.experiments.tool_calls import Call, wanted_in
from workbench.history.plain import as_data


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
        cells = [data_or_text(cell) for name, cell in forks.case.items() if plain(name) in read]
        values = [text for cell in cells if not _calls_in(cell) for text in texts_in(cell)]
        return cls(values, [call for cell in cells for call in _calls_in(cell)] or None)


def holds(texts: Iterable[str], value: str) -> bool:
    """As whole words, so 18 is not in 1835. Letter case and spacing do not count."""
    pattern = re.compile(rf"(?<![a-z\d])(?<!\d\.){re.escape(folded(value))}(?![a-z\d]|\.0*[1-9])")
    return any(pattern.search(folded(text)) for text in texts)


def _calls_in(cell: Any) -> list[Call]:
    """If it lists any. A bare name is a call only to a scorer that says so."""
    with suppress(ValueError):
        if isinstance(cell, list) and all(isinstance(each, Mapping) for each in cell):
            return wanted_in(cell)
    return []
