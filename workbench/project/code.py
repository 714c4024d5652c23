"""The code of each version of a file, and the lines that a traceback shows for it."""

import ast
import io
import linecache
from _imp import _fix_co_filename  # type: ignore[attr-defined]
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import decode_source, resolve_name
from pathlib import Path
from types import CodeType

_versions: dict[str, dict[bytes, "Version"]] = {}


@dataclass(eq=False)
class Version:
    """A Python file as it once was. It is compiled from its text, since a `.pyc` may be stale."""

    file: str
    source: bytes
    number: int
    _code: CodeType | None = None

    @staticmethod
    def of(file: str, source: bytes) -> "Version":
        known = _versions.setdefault(file, {})
        return known.setdefault(source, Version(file, source, len(known) + 1))

    def code(self) -> CodeType:
        """The version that is on disk has the file's own name, where debuggers set breakpoints."""
        if self._code is None:
            self._code = compile(self.source, self.file, "exec", dont_inherit=True)
            self.rename(is_newest=False)
        if content_of(Path(self.file)) == self.source:
            for each in list(_versions[self.file].values()):
                each.rename(is_newest=each is self)
        return self._code

    def rename(self, *, is_newest: bool) -> None:
        """Python finds lines by the file name in the code, so two versions cannot share one."""
        if self._code is None:
            return
        name = self.file if is_newest else f"{self.file} (version {self.number})"
        _fix_co_filename(self._code, name)  # in place, so in its functions too
        lines = [f"{line}\n" for line in decode_source(self.source).removesuffix("\n").split("\n")]
        linecache.cache[name] = len(self.source), None, lines, name  # With no time, it is kept.


def content_of(file: Path) -> bytes | None:
    try:
        with io.FileIO(file) as stream:  # `open` is watched while a project loads.
            return stream.readall()
    except OSError:
        return None


@lru_cache(maxsize=1024)
def imports_in(source: bytes | str, package: str | None) -> list[str]:
    """The full names of all that it may import, also inside its functions."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # It is reported if the file is ever imported.
        return []
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            with suppress(ImportError):
                names += [resolve_name(start + each.name, package) for each in node.names]
    return names
