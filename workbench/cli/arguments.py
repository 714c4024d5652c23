"""What the command line names: pipelines, graphs in modules, and files of variants."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments import scorers
from workbench.history.structure import Graph
from workbench.project.description import project_file
from workbench.project.loader import imported, load_graph, load_project
from workbench.variant.record import Variant

Store = Annotated[str | None, typer.Option(help="A SQLite file or a PostgreSQL URL.")]
Recordings = Annotated[Path | None, typer.Option(help="Replay recorded replies from here.")]
VariantFile = Annotated[Path | None, typer.Option(help="A Variant, as a JSON or TOML file.")]
OWN_GRAPH = "langgraph.json or its folder, file.py:name or module:name"
Pipeline = Annotated[str, typer.Argument(help=f"A shipped pipeline, {OWN_GRAPH}.")]
Cases = Annotated[Path, typer.Argument(help="A CSV, TSV, Excel, JSON or JSON Lines file.")]
Budget = Annotated[int | None, typer.Option(help="Stop after this many tokens.")]
NEEDS = {
    **dict.fromkeys(("research", "industry_report", "agent_team", "orchestrator"), ("corpus",)),
    "content": (),
    "triage": ("categories",),
    "competitor_watch": ("before", "after"),
}


@dataclass
class Sources:
    """What the shipped pipelines work on."""

    corpus: Annotated[Path | None, typer.Option(help="The folder of documents.")] = None
    database: Annotated[Path | None, typer.Option(help="A SQLite file, for agent_team.")] = None
    categories: Annotated[str | None, typer.Option(help="For triage, separated by commas.")] = None
    before: Annotated[
        Path | None, typer.Option(help="For competitor_watch: the earlier folder.")
    ] = None
    after: Annotated[Path | None, typer.Option(help="For competitor_watch: the later folder.")] = (
        None
    )

    def graph(self, name: str) -> Graph:
        if is_shipped(name):
            return self._shipped(name.replace("-", "_"))
        if re.fullmatch(r"[\w-]+", name) and not project_file(name):
            hint = did_you_mean(name, NEEDS)
            raise WorkbenchError(f"There is no pipeline {name!r}. {hint} Or give {OWN_GRAPH}.")
        return load_graph(name)

    def _shipped(self, name: str) -> Graph:
        if missing := [f"--{each}" for each in NEEDS[name] if not getattr(self, each)]:
            raise WorkbenchError(f"{name} needs {' and '.join(missing)}.")
        arguments = [getattr(self, each) for each in NEEDS[name]]
        if name == "triage":
            categories = [each.strip() for each in re.split("[,，]", arguments[0])]
            arguments = [[each for each in categories if each]]
        if name == "agent_team":
            arguments.append(self.database)
        from workbench import pipelines  # slow to import, and of no use to the user's own graph

        built: Graph = getattr(pipelines, name)(*arguments)
        return built

    def catalogue(self, own: list[str]) -> dict[str, Graph]:
        """The user's graphs, then each shipped pipeline that has what it needs."""
        graphs: dict[str, Graph] = {}
        for where in own:
            if not is_shipped(where) and (file := project_file(where)):
                graphs |= load_project(file)
            else:
                graphs[where.rpartition(":")[2]] = self.graph(where)
        ready = [name for name, needs in NEEDS.items() if all(getattr(self, n) for n in needs)]
        if ready != ["content"]:  # It needs nothing, so alone it is no sign that any is wanted.
            graphs |= {name: self._shipped(name) for name in ready if name not in graphs}
        if not graphs:
            raise WorkbenchError(f"Give --corpus DIR, or a graph of your own as {OWN_GRAPH}.")
        return graphs


def default_context(graph: Graph) -> dict[str, Any] | None:
    """The defaults of the graph's context, as on LangGraph's server, if every field has one."""
    if graph.context_schema is None:
        return None
    try:
        graph.context_schema()
    except (TypeError, ValueError):
        return None
    return {}


def is_shipped(name: str) -> bool:
    return name.replace("-", "_") in NEEDS


def read_scorers(references: list[str]) -> dict[str, Any]:
    found = {}
    for reference in references:
        name = reference.rpartition(":")[2]
        if name in found:
            raise WorkbenchError(f"Two scorers are called {name!r}. Rename one.")
        found[name] = scorer(reference)
    return found


def scorer(name: str) -> Any:
    """One of `wb.scorers` by its name, with its defaults, or else a function in a module."""
    found: Any = getattr(scorers, name) if name in scorers.__all__ else imported(name)
    if found in (scorers.format_valid, scorers.lower_is_better, scorers.model_judge):
        raise WorkbenchError(f"{name} needs arguments. Make it in a module, and give module:name.")
    return found() if any(found is getattr(scorers, each) for each in scorers.__all__) else found


def is_one_of(path: Path, others: Iterable[Path]) -> bool:
    return path.expanduser().resolve() in [each.expanduser().resolve() for each in others]


def check_output(option: str, path: Path | None, suffixes: Sequence[str], *inputs: Path) -> None:
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise WorkbenchError(f"The file for {option} must end in {' or '.join(suffixes)}.")
    if not path.expanduser().parent.is_dir():
        raise WorkbenchError(f"Cannot write {path}: there is no folder {path.parent}. Make it.")
    if is_one_of(path, inputs):
        raise WorkbenchError(f"{option} would overwrite {path}, which is an input. Rename it.")


def _data(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        data = tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)
    except ValueError as error:
        raise WorkbenchError(f"{path} is not JSON or TOML in UTF-8: {error}.") from None
    if not isinstance(data, dict):
        raise WorkbenchError(f"{path} must hold names with their values, and not a list.")
    return data


def read_variant(path: Path | None) -> Variant:
    return Variant(**_data(path)) if path else Variant()


def read_variants(path: Path) -> dict[str, Variant]:
    data = _data(path)
    for name in (name for name, overrides in data.items() if not isinstance(overrides, dict)):
        raise WorkbenchError(
            f'In {path}, {name!r} is no variant. Write {{"name": {{"model": ...}}}}.'
        )
    return {name: Variant(**overrides) for name, overrides in data.items()}
