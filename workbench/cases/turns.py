"""A case that is a conversation: what the graph is given at each of its turns."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage

from workbench.cases.case import Case
from workbench.cases.inputs import fields_of, input_of, inputs_for
from workbench.cases.text import TURNS
from workbench.cases.values import data_in
from workbench.engine.edits.validation import input_fields
from workbench.errors import WorkbenchError
from workbench.history.structure import Graph


def turns_of(case: Case, position: int) -> list[Any]:
    """As the case has them. There are none if its column is missing, is empty or is a count."""
    turns = case.get(TURNS)
    if isinstance(turns, str):
        with suppress(ValueError):
            turns = data_in(turns)
    if isinstance(turns, list | tuple):
        return list(turns)
    if isinstance(turns, int | float | None) or (isinstance(turns, str) and not turns.strip()):
        return []
    raise WorkbenchError(
        f"Case {position} has {turns!r:.40} as {TURNS!r}. Write them as a list, in JSON if it is a "
        'cell: ["Where is order 7?", "Refund it."]'
    )


def conversations(
    graph: Graph, cases: Sequence[Case], turns: Sequence[list[Any]], withheld: Set[str]
) -> list[list[Any]]:
    """For each case, the graph's input at each turn. The other columns go with the first."""
    if input_fields(graph) is None:
        firsts = inputs_for(graph, cases, withheld)
        return [own or [first] for own, first in zip(turns, firsts, strict=True)]
    openings = list(cases)
    for position, own in enumerate(turns):
        if own:
            openings[position] = _opening(graph, cases[position], own[0], position)
    return [
        [first, *(later_input(graph, said, first, position) for said in turns[position][1:])]
        for position, first in enumerate(inputs_for(graph, openings, withheld))
    ]


def later_input(graph: Graph, said: Any, first: Any, position: int) -> Any:
    """A field that the graph needs each time stays as it was in the `first` input."""
    if input_fields(graph) is None:
        return said
    fields, turn = fields_of(graph), as_case(graph, said, position)
    given = input_of([replace(field, required=False) for field in fields], turn, position)
    return {field.name: first[field.name] for field in fields if field.required} | given


def as_case(graph: Graph, said: Any, position: int) -> Case:
    """What names no field goes to the graph's chat, or else to the one field that it needs."""
    fields = fields_of(graph)
    is_message = isinstance(said, Mapping) and {"role", "content"} <= said.keys()
    if isinstance(said, Mapping) and not (is_message and any(f.is_chat for f in fields)):
        return Case(said)
    chats = [field for field in fields if field.is_chat]
    named = [field for field in chats if field.name == "messages"]
    needed = [field for field in fields if field.required]
    main = next((each[0] for each in (chats, named, needed, fields) if len(each) == 1), None)
    if main is None:
        example = {fields[0].name if fields else "question": said}
        raise WorkbenchError(
            f"Case {position} has {said!r:.40}, and the graph has no one field for that. "
            f"Name the field, as in {example!r:.80}."
        )
    if is_message and said["role"] in ("assistant", "ai"):
        raise WorkbenchError(
            f"A turn of case {position} is the assistant's. List only what the user says: each "
            "variant writes its own replies."
        )
    if main.is_chat and isinstance(said, str):
        said = [{"role": "user", "content": said}]
    elif main.is_chat and isinstance(said, Mapping | BaseMessage):
        said = [said]
    return Case({main.name: said})


def _opening(graph: Graph, case: Case, said: Any, position: int) -> Case:
    turn = as_case(graph, said, position)
    columns = {name: value for name, value in case.items() if name != case.column(TURNS)}
    for name in filter(None, map(case.column, turn)):
        if name not in case.gaps and columns[name] is not None:
            raise WorkbenchError(
                f"Case {position} has {name!r} both as a column and in its first turn. Move the "
                "column's value into that turn."
            )
        del columns[name]
    opening = Case(columns | turn)
    opening.gaps, opening.arrays = case.gaps & columns.keys(), case.arrays
    return opening
