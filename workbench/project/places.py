"""Where modules are, and which of them are the user's own."""

import sys
import sysconfig
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NamedTuple

_LIBRARIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
_WORKBENCH = Path(__file__).resolve().parents[1]
_PROJECT_MARKS = ("langgraph.json", "pyproject.toml", "setup.py", "requirements.txt")


class Place(NamedTuple):
    """Of one module."""

    file: Path | None  # A namespace package has none.
    folders: list[str]  # where its submodules are, if it is a package

    @staticmethod
    def of(spec: ModuleSpec | None) -> "Place | None":
        if spec is None:
            return None
        file = Path(str(spec.origin)).absolute() if spec.has_location else None
        folders = [str(Path(each).absolute()) for each in spec.submodule_search_locations or ()]
        return Place(file, folders) if file or folders else None

    @property
    def paths(self) -> list[Path]:
        """A package's folders, or else the module's file."""
        return [Path(each) for each in self.folders or [str(self.file)]]

    def files(self) -> Path:
        """The folder of its data files."""
        return self.file.parent if self.file else self.paths[0]


def find_in(folders: list[str], name: str) -> Place | None:
    """`name` has no dots."""
    return Place.of(PathFinder.find_spec(name, folders))


def find_anywhere(name: str, folders: list[str]) -> Place | None:
    """As Python would with `folders` as its path, whatever it has imported already."""
    for finder in sys.meta_path:
        if spec := finder.find_spec(name, folders if finder is PathFinder else None):
            return Place.of(spec)
    return None


@lru_cache(maxsize=4096)
def is_installed(place: Path | str) -> bool:
    """For a module's file or folder."""
    path = Path(place).absolute()
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    if any(map(path.resolve().is_relative_to, [*_LIBRARIES, _WORKBENCH])):
        return True
    return any(root_of(path).glob("*.dist-info"))  # as after `pip install --target`


def is_own(namespace: dict[str, Any]) -> bool:
    """Whether a module came from files that are not installed."""
    file = namespace.get("__file__")
    paths = [file] if file else list(namespace.get("__path__", ()))
    return bool(paths) and not any(map(is_installed, paths))


def root_of(file: Path) -> Path:
    """The folder that holds its outermost package."""
    return next(each for each in file.parents if not (each / "__init__.py").exists())


def home_of(root: Path) -> Path:
    """The project's folder, given the one that its modules are imported from."""
    around = (root, *root.parents)
    marked = (each for each in around if any((each / mark).exists() for mark in _PROJECT_MARKS))
    return next(marked, root)
