"""The user's files and notebook cells, and edits to them."""

import ast
import difflib
import linecache
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.common.properties import cached_property

_NOT_THE_USERS = [
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")),
    Path(__file__).resolve().parents[2],
]


class CannotPlace(Exception):
    """Why an override has no one exact place in the source."""


@dataclass(frozen=True)
class Source:
    """A file, or a cell of the running notebook."""

    filename: str
    text: str

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        nodes = ast.walk(self.tree)
        return {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def _line_starts(self) -> list[int]:
        starts = [0]
        for line in self.text.encode().splitlines(keepends=True):
            starts.append(starts[-1] + len(line))
        return starts

    @property
    def label(self) -> str:
        """The name in a diff: a path from the working folder, or a cell's number."""
        if number := cells().get(self.filename):
            return f"cell [{number}]"
        path = Path(self.filename).resolve()
        if path.is_relative_to(Path.cwd()):
            return path.relative_to(Path.cwd()).as_posix()
        return path.as_posix().lstrip("/")

    def span(self, node: Any) -> tuple[int, int]:
        """Where a piece of syntax starts and ends, in bytes, as `ast` counts."""
        start = self._line_starts[node.lineno - 1] + node.col_offset
        end = self._line_starts[node.end_lineno - 1] + node.end_col_offset
        return start, end

    def segment(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text.encode()[start:end].decode()

    def indent(self, node: Any) -> str:
        """The white space that starts the line on which `node` starts."""
        line = self.text.encode()[self._line_starts[node.lineno - 1] :].decode()
        return line[: len(line) - len(line.lstrip(" \t"))]


@dataclass(frozen=True)
class Edit:
    """The bytes from `start` to `end` of a source become `text`."""

    source: Source
    start: int
    end: int
    text: str


def cells() -> dict[str, int]:
    """The number of each cell that has run, by the file name of its code. The latest is last."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return dict(getattr(shell.compile, "_filename_map", {})) if shell else {}


def is_users(filename: str | None) -> bool:
    if filename in cells():
        return True
    if not filename or not filename.endswith(".py") or not Path(filename).is_file():
        return False
    path = Path(filename).resolve()
    installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not installed and not any(map(path.is_relative_to, _NOT_THE_USERS))


def read(filename: str) -> Source:
    if filename in cells():
        return Source(filename, "".join(linecache.getlines(filename)))
    try:
        # Not `read_text`, which would change the line ends that the diff has to match.
        return Source(filename, Path(filename).read_bytes().decode())
    except UnicodeDecodeError:
        raise CannotPlace(f"{filename} is not UTF-8 text") from None


def unified_diff(edits: Iterable[Edit]) -> str:
    by_source: dict[Source, list[Edit]] = defaultdict(list)
    for edit in dict.fromkeys(edits):
        by_source[edit.source].append(edit)
    return "".join(_diff(source, own) for source, own in by_source.items())


def _diff(source: Source, edits: list[Edit]) -> str:
    old, new, done = source.text.encode(), b"", 0
    newline = "\r\n" if "\r\n" in source.text else "\n"
    for edit in sorted(edits, key=lambda each: (each.start, each.end)):
        if edit.start < done:
            raise CannotPlace(f"two overrides change the same text in {source.label}")
        text = edit.text.replace("\r\n", "\n").replace("\n", newline)
        new += old[done : edit.start] + text.encode()
        done = edit.end
    new += old[done:]
    before, after = ([line.decode() for line in each.splitlines(True)] for each in (old, new))
    lines = difflib.unified_diff(before, after, f"a/{source.label}", f"b/{source.label}")
    unended = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + unended for line in lines)
