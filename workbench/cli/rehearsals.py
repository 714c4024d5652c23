"""The options that say what a command's rehearsals may do."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from workbench.errors import WorkbenchError
from workbench.history.structure import Graph
from workbench.project.loader import imported


@dataclass
class Rehearsals:
    allow: Annotated[
        list[str] | None, typer.Option(help="A tool or node that may act on the world. Repeatable.")
    ] = None
    stub: Annotated[
        list[str] | None,
        typer.Option(help="NAME=module:function, to run in its place. Repeatable."),
    ] = None
    setup: Annotated[
        str | None, typer.Option(help="module:function, which gets the case before each run.")
    ] = None
    answers: Annotated[
        str | None, typer.Option(help="module:function, which gets each interrupt and its case.")
    ] = None

    def permissions(self) -> dict[str, Any]:
        """As `Bench` takes them."""
        return {"allow": self.allow or [], "stubs": _stubs(self.stub or [])}

    def functions(self, committed: Graph | None = None) -> dict[str, Any]:
        """As `compare` and `improve` take them."""
        answers = imported(self.answers) if self.answers else None
        return {"setup": _setup(self.setup, committed) if self.setup else None, "answers": answers}


def _stubs(options: list[str]) -> dict[str, Callable[..., Any]]:
    stubs = {}
    for option in options:
        name, _, reference = option.partition("=")
        if not name or ":" not in reference:
            raise WorkbenchError(f"--stub takes NAME=module:function, not {option!r}.")
        stubs[name] = imported(reference)
    return stubs


def _setup(reference: str, committed: Graph | None) -> Any:
    """A graph from a revision has modules of its own, which only its own setup can reset."""
    present = imported(reference)
    if committed is None:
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
