"""The files that a run can be written to. A file's suffix must not promise another format."""

import mimetypes
from pathlib import Path
from typing import NamedTuple

from workbench.errors import WorkbenchError


class _Format(NamedTuple):
    what: str
    suffixes: tuple[str, ...]


# By the method of `Run` that writes it.
_FORMATS = {
    "export": _Format("a SQLite file for Bench.load", (".db", ".sqlite", ".sqlite3", ".bin")),
    "to_html": _Format("a web page", (".html", ".htm")),
    "to_notebook": _Format("a notebook", (".ipynb",)),
    "to_test": _Format("Python source", (".py",)),
}
# Those of data files that Python's own table of types lacks.
_MORE = {".xlsx", ".docx", ".md", ".jsonl", ".yaml", ".yml", ".toml", ".parquet", ".pkl"}


def destination(path: str | Path, method: str) -> Path:
    target, own = Path(path).expanduser(), _FORMATS[method]
    suffix = target.suffix.lower()
    writers = [name for name, format in _FORMATS.items() if suffix in format.suffixes]
    known = mimetypes.MimeTypes()  # Its table is the same on every machine.
    is_known = writers or suffix in {*_MORE, *known.types_map[True], *known.encodings_map}
    if is_known and suffix not in own.suffixes:
        instead = f" For {suffix}, use run.{writers[0]}()." if writers else ""
        raise WorkbenchError(
            f"run.{method}() writes {own.what}, so {target.name} would not be what its suffix "
            f"says. Name it {target.stem}{own.suffixes[0]}.{instead} Nothing was written."
        )
    return target
