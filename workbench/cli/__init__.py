"""The command line."""

import os
import sys
import warnings

import typer

from workbench.cli import compare, improve, run, runs, serve, setup, tour
from workbench.cli.groups import with_groups
from workbench.errors import WorkbenchError

app = typer.Typer(
    help="Step, edit, fork and compare LangGraph pipelines, on a local Ollama model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    setup.lab,
    run.run,
    tour.tour,
    compare.compare,
    improve.improve,
    setup.doctor,
    serve.serve,
    serve.worker,
):
    app.command()(with_groups(command))
app.add_typer(runs.app, name="runs")
app.add_typer(setup.model_app, name="model")


def main() -> None:
    sys.path.insert(0, os.curdir)  # for module:graph
    warnings.formatwarning = lambda message, *where, **more: f"Warning: {message}\n"
    try:
        app()
    except (WorkbenchError, OSError) as error:
        sys.exit(f"Error: {error}")
