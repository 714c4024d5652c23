"""Loading a graph from a user's project, as the project stands now or stood at a revision."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from langgraph.store.memory import InMemoryStore

from workbench.common import tracing
from workbench.errors import WorkbenchError, WorkbenchWarning, did_you_mean
from workbench.history.structure import Graph
from workbench.project import by_hand, places
from workbench.project.description import PROJECT_FILE, Description, project_file
from workbench.project.factories import as_graph
from workbench.project.modules import Load, classes_in, own_module
from workbench.project.origin import Address, Origin
from workbench.project.revisions import Checkout


def load_graph(where: str | Path, name: str | None = None, *, revision: str | None = None) -> Graph:
    """The compiled graph in a `langgraph.json` or its folder, or at `"file.py:name"`.

    The project's own modules are imported afresh, so it has the code that is on disk now. Graphs
    that were loaded earlier keep theirs. A factory is called. A project's env file sets the
    variables that you have not set, but for those that turn on LangSmith's tracing.

    Args:
        where: Also `"package.module:name"`, or `"langgraph.json:name"`.
        name: Which graph, if `where` does not say and there are several.
        revision: A git revision, such as `"HEAD"`, to load in place of the working tree.
    """
    address = _address(where, name)
    return load_at(address, None if revision is None else Checkout(address.root, revision))


def load_project(file: Path) -> dict[str, Graph]:
    """All the graphs of a `langgraph.json`. They share their modules, as on LangGraph's server."""
    with _opened(file.parent) as load:
        names = Description.read(file).graphs
        return {name: _from_project(Address(file.parent, file, name), load) for name in names}


def has_changed(graph: Graph) -> bool:
    """Whether `reloaded` has other code to give. It is cheap enough to ask every second."""
    origin = Origin.of(graph)
    return origin.load.has_changed() if origin else by_hand.has_changed(graph)


def reloaded(graph: Graph) -> Graph:
    """The same graph with its code as it is now, and with what it has in memory."""
    origin = Origin.of(graph) or by_hand.origin_of(graph)
    if origin is None:
        return by_hand.renewed(graph)
    return origin.passed_on(graph, load_at(origin.address))


def classes_of_project(graph: Graph) -> dict[str, type]:
    """The classes in the modules that it was loaded with, by the names that stored values use."""
    origin = Origin.of(graph)
    modules = dict(origin.load.modules) if origin else {}
    return {
        f"{name}:{kind.__qualname__}": kind
        for name, module in modules.items()
        for kind in classes_in(module, name)
    }


def imported(reference: str, beside: Graph | None = None) -> Any:
    """The object at `file.py:name` or `module:name`, such as a scorer.

    Nothing is imported afresh. It shares its modules with the graph `beside`, or the last loaded.
    """
    place, name = _split(reference)
    if not name:
        raise WorkbenchError(f"Cannot import {reference!r}. Write it as module:name.")
    origin = None if beside is None else Origin.of(beside)
    load = origin.load if origin else None
    if _is_file(place):
        file = Path(place).expanduser().resolve()
        root, module = _module_of(file)
        if str(root) not in sys.path:
            sys.path.insert(0, str(root))
        return _attribute(_import(module, load, file), name, place)
    return _attribute(_import(place, load), name, place)


def _address(where: str | Path, name: str | None) -> Address:
    place, named = _split(os.fspath(where))
    if name and named and name != named:
        raise WorkbenchError(f"{where} names a graph already, so leave out name={name!r}.")
    name = name or named
    if file := project_file(place):
        return Address(file.parent, file, name)
    if not name:
        raise WorkbenchError(
            f"There is no {PROJECT_FILE} at {place}. Give that file or its folder, "
            "or a graph as file.py:name or module:name."
        )
    if _is_file(place):
        file = Path(place).expanduser().resolve().with_suffix(".py")
        return Address(places.root_of(file), file, name)
    return Address.of_module(place, name)


def _split(reference: str) -> tuple[str, str | None]:
    """The place, and the name after its colon. The colon of a Windows drive is not that."""
    drive, rest = os.path.splitdrive(reference)
    place, colon, name = rest.rpartition(":")
    if not colon or Path(reference).exists():
        return reference, None
    return drive + place, name


