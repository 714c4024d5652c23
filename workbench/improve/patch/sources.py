"""The user's files and notebook cells, and edits to them."""

import ast
import difflib
import json
import linecache
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.common.properties import cached_property
from workbench.project import places

TEXT_FILES = (".txt", ".md", ".jinja", ".jinja2", ".j2", ".prompt", ".tmpl", ".yaml", ".yml")
LONGEST_TEXT_FILE = 200_000  # bytes
INDENT = "    "

Texts = Mapping[str, str]  # by file name, where they differ from what is on disk


class CannotPatch(Exception):
    """Why no diff can be checked, as a sentence."""


@dataclass(frozen=True)
class Source:
    """A file, or a cell of the running notebook."""

    filename: str
    text: str

    @property
    def is_python(self) -> bool:
        return self.filename.endswith(".py") or self.filename in cells()

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def pieces(self) -> list["Piece"]:
        return [Piece(self, node) for node in ast.walk(self.tree)]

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

    def offset(self, line: int, column: int = 0) -> int:
        """In bytes, as `ast` counts."""
        return self._line_starts[line - 1] + column

    def importing(self, *lines: str) -> list["Edit"]:
        """Those imports that it lacks, after its first ones."""
        body = self.tree.body
        is_import = [isinstance(each, ast.Import | ast.ImportFrom) for each in body]
        had = {name for each in body for name in _imports_in(each)}
        missing = [each for each in lines if not had >= {*_imports_in(ast.parse(each).body[0])}]
        first = is_import.index(True) if True in is_import else int(self._has_docstring)
        end = next(n for n in range(first, len(body) + 1) if not any(is_import[n : n + 1]))
        at = self.offset((body[end - 1].end_lineno or 0) + 1) if end else 0
        return [Edit(self, at, at, "".join(f"{line}\n" for line in missing))]

    @property
    def _has_docstring(self) -> bool:
        return ast.get_docstring(self.tree) is not None


def _imports_in(statement: ast.stmt) -> list[tuple[str | None, str, str | None]]:
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return []
    return [(getattr(statement, "module", None), n.name, n.asname) for n in statement.names]


@dataclass(frozen=True)
class Edit:
    """The bytes from `start` to `end` of a source become `text`."""

    source: Source
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Piece:
    """A piece of syntax."""

    source: Source
    node: Any

    def at(self, node: ast.AST) -> "Piece":
        return Piece(self.source, node)

    @property
    def parent(self) -> Any:
        return self.source.parents.get(self.node)

    @property
    def span(self) -> tuple[int, int]:
        node, offset = self.node, self.source.offset
        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    @property
    def text(self) -> str:
        start, end = self.span
        return self.source.text.encode()[start:end].decode()

    @property
    def indent(self) -> str:
        """The white space that starts its first line."""
        line = self.source.text.encode()[self.source.offset(self.node.lineno) :].decode()
        return line[: len(line) - len(line.lstrip(" \t"))]

    def replaced(self, text: str) -> Edit:
        return Edit(self.source, *self.span, text)

    def wrapped(self, before: str = "", after: str = "") -> list[Edit]:
        start, end = self.span
        return [Edit(self.source, start, start, before), Edit(self.source, end, end, after)]

    def preceded(self, code: str) -> Edit:
        """With that code before the top-level statement that holds it."""
        top = next(each for each in self.source.tree.body if self.node in ast.walk(each))
        line = min(each.lineno for each in [top, *getattr(top, "decorator_list", ())])
        at = self.source.offset(line)
        return Edit(self.source, at, at, code)

    def with_keywords(self, values: Mapping[str, str]) -> list[Edit]:
        """Of a call. `values` are code."""
        given = {each.arg: self.at(each.value) for each in self.node.keywords}
        edits = [given[name].replaced(code) for name, code in values.items() if name in given]
        arguments = [self.at(each) for each in (*self.node.args, *self.node.keywords)]
        last = max(arguments, key=lambda each: each.span, default=None)
        end = last.span[1] if last else self.span[1] - 1
        gap = f",\n{last.indent}" if last and last.node.col_offset == len(last.indent) else ", "
        added = "".join(f"{gap}{k}={code}" for k, code in values.items() if k not in given)
        return [*edits, Edit(self.source, end, end, added if last else added.removeprefix(gap))]


