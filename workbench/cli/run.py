"""`workbench run`."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from workbench.agents.products import product_of
from workbench.bench import Bench
from workbench.cases.values import data_in
from workbench.cli import arguments
from workbench.engine import approvals
from workbench.engine.edits.validation import as_input
from workbench.errors import ModelUnavailableError
from workbench.history import plain
from workbench.history.outcome import outcome_of
from workbench.models.servers import launcher
from workbench.run import Run


def say(message: str) -> None:
    typer.echo(message, err=True)


@contextmanager
def ollama_for(pipeline: str, recordings: Path | None) -> Iterator[None]:
    """Starts Ollama if none answers. The user's own graph may well do without it."""
    with ExitStack() as stack:
        try:
            if not recordings:
                stack.enter_context(launcher.running())
        except ModelUnavailableError:
            if arguments.is_shipped(pipeline):
                raise
        yield


def run(
    pipeline: arguments.Pipeline,
    text: Annotated[str, typer.Argument(help="The topic, task or text. - reads standard input.")],
    sources: arguments.Sources,
    variant: arguments.VariantFile = None,
    recordings: arguments.Recordings = None,
    store: arguments.Store = None,
) -> None:
    """Run a pipeline and print its result. Progress and tokens go to standard error."""
    graph = sources.graph(pipeline)
    given = as_input(graph, sys.stdin.read() if text == "-" else text)
    with ollama_for(pipeline, recordings), Bench(store, recordings=recordings) as bench:
        overrides, context = arguments.read_variant(variant), arguments.default_context(graph)
        job = bench.debug(graph, given, variant=overrides, context=context)
        if not driven(job):
            return
        output, calls, outcome = job.output, job.calls, outcome_of(job._history)
    _print_result(output)
    say(f"{outcome.capitalize()}. {_usage(calls)}")
    if outcome == "failed":
        raise typer.Exit(1)


def driven(job: Run) -> bool:
    """Whether it came to its end. It waits if it asks something and nobody is at the terminal."""
    say(f"Run {job.id}")
    while job.status != "finished":
        if job.status == "waiting" or approvals.waits(job._history, job._driver.code):
            if not _answered(job):
                return False
            continue
        say(f"  {', '.join(dict.fromkeys(job.next))}")
        job.step()
    return True


def text_or_data(typed: str) -> Any:
    """A JSON object or list is data, and anything else is text."""
    with suppress(ValueError):
        if isinstance(data := data_in(typed), dict | list):
            return data
    return typed


def _print_result(output: Any) -> None:
    product = product_of(output)
    if product is None:
        product = json.dumps(plain.as_json(output), ensure_ascii=False, indent=2)
    typer.echo(product.rstrip("\n"), nl=bool(product))
    if isinstance(output, dict):
        for note in output.get("notes") or ():
            say(f"Note: {note}")


def _usage(calls: pd.DataFrame) -> str:
    sources = ", ".join(f"{n} {source}" for source, n in calls.source.value_counts().items())
    unknown = ", and some that are unknown" if calls.input_tokens.isna().any() else ""
    return (
        f"{calls.input_tokens.sum():,} tokens in and {calls.output_tokens.sum():,} out{unknown}. "
        f"Model calls: {sources or 'none'}."
    )


def _answered(job: Run) -> bool:
    for question in job.interrupts:
        say(f"The run asks: {question.value}")
        if not sys.stdin.isatty():
            say(f"It waits. Answer in a notebook: bench.open({job.id!r}, graph).answer(...)")
            return False
        job.answer(text_or_data(typer.prompt("Answer", err=True)), question.id)
    return True
