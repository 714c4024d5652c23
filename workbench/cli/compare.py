"""`workbench compare`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from workbench.bench import Bench
from workbench.blame.losses import summary
from workbench.cli import arguments
from workbench.cli.rehearsals import Rehearsals
from workbench.cli.run import ollama_for, say
from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments.experiment import Experiment
from workbench.experiments.results.baseline import Baseline
from workbench.history.structure import Graph
from workbench.project.loader import load_graph
from workbench.variant.record import Variant

EXPORTS = (".csv", ".xlsx", ".html", ".json")
_MULTIPLE = "as a multiple of the baseline's, or none"


def compare(
    pipeline: arguments.Pipeline,
    cases: arguments.Cases,
    variants: Annotated[
        Path | None, typer.Argument(help="JSON or TOML. The first is the baseline.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="A git revision, such as HEAD, to be the baseline.")
    ] = None,
    scorer: Annotated[
        list[str] | None, typer.Option(help="A shipped one, or module:function. Repeatable.")
    ] = None,
    repeats: int = 1,
    budget: arguments.Budget = None,
    name: Annotated[str | None, typer.Option(help="A name to find it by later.")] = None,
    baseline: Annotated[
        str | None, typer.Option(help="A .json baseline, or a stored experiment, to gate on.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(help="Write a .csv, .xlsx or .html file, or a .json baseline.")
    ] = None,
    success: Annotated[
        float, typer.Option(min=0, max=1, help="The share of runs that must be complete.")
    ] = 0.92,
    tokens: Annotated[str, typer.Option(help=f"The limit on tokens, {_MULTIPLE}.")] = "1.2",
    p95: Annotated[str, typer.Option(help=f"The limit on a slow run's time, {_MULTIPLE}.")] = "1.5",
    score: Annotated[
        list[str] | None, typer.Option(help="A limit on a scorer's mean: NAME=0.9. Repeatable.")
    ] = None,
    margin: Annotated[
        float, typer.Option(min=0, help="How much worse a scorer's mean may be: 0.05 is 5 points.")
    ] = 0,
    stop_early: Annotated[
        bool, typer.Option("--stop-early", help="End once the first scorer's verdict is settled.")
    ] = False,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Model calls at once.")] = None,
    blame: Annotated[
        bool, typer.Option("--blame", help="Find the cause of each lost or wrong case.")
    ] = False,
    *,
    rehearsals: Rehearsals,
    sources: arguments.Sources,
    recordings: arguments.Recordings = None,
    store: arguments.Store = None,
) -> None:
    """Compare variants, or your changes, over cases. Exits with 1 if the regression gate fails."""
    # Every option is checked first, since the experiment may take an hour.
    graph = sources.graph(pipeline)
    committed = _at_revision(pipeline, against)
    arms = _arms(variants, against, committed)
    scorers = arguments.read_scorers(scorer or [])
    score_limits = _score_limits(score or [], list(scorers))
    token_limit, time_limit = _multiple("--tokens", tokens), _multiple("--p95", p95)
    arguments.check_output("--export", export, EXPORTS, cases, variants or cases)
    permissions, functions = rehearsals.permissions(), rehearsals.functions(committed)
    with (
        _saying_what_is_kept(),
        ollama_for(pipeline, recordings),
        Bench(store, recordings=recordings, **permissions) as bench,
    ):
        earlier = _baseline(bench, baseline)
        experiment = bench.compare(
            graph,
            cases,
            variants=arms,
            scorers=scorers,
            repeats=repeats,
            name=name,
            budget=budget,
            context=arguments.default_context(graph),
            concurrency=concurrency,
            stop_early=stop_early,
            **functions,
        )
        gate = experiment.gate(
            earlier,
            success=success,
            tokens=token_limit,
            p95=time_limit,
            scores=score_limits,
            margin=margin,
        )
        typer.echo(f"Experiment {experiment.id}\n\n{experiment.verdict}\n\n{gate!r}")
        if blame:
            typer.echo(f"\n{_losses(experiment)}")
        gated_on = [earlier] if isinstance(earlier, Path) else []
        if export and not gate and arguments.is_one_of(export, gated_on):
            typer.echo(f"{export} is kept as it was, or the next run would pass against this one.")
        elif export:
            experiment.export(export)
    if not gate:
        raise typer.Exit(1)


@contextmanager
def _saying_what_is_kept() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        say(str(interrupt))
        raise


def _at_revision(pipeline: str, revision: str | None) -> Graph | None:
    if revision is not None and arguments.is_shipped(pipeline):
        raise WorkbenchError(f"--against is for a graph of your own. Give {arguments.OWN_GRAPH}.")
    return None if revision is None else load_graph(pipeline, revision=revision)


def _arms(
    variants: Path | None, revision: str | None, committed: Graph | None
) -> dict[str, Variant | Graph]:
    if variants is None and committed is None:
        raise WorkbenchError("Give a file of variants, or compare your changes: --against HEAD.")
    arms = arguments.read_variants(variants) if variants else {"working tree": Variant()}
    if revision in arms:
        raise WorkbenchError(f"A variant has the name of the revision, {revision!r}. Rename it.")
    return {str(revision): committed, **arms} if committed else {**arms}


def _losses(experiment: Experiment) -> str:
    losses = experiment.blame()
    lines = (f"{row.variant!r}, case {row.case}: {row.verdict}" for row in losses.itertuples())
    return "\n".join([summary(losses), *lines])


def _number(option: str, text: str, example: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise WorkbenchError(f"{option} needs a number, not {text!r}. Write {option} {example}.")
    return number


def _multiple(option: str, text: str) -> float | None:
    return None if text.lower() == "none" else _number(option, text, "1.2, or none")


def _score_limits(given: list[str], scorers: list[str]) -> dict[str, float]:
    limits = {}
    for each in given:
        name, _, limit = each.partition("=")
        if name not in scorers:
            raise WorkbenchError(f"--score {each} names no --scorer. {did_you_mean(name, scorers)}")
        limits[name] = _number("--score", limit, f"{name}=0.9")
    return limits


def _baseline(bench: Bench, given: str | None) -> Experiment | Path | None:
    if given is None:
        return None
    if Path(given).suffix.lower() != ".json":
        return bench.experiment(given)
    Baseline.read(Path(given))
    return Path(given)
