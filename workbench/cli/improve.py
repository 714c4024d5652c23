"""`workbench improve`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from workbench.bench import Bench
from workbench.cli import arguments
from workbench.cli.rehearsals import Rehearsals
from workbench.cli.run import ollama_for, say
from workbench.common.files import write_atomically
from workbench.errors import WorkbenchError
from workbench.improve.proof import IMPROVED
from workbench.improve.search import Improvement


class Goal(StrEnum):
    quality = "quality"
    tokens = "tokens"


def improve(
    pipeline: arguments.Pipeline,
    cases: arguments.Cases,
    scorer: Annotated[
        list[str], typer.Option(help="A shipped one, or module:function. The first is the aim.")
    ],
    node: Annotated[str | None, typer.Option(help="The node to work on.")] = None,
    goal: Goal = Goal.quality,
    teacher: Annotated[str | None, typer.Option(help="A stronger model to learn from.")] = None,
    budget: arguments.Budget = None,
    name: Annotated[str | None, typer.Option(help="A name to find its test by later.")] = None,
    patch: Annotated[Path | None, typer.Option(help="Write the change as a diff.")] = None,
    variant: Annotated[Path | None, typer.Option(help="Write the change as JSON.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Write a .json baseline.")] = None,
    *,
    rehearsals: Rehearsals,
    sources: arguments.Sources,
    recordings: arguments.Recordings = None,
    store: arguments.Store = None,
) -> None:
    """Search for a better prompt, and test it on unseen cases. Exits with 1 if none is proven."""
    # Every option is checked first, since the search may take an hour.
    graph = sources.graph(pipeline)
    scorers = arguments.read_scorers(scorer)
    arguments.check_output("--patch", patch, (".diff", ".patch"), cases)
    arguments.check_output("--variant", variant, (".json",), cases)
    arguments.check_output("--baseline", baseline, (".json",), cases)
    permissions, functions = rehearsals.permissions(), rehearsals.functions()
    with (
        ollama_for(pipeline, recordings),
        Bench(store, recordings=recordings, **permissions) as bench,
    ):
        better = bench.improve(
            graph,
            cases,
            scorers=scorers,
            node=node,
            goal="tokens" if goal is Goal.tokens else "quality",
            teacher=teacher,
            budget=budget,
            name=name,
            context=arguments.default_context(graph),
            **functions,
        )
        typer.echo(f"Experiment {better.experiment.id}\n\n{better.verdict}")
        if not better.proven:
            raise typer.Exit(1)
        if baseline:
            better.experiment.export(baseline, variant=IMPROVED)
        if variant:
            overrides = json.dumps(better.variant.overrides(), ensure_ascii=False, indent=2)
            _write(variant, overrides + "\n")
        _show_diff(better, patch)


def _show_diff(better: Improvement, path: Path | None) -> None:
    try:
        diff = better.variant.patch(better.graph)
    except WorkbenchError as error:
        typer.echo(f"\n{better.variant!r}")
        if path:
            raise
        say(str(error))
        return
    typer.echo(f"\n{diff}", nl=False)
    if path:
        _write(path, diff)


def _write(path: Path, text: str) -> None:
    with write_atomically(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
