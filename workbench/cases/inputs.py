"""From cases to what a graph is given: its own fields, as the types that it declares."""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any, get_args, get_origin

import numpy as np
from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langgraph.graph import add_messages
from pydantic import BaseModel, PydanticUserError, TypeAdapter

from workbench.cases.case import Case
from workbench.cases.text import INPUT_COLUMNS, OUTPUT_COLUMNS, plain
from workbench.cases.values import data_in, readable, without_arrays
from workbench.common.size_limits import check_depth
from workbench.engine.edits.validation import conform, input_fields, required_fields
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.structure import Graph, GraphStructure, type_name

_LEFT_OUT = object()
_STARTS_A_CHAT = re.compile(r"""\s*(?:\[\s*[\[{(]\s*["']|\{\s*["']role["']|\[\s*\]\s*\Z)""")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}\.000")
_BARE_NUMBER = re.compile(r"[-+]?[\d.]+")


def inputs_for(graph: Graph, cases: Sequence[Case], withheld: Set[str] = frozenset()) -> list[Any]:
    """The graph's input for each case.

    `withheld` are the columns that hold the right answers. The graph gets them only if it must.
    """
    _check_answers(cases, withheld)
    if (kinds := input_fields(graph)) is None:
        return [dict(case) for case in cases]
    hidden = {plain(name) for name in withheld}
    every = fields_of(graph)
    fields = [field for field in every if field.required or plain(field.name) not in hidden]
    inputs, are_empty = [], []
    for position, case in enumerate(cases):
        exported = _exported_input(case, every, fields)
        given = input_of(every if exported else fields, exported or case, position)
        inputs.append(given)
        are_empty.append(
            all(given[name] is None or case.column(name) in case.gaps for name in given)
        )
    # A single empty input may be what is tested.
    if all(are_empty) and (inputs[1:] or not any(inputs)):
        columns = [repr(column) for field in fields if (column := cases[0].column(field.name))]
        raise WorkbenchError(
            f"The graph would get no input: every case is empty in {', '.join(columns)}. "
            f"Name the column that holds the input after one of {', '.join(map(repr, kinds))}."
        )
    return inputs


def fields_of(graph: Graph) -> list["Field"]:
    kinds, required = input_fields(graph) or {}, required_fields(graph)
    return [Field.of(graph, name, kind, name in required) for name, kind in kinds.items()]


def typed_cases(cases: Sequence[Case], inputs: Sequence[Any]) -> list[Case]:
    """The cases as scorers get them: a column that the graph was given has the graph's type.

    What a dataset's export keeps under its input and its output can be had as columns too.
    """
    typed = []
    for case, given in zip(cases, inputs, strict=True):
        whole = Case(case)
        if any(name not in case for name in given):
            whole |= {name: each for name, each in _answers(case).items() if name not in case}
        whole |= {whole.column(name) or name: value for name, value in given.items()}
        typed.append(whole)
    return typed


def _answers(case: Case) -> Case:
    with readable("a case's expected output"):
        return case.under(OUTPUT_COLUMNS)


def _check_answers(cases: Sequence[Case], columns: Set[str]) -> None:
    """A case with no label is left out, so a misspelt column would leave out all."""
    for column in sorted(columns):
        if not any(column in case or column in _answers(case) for case in cases):
            raise WorkbenchError(
                f"A scorer expects the right answer in the column {column!r}, which no case has. "
                f"{did_you_mean(column, [*cases[0], *_answers(cases[0])])} Give it as expected=."
            )


def _exported_input(case: Case, every: list["Field"], shown: list["Field"]) -> Case | None:
    """The input of a case that keeps it under one key, as the exports of datasets do."""
    column = next((name for name in INPUT_COLUMNS if name in case), None)
    if column is None:
        return None
    names = [field.name for field in every]
    with readable(f"a case's {column!r}"):
        inner = case.under([column])
    if column in map(plain, names):
        is_text = every[list(map(plain, names)).index(column)].kind is str
        return inner if is_text and column in inner and not isinstance(case[column], str) else None
    if any(name in inner for name in names):
        return inner
    if len(shown) == 1 and not inner and shown[0].name not in case:
        return Case({shown[0].name: case[column]})
    return None


def input_of(fields: list["Field"], case: Case, position: int) -> dict[str, Any]:
    given, listed = {}, ", ".join(map(repr, case))
    for field in fields:
        column = case.column(field.name)
        try:
            with readable(f"{column!r} of case {position}"):
                value = _LEFT_OUT if column is None else field.of_case(case, column)
        except ValueError as error:
            raise WorkbenchError(
                f"Case {position} has {case[field.name]!r:.40} as {field.name!r}, which the graph "
                f"types as {type_name(field.kind)}. {error}"
            ) from None
        if value is not _LEFT_OUT:
            given[field.name] = value
        elif field.required:
            hint = f" It has {listed}." if column is None else ""
            raise WorkbenchError(
                f"The graph needs {field.name!r}, which case {position} lacks.{hint}"
            )
    names = [field.name for field in fields]
    if not any(map(case.column, names)):
        raise WorkbenchError(
            f"The graph knows none of the columns {listed} of case {position}. "
            + did_you_mean(next(iter(case), ""), names)
        )
    return given


