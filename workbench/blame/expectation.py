"""What a case expects of a run. It is learnt from the columns that the scorer was seen to read."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from workbench.blame.forks import Forks
from workbench.cases.case import plain
from workbench.cases.values import data_in
from workbench.experiments import labels
from workbench.experiments.keys import folded
from workbench.history.plain import as_data, as_text
from workbench.models.protocols.base import ToolCall

TURNS = "turns"  # the column of what the user says in a conversation


@dataclass(frozen=True)
class Expectation:
    values: list[str]
    calls: list[ToolCall]  # with just the arguments that the case gives

    @classmethod
    def of(cls, forks: Forks) -> "Expectation":
        """A column that the graph was given is input, whoever else reads it."""
        given = as_data(forks.turns[0]._history.setup("input"))
        inputs = {TURNS, *map(plain, given if isinstance(given, dict) else ())}
        read = forks.own_score.columns_read - inputs
        cells = [_parsed(cell) for column, cell in forks.case.items() if plain(column) in read]
        values = [text for cell in cells if not _is_calls(cell) for text in texts_in(cell)]
        calls = [call for cell in cells if _is_calls(cell) for call in cell]
        return cls(values, [ToolCall(call["name"], call.get("args") or {}) for call in calls])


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


def fits(made: ToolCall, wanted: ToolCall) -> bool:
    given = made.arguments if isinstance(made.arguments, Mapping) else {}
    with suppress(ValueError):
        return made.name == wanted.name and all(
            name in given and labels.matches(given[name], value)
            for name, value in wanted.arguments.items()
        )
    return False


def spelt(call: ToolCall) -> str:
    if not isinstance(call.arguments, Mapping):
        return f"{call.name}({call.arguments})"
    return f"{call.name}({', '.join(f'{k}={v!r}' for k, v in call.arguments.items())})"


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


def _is_calls(cell: Any) -> bool:
    return isinstance(cell, list) and all(
        isinstance(each, Mapping)
        and "name" in each
        and each.keys() <= {"name", "args", "id", "type"}
        and isinstance(each.get("args") or {}, Mapping)
        for each in cell
    )
