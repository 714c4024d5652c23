"""The options that say what a command's rehearsals may do."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from workbench.errors import WorkbenchError
from workbench.project.loader import imported

Allow = Annotated[
    list[str] | None, typer.Option(help="A tool or node that may act on the world. Repeatable.")
]
Stubs = Annotated[
    list[str] | None, typer.Option(help="NAME=module:function, to run in its place. Repeatable.")
]
Setup = Annotated[
    str | None, typer.Option(help="module:function, which gets the case before each run.")
]
Answers = Annotated[
    str | None, typer.Option(help="module:function, which gets each interrupt and its case.")
]


def read_stubs(options: list[str]) -> dict[str, Callable[..., Any]]:
    stubs = {}
    for option in options:
        name, _, reference = option.partition("=")
        if not name or ":" not in reference:
            raise WorkbenchError(f"--stub takes NAME=module:function, not {option!r}.")
        stubs[name] = imported(reference)
    return stubs


def read_function(reference: str | None) -> Any:
    return imported(reference) if reference else None
