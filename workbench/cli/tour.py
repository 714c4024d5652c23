"""`workbench tour`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.bench import Bench
from workbench.cli import arguments
from workbench.cli.run import driven, ollama_for, text_or_data
from workbench.engine.edits.validation import as_input
from workbench.history.destinations import destination
from workbench.project.loader import load_graph


def tour(
    graph: Annotated[str, typer.Argument(help=f"Your graph: {arguments.OWN_GRAPH}.")],
    input: Annotated[str, typer.Argument(help="Text, or a JSON object of fields.")],
    output: Annotated[Path, typer.Option(help="A notebook, or an .html page.")] = Path(
        "tour.ipynb"
    ),
    recordings: arguments.Recordings = None,
    store: arguments.Store = None,
) -> None:
    """Run a graph once, for real, and write a notebook that teaches it."""
    is_page = output.suffix.lower() in (".html", ".htm")
    loaded, target = load_graph(graph), destination(output, "to_html" if is_page else "to_notebook")
    fields = text_or_data(input)
    given = fields if isinstance(fields, dict) else as_input(loaded, input)
    with ollama_for(graph, recordings), Bench(store, recordings=recordings) as bench:
        run = bench.debug(loaded, given, context=arguments.default_context(loaded))
        try:
            if not driven(run):
                raise typer.Exit(1)
        finally:
            if run.status in ("finished", "failed"):
                typer.echo(run.to_html(target) if is_page else run.to_notebook(target, graph=graph))