@dataclass(frozen=True)
class Field:
    """One field of a graph's input."""

    name: str
    kind: Any
    adapter: TypeAdapter[Any] | None  # None if pydantic cannot check the type
    required: bool
    is_chat: bool
    takes_none: bool  # whether the graph can be given None
    gap_is_none: bool  # for an optional value that must be there, and has no default

    @staticmethod
    def of(graph: Any, name: str, kind: Any, required: bool) -> "Field":
        adapter: TypeAdapter[Any] | None = None
        with suppress(PydanticUserError):
            adapter = TypeAdapter(kind)
        channel, schema = graph.builder.channels.get(name), graph.builder.input_schema
        is_merged = name in GraphStructure.of(graph).merged
        is_checked = isinstance(schema, type) and issubclass(schema, BaseModel)
        is_optional = type(None) in get_args(kind) or kind is Any
        is_chat = getattr(channel, "operator", None) is add_messages
        is_chat = is_chat or (get_origin(kind) in (list, Sequence) and _holds(kind, BaseMessage))
        is_chat = is_chat or (name == "messages" and not _is_text(kind))
        is_expected = required or name in getattr(schema, "__required_keys__", ())
        return Field(
            name,
            kind,
            adapter,
            required,
            is_chat,
            takes_none=is_optional or not (is_checked or is_merged or required),
            gap_is_none=is_optional and is_expected and not is_merged,
        )

    def of_case(self, case: Case, column: str) -> Any:
        """The value to give, or `_LEFT_OUT`. A ValueError says how to write it instead."""
        value = case[column]
        if _holds(self.kind, np.ndarray):
            value = case.arrays.get(column, value)
        elif self.is_chat or _holds(self.kind, list):
            value = without_arrays(value)
        value = self._read(value, column in case.gaps)
        check_depth(value)
        return value

    def _read(self, value: Any, is_gap: bool) -> Any:
        if is_gap and not (self.kind is str and value == ""):
            return None if self.gap_is_none else _LEFT_OUT
        if value is None:
            return None if self.takes_none else _LEFT_OUT
        if not isinstance(value, str):
            return _chat(value) if self.is_chat else self._from_data(value)
        if not self.is_chat and self._takes_as_it_is(value):
            return value
        if not value.strip():
            return None if self.gap_is_none else _LEFT_OUT
        return _chat_in(value) if self.is_chat else self._from_text(value.strip())

    def _takes_as_it_is(self, text: str) -> bool:
        if self.adapter is None:
            return str in get_args(self.kind)
        with suppress(ValueError):
            self.adapter.validate_python(text, strict=True)
            return True
        return False

    def _from_data(self, value: Any) -> Any:
        """JSON that spells the type, such as an object for a Document, becomes that type."""
        if type(value) is float and value.is_integer() and self.kind in (int, int | None):
            return int(value)  # A gap in a DataFrame turns its whole numbers into floats.
        if self.kind is str and isinstance(value, list | dict):
            raise ValueError("Give each case an object of its own, with one text in that field.")
        if self.adapter and _holds(self.kind, BaseModel):
            with suppress(ValueError):
                return self.adapter.validate_python(value)
        with suppress(WorkbenchError):
            return conform(self.name, value, self.kind)
        return value

    def _from_text(self, text: str) -> Any:
        if self.adapter is None:
            with suppress(ValueError):
                return self._from_data(data_in(text))
            if text.startswith(("[", "{")):
                raise ValueError("It is not valid JSON.")
            return text
        value = _parsed(self.adapter, text)
        if type(value) is int and _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise ValueError(f"Write {value} or {value}000.")
        # Pydantic would take a spreadsheet's day number for seconds since 1970.
        if isinstance(value, date | time | timedelta) and _BARE_NUMBER.fullmatch(text):
            raise ValueError("Write dates as 2024-01-31, and times as 09:30:00.")
        return value


def _parsed(adapter: TypeAdapter[Any], text: str) -> Any:
    with suppress(ValueError):  # This comes first, so that 3 stays whole for `float | int`.
        return adapter.validate_json(text, strict=True)
    try:
        return adapter.validate_python(text)
    except ValueError:
        with suppress(ValueError):
            return adapter.validate_python(data_in(text))
    raise ValueError("Write numbers as 1234.5, dates as 2024-01-31, and lists as JSON.")


def _holds(kind: Any, base: type) -> bool:
    """Whether a subclass of `base` is anywhere in the type."""
    outer = get_origin(kind) or kind
    is_one = isinstance(outer, type) and issubclass(outer, base)
    return is_one or any(_holds(part, base) for part in get_args(kind))


def _is_text(kind: Any) -> bool:
    """Whether the type holds texts, and nothing that could be a message."""
    parts = [part for part in get_args(kind) if part not in (type(None), ...)]
    return all(map(_is_text, parts)) if parts else kind is str


def _chat_in(cell: str) -> Any:
    """A chat that is written out as JSON, or else one message from the user."""
    if not _STARTS_A_CHAT.match(cell):
        return [{"role": "user", "content": cell}]
    try:
        chat = data_in(cell)
    except ValueError:
        raise ValueError("It starts like a chat in JSON, but is not valid JSON.") from None
    messages = _chat(chat if isinstance(chat, list) else [chat])
    try:
        convert_to_messages(messages)
    except (ValueError, KeyError, TypeError, NotImplementedError):
        raise ValueError('Write each message as {"role": "user", "content": "..."}.') from None
    return messages


def _chat(value: Any) -> Any:
    """Messages in the form that they had before they were written as JSON."""

    def restored(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(item)
        is_dumped = isinstance(item, dict) and {"type", "content", "additional_kwargs"} <= set(item)
        return messages_from_dict([{"type": item["type"], "data": item}])[0] if is_dumped else item

    return [restored(item) for item in value] if isinstance(value, list) else value
