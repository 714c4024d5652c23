"""A copy of the user's project, which can be loaded with other texts in its files."""

import ast
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

from workbench.history.structure import Graph
from workbench.improve.patch import sources
from workbench.improve.patch.script import statements_for
from workbench.improve.patch.sources import CannotPatch, Source, Texts
from workbench.project import by_hand, places
from workbench.project.loader import load_at
from workbench.project.modules import withdraw
from workbench.project.origin import Address, Origin
from workbench.project.revisions import Checkout

LARGEST_FILE, LARGEST_PROJECT = 50_000_000, 1_000_000_000  # bytes
_SCRIPT = "workbench_script"  # in the copy: what a notebook or a script makes its graph with
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


class Project(Checkout):
    """`root` is the folder that is copied."""

    def __init__(self, graph: Graph, scratch: Path) -> None:
        self.revision = "patched"
        self._graph, self._origin = graph, Origin.of(graph) or by_hand.origin_of(graph)
        self._address, self._script = (
            (self._origin.address, []) if self._origin else _in_main(graph)
        )
        self.root = places.home_of(self._address.root.resolve())
        self._copy = scratch.resolve() / (self.root.name or "project")
        self._files = list(_copied(self.root, self._copy))
        self._loaded = {*self._script}

    def counterpart(self, path: Path) -> Path:
        """Its place in the copy. What is outside the project, or was left out, stays."""
        real = path.resolve()
        if path.is_relative_to(self._copy) or not real.is_relative_to(self.root):
            return path
        moved = self._copy / real.relative_to(self.root)
        return moved if moved.exists() or not real.exists() else path

    def diff(self, texts: Texts) -> str:
        """From the repository's root. With none, from the working folder if it has the files."""
        here, files = Path.cwd().resolve(), texts.keys() - sources.cells().keys()
        start = here if all(Path(name).is_relative_to(here) for name in files) else self.root
        repositories = (
            each for each in (self.root, *self.root.parents) if (each / ".git").exists()
        )
        return sources.unified_diff(texts, next(repositories, start))

    def sources(self, texts: Texts) -> list[Source]:
        """The code that has been seen to load, and the text files."""
        names = [*sorted(self._loaded), *map(str, filter(sources.is_text_file, self._files))]
        found = [Source(name, texts.get(name) or sources.read(name)) for name in names]
        return [each for each in found if not each.is_python or _parses(each)]

    @contextmanager
    def loaded(self, texts: Texts) -> Iterator[Graph]:
        """For so long, relative paths lead into the copy too."""
        files = {name: text for name, text in texts.items() if name not in self._script}
        if self._script:
            script = [Source(name, texts.get(name) or sources.read(name)) for name in self._script]
            trees = [each.tree for each in script if _parses(each)]
            name, live = str(self._address.name), vars(sys.modules["__main__"])
            files[str(self._address.place)] = statements_for(name, trees, live)
        written = {self._copy / Path(name).relative_to(self.root): name for name in files}
        try:
            for file, name in written.items():
                file.write_bytes(files[name].encode())
            with chdir(self.counterpart(Path.cwd())):
                graph = load_at(self._address, self)
                try:
                    yield self._origin.passed_on(self._graph, graph) if self._origin else graph
                finally:
                    self._note_modules(graph)
        finally:
            for file, name in written.items():
                file.write_bytes(sources.read(name).encode())

    def _note_modules(self, graph: Graph) -> None:
        """None of the copy's may stay among the notebook's."""
        origin = Origin.of(graph)
        for name, module in list(origin.load.modules.items()) if origin else ():
            file = sources.file_of(module)
            if file and file.is_relative_to(self._copy) and name != _SCRIPT:
                self._loaded.add(str(self.root / file.relative_to(self._copy)))
            if sys.modules.get(name) is module and "." not in name:
                withdraw(name)


def _in_main(graph: Graph) -> tuple[Address, list[str]]:
    """For a graph that a notebook or a script has made: where to load it, and from which code."""
    main = sys.modules["__main__"]
    names = (name for name, value in vars(main).items() if value is graph)
    if not (name := next((each for each in names if each.strip("_0123456789")), None)):
        raise CannotPatch(
            "It is not known how to load this graph again. Get it with wb.load_graph, or give it "
            "a name at the top level of a file or a cell."
        )
    file = None if sources.cells() else sources.file_of(main)
    folder = file.parent if file else Path.cwd().resolve()
    address = Address(folder, folder / f"{_SCRIPT}.py", name)
    return address, [str(file)] if file else list(sources.cells())


def _copied(root: Path, copy: Path) -> Iterator[Path]:
    """Without hidden folders, environments and very large files."""
    total = 0
    for name, folders, files in os.walk(root):
        folder = Path(name)
        (target := copy / folder.relative_to(root)).mkdir(parents=True)
        folders[:] = sorted(each for each in folders if _is_the_projects(folder / each, copy))
        for file in (folder / each for each in sorted(files)):
            if file.is_file() and (size := file.stat().st_size) <= LARGEST_FILE:
                if (total := total + size) > LARGEST_PROJECT:
                    raise CannotPatch(
                        f"{root} is too large to copy. Keep the graph in a folder of its own, "
                        "with a pyproject.toml or a langgraph.json."
                    )
                with suppress(PermissionError):
                    shutil.copyfile(file, target / file.name)
                    yield file


def _is_the_projects(folder: Path, copy: Path) -> bool:
    if folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules"):
        return False
    is_environment = any((folder / mark).exists() for mark in _MARKS_OF_AN_ENVIRONMENT)
    return not is_environment and folder != copy.parent


def _parses(source: Source) -> bool:
    try:
        return isinstance(source.tree, ast.Module)
    except SyntaxError:
        return False