def as_code(value: Any) -> str:
    """Plain data as Python, with Chinese left readable, in the quotes that need no escapes."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_code(k)}: {as_code(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(as_code, value))
        return f"({items})" if isinstance(value, tuple) and len(value) > 1 else f"[{items}]"
    is_plain_text = isinstance(value, str) and '"' not in value
    return json.dumps(value, ensure_ascii=False) if is_plain_text else repr(value)


def edited(edits: Iterable[Edit]) -> Texts:
    """The new text of each source. Of edits that overlap, the first is made."""
    edits, texts = list(dict.fromkeys(edits)), {}
    for source in dict.fromkeys(edit.source for edit in edits):
        old, new, done = source.text.encode(), b"", 0
        newline = "\r\n" if "\r\n" in source.text else "\n"
        for edit in sorted(edits, key=lambda each: (each.start, each.end)):
            if edit.source == source and edit.start >= done:
                text = edit.text.replace("\r\n", "\n").replace("\n", newline)
                new += old[done : edit.start] + text.encode()
                done = edit.end
        texts[source.filename] = (new + old[done:]).decode()
    return texts


def cells() -> dict[str, int]:
    """The number of each cell that has run, by the file name of its code. The latest is last."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return dict(getattr(shell.compile, "_filename_map", {})) if shell else {}


def file_of(module: Any) -> Path | None:
    """If it is the user's own, and no library's."""
    filename = getattr(module, "__dict__", {}).get("__file__")
    return Path(str(filename)).resolve() if is_users(filename) else None


def is_users(filename: str | None) -> bool:
    if not isinstance(filename, str) or not filename.endswith(".py"):
        return False
    return not places.is_installed(Path(filename)) and Path(filename).is_file()


def read(filename: str) -> str:
    """Empty if it is not there, or is not UTF-8."""
    if filename in cells():
        return "".join(linecache.getlines(filename))
    try:
        # Not `read_text`, which would change the line ends that the diff has to match.
        return Path(filename).read_bytes().decode()
    except (FileNotFoundError, UnicodeDecodeError):
        return ""


def is_text_file(path: Path) -> bool:
    is_named_so = path.suffix.lower() in TEXT_FILES
    return is_named_so and path.is_file() and path.stat().st_size <= LONGEST_TEXT_FILE


def written_texts() -> Iterator[str]:
    """The literals of the user's loaded modules and cells, and the text files beside them."""
    files = [file for module in list(sys.modules.values()) if (file := file_of(module))]
    for filename in [*map(str, files), *cells()]:
        with suppress(SyntaxError):
            values = (getattr(node, "value", None) for node in ast.walk(ast.parse(read(filename))))
            yield from (value for value in values if isinstance(value, str))
    for folder in {file.parent for file in files}:
        nearby = filter(is_text_file, [*folder.glob("*"), *folder.glob("*/*")])
        yield from (read(str(file)) for file in nearby)


def unified_diff(texts: Texts, root: Path) -> str:
    return "".join(_diff(filename, text, root) for filename, text in texts.items())


def _diff(filename: str, text: str, root: Path) -> str:
    if number := cells().get(filename):
        name, head = f"cell [{number}]", ""
    else:
        name = Path(filename).relative_to(root).as_posix()
        head = f"diff --git a/{name} b/{name}\n"  # With it, git reads the path from the root.
    is_new = not number and not Path(filename).exists()
    head += "new file mode 100644\n" if is_new else ""
    old, new = (
        [n.decode() for n in each.encode().splitlines(True)] for each in (read(filename), text)
    )
    lines = difflib.unified_diff(old, new, "/dev/null" if is_new else f"a/{name}", f"b/{name}")
    unended = "\n\\ No newline at end of file\n"
    body = "".join(line if line.endswith("\n") else line + unended for line in lines)
    return body and head + body
