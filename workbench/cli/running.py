"""`workbench run` and `workbench compare`."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from workbench.bench import Bench
from workbench.cli import loading
from workbench.engine.validation import as_input
from workbench.errors import ModelUnavailableError, WorkbenchError
from workbench.history import plain
from workbench.models import server
from workbench.run import Run

Pipeline = Annotated[str, typer.Argument(help=f"A shipped pipeline, {loading.OWN_GRAPH}.")]


def say(message: str) -> None:
    typer.echo(message, err=True)


@contextmanager
def ollama_for(pipeline: str, recordings: Path | None) -> Iterator[None]:
    """Starts Ollama if none answers. The user's own graph may well do without it."""
    with ExitStack() as stack:
        try:
            if not recordings:
                stack.enter_context(server.running())
        except ModelUnavailableError:
            if loading.is_shipped(pipeline):
                raise
        yield


def run(
    pipeline: Pipeline,
    text: Annotated[str, typer.Argument(help="The topic, task or text. - reads standard input.")],
    corpus: loading.Corpus = None,
    database: loading.Database = None,
    categories: loading.Categories = None,
    before: loading.Before = None,
    after: loading.After = None,
    variant: loading.VariantFile = None,
    recordings: loading.Recordings = None,
    store: loading.Store = None,
) -> None:
    """Run a pipeline and print its result. Progress and tokens go to standard error."""
    graph = loading.Sources(corpus, database, categories, before, after).graph(pipeline)
    given = as_input(graph, sys.stdin.read() if text == "-" else text)
    with ollama_for(pipeline, recordings), Bench(store, recordings=recordings) as bench:
        job = bench.debug(graph, given, variant=loading.read_variant(variant))
        say(f"Run {job.id}")
        while job.status != "finished":
            if job.status == "waiting" and not _answered(job):
                return
            say(f"  {', '.join(dict.fromkeys(job.next))}")
            job.step()
        output, calls = job.output, job.calls
    outcome, product = plain.outcome_of(output), plain.as_text(output)
    if product is None:
        product = json.dumps(plain.as_json(output), ensure_ascii=False, indent=2)
    typer.echo(product.rstrip("\n"), nl=bool(product))
    for note in output.get("notes") or () if isinstance(output, dict) else ():
        say(f"Note: {note}")
    sources = ", ".join(f"{n} {source}" for source, n in calls.source.value_counts().items())
    unknown = ", and some that are unknown" * bool(calls.input_tokens.isna().any())
    say(
        f"{outcome.capitalize()}. {calls.input_tokens.sum():,} tokens in and "
        f"{calls.output_tokens.sum():,} out{unknown}. Model calls: {sources or 'none'}."
    )
    if outcome == "failed":
        raise typer.Exit(1)


def _answered(job: Run) -> bool:
    for question in job.interrupts:
        say(f"The run asks: {question.value}")
        if not sys.stdin.isatty():
            say(f"It waits. Answer in a notebook: bench.open({job.id!r}, graph).answer(...)")
            return False
        job.answer(typer.prompt("Answer", err=True), question.id)
    return True


def compare(
    pipeline: Pipeline,
    cases: Annotated[Path, typer.Argument(help="A CSV, TSV, Excel, JSON or JSON Lines file.")],
    variants: Annotated[Path, typer.Argument(help="JSON or TOML. The first is the baseline.")],
    scorer: Annotated[
        list[str] | None, typer.Option(help="A shipped one, or module:function. Repeatable.")
    ] = None,
    repeats: int = 1,
    budget: Annotated[int | None, typer.Option(help="Stop after this many tokens.")] = None,
    name: Annotated[str | None, typer.Option(help="A name to find it by later.")] = None,
    baseline: Annotated[str | None, typer.Option(help="A stored experiment to gate on.")] = None,
    export: Annotated[Path | None, typer.Option(help="Write a .csv, .xlsx or .html file.")] = None,
    corpus: loading.Corpus = None,
    database: loading.Database = None,
    categories: loading.Categories = None,
    before: loading.Before = None,
    after: loading.After = None,
    recordings: loading.Recordings = None,
    store: loading.Store = None,
) -> None:
    """Compare variants over cases. Exits with 1 if the regression gate fails."""
    graph = loading.Sources(corpus, database, categories, before, after).graph(pipeline)
    arms = loading.read_variants(variants)
    scorers = {each.rpartition(":")[2]: loading.scorer(each) for each in scorer or ()}
    if export and export.suffix.lower() not in (".csv", ".xlsx", ".html"):
        raise WorkbenchError("--export takes a .csv, .xlsx or .html file.")
    with ollama_for(pipeline, recordings), Bench(store, recordings=recordings) as bench:
        stored = bench.experiment(baseline) if baseline else None
        experiment = bench.compare(
            graph, cases, variants=arms, scorers=scorers, repeats=repeats, name=name, budget=budget
        )
        gate = experiment.gate(stored)
        typer.echo(f"Experiment {experiment.id}\n\n{experiment.verdict}\n\n{gate!r}")
        if export:
            experiment.export(export)
    if not gate:
        raise typer.Exit(1)
