"""The options that say what a command's rehearsals may do."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from workbench.errors import WorkbenchError
from workbench.history.structure import Graph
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


def read_setup(reference: str | None, committed: Graph | None) -> Any:
    """A graph from a revision has modules of its own, which only its own setup can reset."""
    present = read_function(reference)
    if reference is None or committed is None:
        return present
    try:
        earlier = imported(reference, beside=committed)
    except WorkbenchError as error:
        raise WorkbenchError(f"--setup must be in the revision too: commit it. {error}") from None

    async def both(case: Any) -> None:
        for function in (earlier, present):
            if inspect.isawaitable(result := await asyncio.to_thread(function, case)):
                await result

    return both
