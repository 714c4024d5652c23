"""From a case's cells to what a graph is given."""

import json
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from workbench.engine.validation import input_fields, required_fields
from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments.cases import Case, plain
from workbench.history.structure import Graph, type_name


def inputs_of(graph: Graph, cases: list[Case], answers: set[Any]) -> list[Any]:
    """Without the `answers`, which a node that wrote nothing would otherwise get right."""
    if (fields := input_fields(graph)) is None:
        return [dict(case) for case in cases]
    required, inputs = required_fields(graph), []
    fields = {name: kind for name, kind in fields.items() if name not in answers - required}
    for position, case in enumerate(cases):
        columns = {plain(name): value for name, value in case.items()}
        given = {name: case.get(name, columns.get(plain(name))) for name in fields}
        blank = [
            n
            for n, v in given.items()
            if v is None or (v == "" if type(v) is str and fields[n] is not str else False)
        ]
        for name in required & set(blank):
            hint = "" if plain(name) in columns else f" It has {', '.join(map(repr, case))}."
            raise WorkbenchError(f"The graph needs {name!r}, which case {position} lacks.{hint}")
        if not columns.keys() & set(map(plain, fields)):
            raise WorkbenchError(
                f"The graph knows none of the columns {', '.join(map(repr, case))}. "
                + did_you_mean(next(iter(case), ""), fields)
            )
        inputs.append(
            {n: _typed(v, fields[n], n, position) for n, v in given.items() if n not in blank}
        )
    return inputs


def _typed(value: Any, kind: Any, name: str, position: int) -> Any:
    """A cell as the type that the graph gives its field."""
    if type(value) is float and value.is_integer() and kind in (int, int | None):
        return int(value)  # A gap in a DataFrame turns its whole numbers into floats.
    if type(value) is not str or kind is str:
        return value
    if name == "messages" and not value.startswith("[{"):
        return [{"role": "user", "content": value}]
    try:
        adapter = TypeAdapter(kind)
    except PydanticUserError:
        with suppress(ValueError):
            return json.loads(value)
        return value
    with suppress(ValidationError):
        return adapter.validate_python(value)
    try:
        return adapter.validate_json(value)
    except ValidationError:
        raise WorkbenchError(
            f"Case {position} has {value!r:.40} as {name!r}, which the graph types as "
            f"{type_name(kind)}. Write numbers as 1234.5, and lists as JSON."
        ) from None
