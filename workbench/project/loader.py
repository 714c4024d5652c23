"""Loading a graph from a user's project, as the project stands."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from dotenv import dotenv_values
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel, ValidationError

from workbench.common import loop, tracing
from workbench.errors import WorkbenchError, WorkbenchWarning, did_you_mean, in_words
from workbench.history.structure import Graph, GraphStructure

PROJECT_FILE = "langgraph.json"

# A factory's connections, to a tool server for instance, must last as long as its graph may run.
_entered: list[object] = []
_saved_when_imported: dict[Path, int] = {}


class _Entry(BaseModel):
    path: str


class _Store(BaseModel):
    index: object = None


class _Project(BaseModel):
    """The parts of langgraph.json that matter without LangGraph's server."""

    graphs: dict[str, str | _Entry]
    dependencies: list[str] = []
    env: str | dict[str, str | int | float | bool] | None = None
    store: _Store | None = None


def load_graph(where: str | Path, name: str | None = None) -> Graph:
    """The compiled graph in a `langgraph.json` or its folder, or at `"file.py:name"`.

    A factory is called. A project's env file sets the variables that are not set already,
    but for those that turn on LangSmith's tracing.

    Args:
        where: Also `"package.module:name"`, or `"langgraph.json:name"`.
        name: Which graph, if `where` does not say and there are several.
    """
    with tracing.switches_ignored():  # Its modules and its factory may call a model.
        return _load(where, name)


def _load(where: str | Path, name: str | None) -> Graph:
    place, named = _split(os.fspath(where))
    if name and named and name != named:
        raise WorkbenchError(f"{where} names a graph already, so leave out name={name!r}.")
    name = name or named
    if file := project_file(place):
        return _from_project(file, name)
    if not name:
        raise WorkbenchError(
            f"There is no {PROJECT_FILE} at {place}. Give that file or its folder, "
            "or a graph as file.py:name or module:name."
        )
    return _as_graph(imported(f"{place}:{name}"), f"{place}:{name}")


def project_file(where: str) -> Path | None:
    """The langgraph.json that `where` is or holds."""
    path = Path(where).expanduser().resolve()
    file = path if path.suffix == ".json" else path / PROJECT_FILE
    return file if file.is_file() else None


def graph_names(file: Path) -> list[str]:
    return list(_read(file).graphs)


def imported(reference: str, folder: Path | None = None) -> Any:
    """The object at `file.py:name` or `module:name`. A relative path starts from `folder`."""
    place, name = _split(reference)
    if not name:
        raise WorkbenchError(f"Cannot import {reference!r}. Write it as module:name.")
    if place.endswith(".py") or Path(place).name != place:
        module = _import_file((folder or Path()) / Path(place).expanduser())
    else:
        module = _import(place)
    if not hasattr(module, name):
        public = [each for each in vars(module) if not each.startswith("_")]
        raise WorkbenchError(f"{place} has no {name!r}. {did_you_mean(name, public)}")
    return getattr(module, name)


def _split(reference: str) -> tuple[str, str | None]:
    """The place, and the name after its colon. The colon of a Windows drive is not that."""
    drive, rest = os.path.splitdrive(reference)
    place, colon, name = rest.rpartition(":")
    if not colon or Path(reference).exists():
        return reference, None
    return drive + place, name


def _read(file: Path) -> _Project:
    try:
        return _Project.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise WorkbenchError(f"Cannot read {file}: {in_words(error.errors()[:1])}") from None
    except UnicodeError:
        raise WorkbenchError(f"Cannot read {file}: save it as UTF-8.") from None