def _is_file(place: str) -> bool:
    return place.endswith(".py") or Path(place).name != place


@contextmanager
def _opened(home: Path, checkout: Checkout | None = None) -> Iterator[Load]:
    load = Load(home, checkout)
    with tracing.switches_ignored(), load.opening():  # Its modules and factory may call a model.
        load.environment.withdraw_earlier()
        yield load


def load_at(address: Address, checkout: Checkout | None = None) -> Graph:
    """From the working tree, or from its counterpart in `checkout`."""
    with _opened(places.home_of(address.root), checkout) as load:
        if isinstance(address.place, Path) and address.place.suffix == ".json":
            return _from_project(address, load)
        if isinstance(address.place, Path):
            module = _import_file(address.place, load)
        else:
            load.add_root(load.located(address.root))
            module = _import(address.place, load)
        graph = _graph_in(module, str(address.place), str(address.name), load)
        return Origin(address, load, graph).mark(graph)


def _from_project(address: Address, load: Load) -> Graph:
    file = load.located(Path(address.place))
    if load.watch(file) is None:
        raise WorkbenchError(f"There is no file {address.place}{load.when}.")
    project = Description.read(file)
    address = replace(address, name=project.chosen(address.name, Path(address.place)))
    folder = file.parent
    if isinstance(project.env, str) and load.watch(folder / project.env) is None:
        folder = address.root  # It is in no revision.
    for variable, value in project.variables(folder).items():
        load.environment.give(variable, value)
    for dependency in project.dependencies:
        if (file.parent / dependency).is_dir():  # The others are packages, for pip.
            load.add_root(Path(os.path.normpath(file.parent / dependency)))
    place, name = _split(project.reference(str(address.name)))
    if not name:
        raise WorkbenchError(f"Cannot import {place!r}. Write it as module:name.")
    if _is_file(place):
        module = _import_file((file.parent / Path(place).expanduser()).resolve(), load)
    else:
        module = _import(place, load)
    graph = _graph_in(module, place, name, load)
    if graph.store is None:  # Such a graph counts on LangGraph's server to give it one.
        graph = graph.copy({"store": InMemoryStore()})
        if project.store and project.store.index:
            warnings.warn(
                f"The store's index in {address.place} is not built, so a search of the store is "
                "not ranked by meaning. For that, pass store= with an index of your own.",
                WorkbenchWarning,
                stacklevel=4,
            )
    return Origin(address, load, graph).mark(graph)


def _graph_in(module: ModuleType, place: str, name: str, load: Load) -> Graph:
    return as_graph(_attribute(module, name, place), f"{place}:{name}", load.entered)


def _attribute(module: ModuleType, name: str, place: str) -> Any:
    if not hasattr(module, name):
        public = [each for each in vars(module) if not each.startswith("_")]
        raise WorkbenchError(f"{place} has no {name!r}. {did_you_mean(name, public)}")
    return getattr(module, name)


def _module_of(path: Path, when: str = "") -> tuple[Path, str]:
    """The folder to import from, and its name there, which stored values of its classes use."""
    file = path.with_suffix(".py")
    if not file.is_file():
        raise WorkbenchError(f"There is no file {file}{when}.")
    root = places.root_of(file)
    return root, ".".join(file.with_suffix("").relative_to(root).parts).removesuffix(".__init__")


def _import_file(file: Path, load: Load) -> ModuleType:
    root, name = _module_of(load.located(file), load.when)
    load.add_root(root)
    return _import(name, load, file)


def _import(name: str, load: Load | None, file: Path | None = None) -> ModuleType:
    try:
        module = own_module(load, name) or import_module(name)
    except Exception as error:  # Importing runs the project's code, which can raise anything.
        what = f"{name!r}{load.when if load else ''}"
        raise WorkbenchError(f"Cannot import {what}: {type(error).__name__}: {error}") from error
    found = getattr(module, "__file__", None)
    if file and not (found and _is_same(load, file.with_suffix(".py"), found)):
        raise WorkbenchError(
            f"Cannot import {file}, since the name {name!r} belongs to {found or 'Python'}. "
            "Rename the file."
        )
    return module


def _is_same(load: Load | None, file: Path, found: str) -> bool:
    return (load.located(file) if load else file).resolve() == Path(found).resolve()
