"""What the command line names: pipelines, graphs in modules, and files of variants."""

import inspect
import json
import sys
import tomllib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments import scorers
from workbench.history.structure import Graph, GraphStructure
from workbench.variant import Variant

Store = Annotated[str | None, typer.Option(help="A SQLite file or a PostgreSQL URL.")]
Corpus = Annotated[Path | None, typer.Option(help="The folder of documents.")]
Database = Annotated[Path | None, typer.Option(help="A SQLite file, for agent_team.")]
Categories = Annotated[str | None, typer.Option(help="For triage, separated by commas.")]
Before = Annotated[Path | None, typer.Option(help="For competitor_watch: the earlier folder.")]
After = Annotated[Path | None, typer.Option(help="For competitor_watch: the later folder.")]
Recordings = Annotated[Path | None, typer.Option(help="Replay recorded replies from here.")]
VariantFile = Annotated[Path | None, typer.Option(help="A Variant, as a JSON or TOML file.")]
NEEDS = {
    **dict.fromkeys(("research", "industry_report", "agent_team", "orchestrator"), ("corpus",)),
    "content": (),
    "triage": ("categories",),
    "competitor_watch": ("before", "after"),
}


@dataclass
class Sources:
    corpus: Path | None
    database: Path | None
    categories: str | None
    before: Path | None
    after: Path | None

    def graph(self, name: str) -> Graph:
        if ":" in name:
            graph = imported(name)
            if callable(graph):
                try:
                    inspect.signature(graph).bind()
                except TypeError as error:
                    raise WorkbenchError(f"{name} must need no arguments: {error}.") from None
                graph = graph()
            GraphStructure.of(graph)
            return graph  # type: ignore[no-any-return]
        if (name := name.replace("-", "_")) not in NEEDS:
            hint = did_you_mean(name, NEEDS)
            raise WorkbenchError(f"There is no pipeline {name!r}. {hint} Or give module:graph.")
        if missing := [f"--{each}" for each in NEEDS[name] if not getattr(self, each)]:
            raise WorkbenchError(f"{name} needs {' and '.join(missing)}.")
        given = [getattr(self, each) for each in NEEDS[name]]
        if name == "triage":
            given = [
                [each.strip() for each in given[0].replace("，", ",").split(",") if each.strip()]
            ]
        given += [self.database] if name == "agent_team" else []
        built: Graph = getattr(import_module("workbench.pipelines"), name)(*given)
        return built

    def catalogue(self, own: list[str]) -> dict[str, Graph]:
        """The user's graphs, then each shipped pipeline that has what it needs."""
        ready = [name for name, needs in NEEDS.items() if all(getattr(self, n) for n in needs)]
        if not own and ready == ["content"]:
            raise WorkbenchError("Give --corpus DIR, or a graph of your own as module:graph.")
        graphs = {name.rpartition(":")[2]: self.graph(name) for name in own}
        if ready == ["content"]:
            return graphs
        return graphs | {name: self.graph(name) for name in ready if name not in graphs}


def imported(name: str) -> Any:
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py") or "/" in module:
        file = Path(module).resolve().with_suffix("")
        root = next(each for each in file.parents if not (each / "__init__.py").exists())
        sys.path.insert(0, str(root))
        module = ".".join(file.relative_to(root).parts)
    try:
        found = import_module(module)
    except (ImportError, ValueError, TypeError) as error:
        raise WorkbenchError(f"Cannot import {name!r}: {error}. Write it as module:name.") from None
    if not hasattr(found, attribute):
        public = [each for each in vars(found) if each[0] != "_"]
        raise WorkbenchError(f"{module} has no {attribute!r}. {did_you_mean(attribute, public)}")
    return getattr(found, attribute)


def scorer(name: str) -> Any:
    """One of `wb.scorers` by its name, with its defaults, or else a function in a module."""
    found: Any = getattr(scorers, name) if name in scorers.__all__ else imported(name)
    if found in (scorers.format_valid, scorers.lower_is_better, scorers.model_judge):
        raise WorkbenchError(f"{name} needs arguments. Make it in a module, and give module:name.")
    return found() if any(found is getattr(scorers, each) for each in scorers.__all__) else found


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