def _from_project(file: Path, name: str | None) -> Graph:
    project = _read(file)
    if name is None and len(project.graphs) == 1:
        (name,) = project.graphs
    if name not in project.graphs:
        problem = f"has no graph {name!r}" if name else "does not have just one graph: name it"
        raise WorkbenchError(f"{file} {problem}. {did_you_mean(name or '', project.graphs)}")
    _set_environment(project, file.parent)
    for dependency in project.dependencies:
        if (file.parent / dependency).is_dir():  # The others are packages, for pip.
            _add_to_path((file.parent / dependency).resolve())
    entry = project.graphs[name]
    reference = entry if isinstance(entry, str) else entry.path
    graph = _as_graph(imported(reference, file.parent), reference)
    if graph.store is not None:
        return graph
    # Such a graph counts on LangGraph's server to give it a store.
    if project.store and project.store.index:
        warnings.warn(
            f"The store's index in {file} is not built, so a search of the store is not ranked "
            "by meaning. For that, pass store= with an index of your own.",
            WorkbenchWarning,
            stacklevel=3,
        )
    return graph.copy({"store": InMemoryStore()})


def _set_environment(project: _Project, folder: Path) -> None:
    """An env file that is missing is no fault: projects name one that git ignores."""
    if isinstance(project.env, str):
        try:
            variables = dotenv_values(folder / project.env, encoding="utf-8-sig")
        except UnicodeError:
            raise WorkbenchError(f"Cannot read {folder / project.env}: save it as UTF-8.") from None
    else:
        variables = {name: str(value) for name, value in (project.env or {}).items()}
    for name, value in variables.items():
        if value is not None and not tracing.is_switch(name):
            os.environ.setdefault(name, value)


def _add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _import_file(path: Path) -> ModuleType:
    """Imports it under its package's name, so that stored values of its classes can be read."""
    file = path.resolve().with_suffix(".py")
    if not file.is_file():
        raise WorkbenchError(f"There is no file {file}.")
    root = next(each for each in file.parents if not (each / "__init__.py").exists())
    _add_to_path(root)
    name = ".".join(file.with_suffix("").relative_to(root).parts).removesuffix(".__init__")
    module = _import(name)
    if not module.__file__ or not file.samefile(module.__file__):
        raise WorkbenchError(
            f"Cannot import {file}, since the name {name!r} belongs to {module.__file__}. "
            "Rename the file, or load it in a kernel of its own."
        )
    _warn_of_edits(name.partition(".")[0])
    return module


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except Exception as error:  # Importing runs the project's code, which can raise anything.
        raise WorkbenchError(f"Cannot import {name!r}: {type(error).__name__}: {error}") from error


def _warn_of_edits(package: str) -> None:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] != package or not getattr(module, "__file__", None):
            continue
        file = Path(str(module.__file__))
        saved = file.stat().st_mtime_ns if file.exists() else 0
        if _saved_when_imported.setdefault(file, saved) != saved:
            warnings.warn(
                f"{file} has changed since Python imported it, and the graph has the old code. "
                "Restart the kernel to load the new.",
                WorkbenchWarning,
                stacklevel=2,
            )


def _as_graph(found: Any, reference: str) -> Graph:
    if callable(found):
        found = _called(found, reference)
    if inspect.isawaitable(found) or isinstance(found, AbstractAsyncContextManager):
        found = loop.wait(_awaited(found))  # on the loop where the graph will run
    elif isinstance(found, AbstractContextManager):
        _entered.append(found)
        found = found.__enter__()
    if isinstance(found, StateGraph):
        found = found.compile()
    GraphStructure.of(found)
    return cast(Graph, found)


def _called(factory: Callable[..., Any], reference: str) -> Any:
    signature = inspect.signature(factory)
    config: dict[str, Any] = {
        name: {"configurable": {}}
        for name, parameter in signature.parameters.items()
        if name == "config" or "RunnableConfig" in str(parameter.annotation)
    }
    try:
        signature.bind(**config)
    except TypeError as error:
        raise WorkbenchError(
            f"{reference} must need no arguments but `config`: {error}. "
            "Call it in a function of your own, and name that."
        ) from None
    return factory(**config)


async def _awaited(made: Any) -> Any:
    if inspect.isawaitable(made):
        return await made
    _entered.append(made)
    return await made.__aenter__()
