"""`workbench runs`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.bench import Bench
from workbench.cli import arguments

app = typer.Typer()


@app.callback(invoke_without_command=True)
def runs(context: typer.Context, store: arguments.Store = None) -> None:
    """List, export or delete stored runs."""
    context.obj = store
    if context.invoked_subcommand is None:
        with Bench(store) as bench:
            listed = bench.runs
        table = listed.astype(str).where(listed.notna(), "")
        typer.echo(table.to_string(index=False) if len(table) else "There are no runs yet.")


@app.command()
def export(
    context: typer.Context,
    run: str,
    path: Annotated[Path, typer.Argument(help="NAME.html for a page, NAME.db for the data.")],
    store: arguments.Store = None,
) -> None:
    """Write a run as one offline page, or as data that a colleague can open and fork."""
    with Bench(store or context.obj) as bench:
        opened = bench.open(run)
        typer.echo(opened.to_html(path) if path.suffix.lower() == ".html" else opened.export(path))


@app.command()
def delete(context: typer.Context, ids: list[str], store: arguments.Store = None) -> None:
    """Delete runs or experiments, and give their space back."""
    with Bench(store or context.obj) as bench:
        bench.delete(*ids)
