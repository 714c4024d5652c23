"""Where a graph was loaded from, and what the same graph takes over when it is loaded again."""

# ruff: noqa: SLF001  An InMemoryStore has no other way to keep its items' times and vectors.

import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from workbench.history.structure import Graph, GraphStructure
from workbench.project import places
from workbench.project.modules import Load, outer_path
from workbench.variant.application import applied, variants_of

_MARK = "_workbench_origin"
# What the user may have changed since it was loaded, as with `graph.with_config()`.
_SETTINGS = (
    "config",
    "checkpointer",
    "store",
    "cache",
    "interrupt_before_nodes",
    "interrupt_after_nodes",
)


@dataclass(frozen=True)
class Address:
    """It means the same after the working folder has changed."""

    root: Path  # the folder of the langgraph.json, or the one to import from
    place: Path | str  # a langgraph.json, a Python file or a module's name
    name: str | None

    @staticmethod
    def of_module(module: str, name: str) -> "Address":
        top = module.partition(".")[0]
        place = places.find_anywhere(top, [*outer_path(), *sys.path])
        if place is None:  # It may be that of a project which was loaded earlier.
            place = places.Place.of(getattr(sys.modules.get(top), "__spec__", None))
        is_own = place is not None and not places.is_installed(place.paths[0])
        return Address(place.paths[0].parent if place and is_own else Path.cwd(), module, name)


class Origin:
    def __init__(self, address: Address, load: Load, graph: Graph) -> None:
        self.address, self.load = address, load
        self._settings = {name: getattr(graph, name) for name in _SETTINGS}
        self._variants = len(variants_of(graph))
        self.since = datetime.now(UTC)  # What its store has from then on, runs have written.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Its modules cannot be copied or sent to another process.

    @staticmethod
    def of(graph: Graph) -> "Origin | None":
        origin: Origin | None = getattr(core_of(graph), _MARK, None)
        return origin

    def mark(self, graph: Graph) -> Graph:
        setattr(core_of(graph), _MARK, self)
        return graph

    def passed_on(self, old: Graph, new: Graph) -> Graph:
        """`new`, with what `old` has gained since it was loaded."""
        changed = {
            name: getattr(old, name)
            for name, value in self._settings.items()
            if getattr(old, name) is not value and getattr(old, name) != value
        }
        _keep_threads(self._settings["checkpointer"], new.checkpointer)
        _keep_items(self._settings["store"], new.store, self.since)
        if origin := Origin.of(new):
            origin.since = self.since
        new = new.copy(changed) if changed else new
        for variant in variants_of(old)[self._variants :]:
            new = applied(new, variant)
        return new


def core_of(graph: Graph) -> Any:
    """What the copies of a graph share: its builder, or an entrypoint's function."""
    GraphStructure.of(graph)  # refuses what is not a graph
    return getattr(graph, "builder", None) or next(iter(graph.nodes.values())).bound


def _keep_threads(old: Any, new: Any) -> None:
    """Both then have the same contents, as if they were one database."""
    are_in_memory = isinstance(old, InMemorySaver) and isinstance(new, InMemorySaver)
    if are_in_memory and not any(new.storage.values()):
        new.storage, new.writes, new.blobs = old.storage, old.writes, old.blobs


def _keep_items(old: Any, new: Any, since: datetime) -> None:
    """The new store is filled and not replaced, since the project's code may refer to it."""
    if old is new or not (isinstance(old, InMemoryStore) and isinstance(new, InMemoryStore)):
        return
    if not any(new._data.values()):
        new._data, new._vectors = old._data, old._vectors
        return
    # The project fills it as it is imported, and those items may be just what was edited.
    for namespace, items in list(old._data.items()):
        for key, item in list(items.items()):
            if item.updated_at >= since:
                new._data[namespace][key] = item
                new._vectors[namespace][key] = old._vectors[namespace][key]
