"""One load of a project: its own modules, imported afresh and apart from any other load's.

`sys.modules` has the newest module of each name, for the notebook and for libraries. An import
that a project's own code makes does not look there, but in the load that this code came from.
"""

import builtins
import importlib
import io
import os
import pkgutil
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from importlib.abc import InspectLoader, Loader
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, module_from_spec, resolve_name, spec_from_file_location
from itertools import count
from pathlib import Path
from sys import _getframe
from types import CodeType, FrameType, ModuleType
from typing import Any, TypeGuard, cast
from unittest.mock import patch

from workbench.common.once import once
from workbench.project import environment, places
from workbench.project.code import Version, content_of, imports_in
from workbench.project.environment import Environment
from workbench.project.places import Place
from workbench.project.revisions import Checkout
from workbench.store.encoding import secrets

LARGEST_WATCHED = 1_000_000  # bytes of a file that a project reads while it is imported

_holders: dict[str, "Load"] = {}  # whose modules `sys.modules` has, by top-level name
_on_path: list[str] = []  # what the last load added to `sys.path`
_opening = threading.RLock()
_taking = threading.Lock()
_numbers = count()


class Load(InspectLoader):
    """It is the `__loader__` of its modules, which is how their code is told from any other."""

    def __init__(self, home: Path, checkout: Checkout | None = None) -> None:
        self.number, self.checkout = next(_numbers), checkout
        self.when = f" at revision {checkout.revision!r}" if checkout else ""
        self.environment = Environment(home)
        self.modules: dict[str, ModuleType] = {}
        self.files: dict[Path, bytes | None] = {}  # what was in each file that it depends on
        self.entered: list[object] = []  # a factory's connections, open while its graph may run
        self._folders = [self.located(home)]  # under which modules are its own
        self._path: list[str] = []
        self._outer_path: list[str] = []
        self._places: dict[str, Place | None] = {}  # None for one that its revision lacks
        self._foreign: set[str] = set()
        self._locks: dict[str, threading.RLock] = {}
        self._displaced: dict[str, tuple[Load | None, dict[str, ModuleType]]] = {}
        self.is_opening = False

    def located(self, path: Path) -> Path:
        """Where this load reads a path of the working tree."""
        return self.checkout.counterpart(path) if self.checkout else path

    def watch(self, file: Path) -> bytes | None:
        return self.files.setdefault(file, content_of(file))

    def has_changed(self) -> bool:
        files = {} if self.checkout else dict(self.files)
        return any(content_of(file) != content for file, content in files.items())

    @contextmanager
    def opening(self) -> Iterator[None]:
        """While its graph is imported and made. If that fails, the earlier load is still there."""
        _install()
        importlib.invalidate_caches()
        with _opening:
            before = list(sys.path)
            self._outer_path = sys.path[:] = outer_path()
            self.is_opening = True
            try:
                with self._watching_files():
                    yield
                self._read_ahead()
                self._import_classes_in_use()
            except BaseException:
                self._give_back(before, list(self._displaced))
                raise
            finally:
                self.is_opening = False
                secrets.learn_environment()  # The next load may replace some.
            self._path = _without(sys.path, self._outer_path)
            if self.checkout:  # A name goes on meaning the working tree's module.
                self._give_back(before, [top for top, was in self._displaced.items() if was[1]])
            else:
                _on_path[:] = self._path
            self._displaced = {}

    def add_root(self, folder: Path) -> None:
        """Have its modules imported from this folder, before any other."""
        if folder not in self._folders[1:]:
            self._folders.append(folder)
            sys.path.insert(0, str(folder))

    def owns(self, name: str) -> bool:
        top = name.partition(".")[0]
        if top not in self._places and top not in self._foreign:
            self._decide(top)
        return top in self._places

    def module(self, name: str) -> ModuleType:
        """One that it owns, imported on first use."""
        parent, _, tail = name.rpartition(".")
        if parent and parent not in self.modules:
            self.module(parent)
        with self._locks.setdefault(name, threading.RLock()):
            if name not in self.modules:
                self._execute(name)
                if parent:
                    setattr(self.modules[parent], tail, self.modules[name])
            return self.modules[name]

    def find(self, name: str) -> Place | None:
        """For a name that it owns. From then on the file's text is fixed for this load."""
        if name not in self._places:
            parent, _, tail = name.rpartition(".")
            around = self.find(parent)
            folders = getattr(self.modules.get(parent), "__path__", around and around.folders)
            if not (place := places.find_in(list(folders or ()), tail)):
                return None
            self._keep(name, place)
        return self._places[name]

    def get_source(self, fullname: str) -> str | None:
        version = self._version(fullname)
        return decode_source(version.source) if version else None

    def get_code(self, fullname: str) -> CodeType:
        if version := self._version(fullname):
            return version.code()
        return compile("", fullname, "exec")

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return Path(path).read_bytes()

    def get_resource_reader(self, fullname: str) -> Place | None:
        """For `importlib.resources`."""
        return self._places.get(fullname)

    def _version(self, name: str) -> Version | None:
        place = self._places.get(name)
        if place and place.file and place.file.suffix == ".py":
            return Version.of(str(place.file), self.files[place.file] or b"")
        return None

    def _keep(self, name: str, place: Place | None) -> None:
        if place and place.file and place.file.suffix == ".py":
            self.watch(place.file)
        self._places[name] = place

    def _decide(self, top: str) -> None:
        """Whether a top-level name is the project's own. A library that is imported keeps its."""
        namespace = getattr(sys.modules.get(top), "__dict__", {})
        is_library = top in sys.modules and top not in _holders and not places.is_own(namespace)
        is_taken = is_library or top in ("__main__", "workbench")
        place = None if is_taken else places.find_anywhere(top, [*self._path, *sys.path])
        if place and all(map(self._is_own, place.paths)):
            path = place.paths[0]
            if (moved := self.located(path)) != path:
                place = places.find_in([str(moved.parent)], path.stem)
            with _taking:  # The nodes of two loads may import one name at the same moment.
                is_newest = top not in _holders or _holders[top].number < self.number
                if self.is_opening or (is_newest and not self.checkout):
                    self._take(top)
            self._keep(top, place)
        elif is_taken or (place and top not in _holders):
            self._foreign.add(top)

    def _is_own(self, path: Path) -> bool:
        if places.is_installed(path) or (path.is_file() and path.suffix != ".py"):
            return False
        root = path.parent
        added = _without(sys.path, self._outer_path) if self.is_opening else self._path
        return (
            any(map(self.located(root).is_relative_to, self._folders))
            or root == Path.cwd()
            or any(root == Path(each).absolute() for each in added)
        )

    def _take(self, top: str) -> None:
        displaced = withdraw(top)
        _holders[top] = self
        if self.is_opening:
            self._displaced[top] = displaced

    def _give_back(self, path: list[str], tops: list[str]) -> None:
        sys.path[:] = path
        for top in tops:
            holder, modules = self._displaced[top]
            withdraw(top)
            sys.modules.update(modules)
            if holder:
                _holders[top] = holder

    def _execute(self, name: str) -> None:
        place, other = self.find(name), sys.modules.get(name)
        if place is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        holder = _holders.get(name.partition(".")[0])
        if holder is self and _is_plain(other) and place == Place.of(other.__spec__):
            self.modules[name] = other  # The notebook or a library has imported it since.
            return
        spec = self._spec(name, place)
        # Dataclasses and type hints look for it in `sys.modules`.
        sys.modules[name] = self.modules[name] = module_from_spec(spec)
        try:
            cast(Loader, spec.loader).exec_module(self.modules[name])
            if holder is self and _is_plain(replacement := sys.modules.get(name)):
                self.modules[name] = replacement  # It has put something else in its own place.
        except BaseException:
            del self.modules[name]
            raise
        finally:
            holder = _holders.get(name.partition(".")[0])  # A newer load may have taken it since.
            if holder and name in holder.modules:
                sys.modules[name] = holder.modules[name]
            elif _is_plain(other):
                sys.modules[name] = other
            else:
                sys.modules.pop(name, None)

    def _spec(self, name: str, place: Place) -> ModuleSpec:
        spec = None
        if place.file:
            loader = self if place.file.suffix == ".py" else None  # or else it is compiled
            spec = spec_from_file_location(name, place.file, loader=loader)
        spec = spec or ModuleSpec(name, self)
        spec.submodule_search_locations = list(place.folders) or None
        return spec

    def _read_ahead(self) -> None:
        """Fix the text of what its functions will import, before the user can edit that."""
        done: set[str] = set()
        while waiting := self._places.keys() - done:
            done |= waiting
            for name in waiting:
                for wanted in self._may_import(name):
                    if self.owns(wanted):
                        self.find(wanted)

    def _import_classes_in_use(self) -> None:
        """A value that an earlier load made must find its class here, before a node imports it."""
        for _, modules in list(self._displaced.values()):
            for name, module in modules.items():
                if self._places.get(name) and list(classes_in(module, name)):
                    with suppress(Exception):  # The node that imports it will show the error.
                        self.module(name)

    def _may_import(self, name: str) -> Iterator[str]:
        version, place = self._version(name), self._places[name]
        if version is None or place is None:
            return
        package = name if place.folders else name.rpartition(".")[0]
        yield from imports_in(version.source, package)
        if b"import_module(" in version.source or b"__import__(" in version.source:
            yield from _all_in([str(each) for each in self._folders[1:]])  # The name is computed.

    @contextmanager
    def _watching_files(self) -> Iterator[None]:
        """A prompt may be in a text file, which the project reads as it is imported."""
        plain = builtins.open

        @wraps(plain)
        def opened(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            stream = plain(file, mode, *args, **kwargs)
            if self.is_opening and isinstance(file, str | Path) and set(mode) <= set("rbt"):
                path = Path(file).absolute()
                is_small = os.fstat(stream.fileno()).st_size <= LARGEST_WATCHED
                is_own = any(map(path.is_relative_to, self._folders))
                if is_small and is_own and path.is_file() and not places.is_installed(path):
                    self.watch(path)
            return stream

        with patch.object(builtins, "open", opened), patch.object(io, "open", opened):
            yield


def classes_in(holder: Any, module: str, prefix: str = "") -> Iterator[type]:
    """Those that the module of this name defines, and those nested in them."""
    for each in list(getattr(holder, "__dict__", {}).values()):
        is_class = issubclass(type(each), type)  # `isinstance` would wake a lazy proxy.
        if is_class and each.__module__ == module and each.__qualname__.startswith(prefix):
            yield each
            yield from classes_in(each, module, f"{each.__qualname__}.")


def withdraw(top: str) -> tuple[Load | None, dict[str, ModuleType]]:
    """Take a module and its submodules out of `sys.modules`. Returns them, and whose they were."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] == top]
    return _holders.pop(top, None), {name: sys.modules.pop(name) for name in names}


def outer_path() -> list[str]:
    """`sys.path` as the user has it, without what the last load added."""
    return _without(sys.path, _on_path)


def _without(path: list[str], unwanted: list[str]) -> list[str]:
    rest = list(path)
    for each in unwanted:
        with suppress(ValueError):
            rest.remove(each)
    return rest


def _all_in(folders: list[str], prefix: str = "") -> Iterator[str]:
    for folder in folders:
        for each in pkgutil.iter_modules([folder]):
            yield prefix + each.name
            if each.ispkg:
                yield from _all_in([str(Path(folder, each.name))], f"{prefix}{each.name}.")


def _load_of(namespace: Mapping[str, Any] | None) -> Load | None:
    loader = namespace.get("__loader__") if isinstance(namespace, dict) else None
    return loader if isinstance(loader, Load) else None


def _is_plain(module: ModuleType | None) -> TypeGuard[ModuleType]:
    """Whether it belongs to no load."""
    return module is not None and _load_of(getattr(module, "__dict__", None)) is None


def _running() -> Load | None:
    """That of the nearest code of a project on the stack, which may have called a library."""
    frame: FrameType | None = _getframe()
    while frame:
        if load := _load_of(frame.f_globals):
            return load
        frame = frame.f_back
    return None


def own_module(load: Load | None, name: str) -> ModuleType | None:
    """None if it is for Python to import.

    A project must then not find another's module, and nothing must find that of a revision.
    """
    if load and load.owns(name):
        return load.module(name)
    holder = _holders.get(top := name.partition(".")[0])
    if holder and (load or (holder.checkout and not holder.is_opening)):
        withdraw(top)
    return None


@once
def _install() -> None:
    plain_import, plain_import_module = builtins.__import__, importlib.import_module

    @wraps(plain_import)
    def __import__(
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        caller = globals or getattr(_getframe().f_back, "f_globals", {})
        load = _load_of(caller)
        if level and not load:
            return plain_import(name, globals, locals, fromlist, level)
        full_name = resolve_name("." * level + name, caller.get("__package__")) if level else name
        module = own_module(load, full_name)
        if load is None or module is None:
            return plain_import(name, globals, locals, fromlist, level)
        for each in getattr(module, "__all__", ()) if fromlist == ("*",) else fromlist or ():
            if not hasattr(module, each) and load.find(f"{full_name}.{each}"):
                load.module(f"{full_name}.{each}")
        return module if fromlist else load.module(full_name.partition(".")[0])

    @wraps(plain_import_module)
    def import_module(name: str, package: str | None = None) -> ModuleType:
        full_name = resolve_name(name, package) if package else name
        return own_module(_running(), full_name) or plain_import_module(name, package)

    builtins.__import__, importlib.import_module = __import__, import_module
    environment.install(lambda: getattr(_running(), "environment", None))
