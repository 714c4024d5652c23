"""Case files, as people save them."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, time
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.errors import WorkbenchError
from workbench.run import Run

Cases = str | Path | pd.DataFrame | Iterable[Mapping[str, Any]]
Rows = list[list[str]]
LARGEST_FILE = 50_000_000
TITLE_ROWS = 10  # how far down the header may be
# Where nothing else tells a single column's header from a title above it.
USUAL_COLUMNS = ("topic", "task", "request", "text", "question", "query", "input", "prompt")
csv.field_size_limit(LARGEST_FILE)


def plain(header: object) -> str:
    """A column's name without its letter case and spacing: "Expected label" is expected_label."""
    return re.sub(r"[\s_-]+", "_", str(header).strip().lower())


class Case(dict[str, Any]):
    """One case, as a scorer gets it. A column answers to any spelling of its name."""

    def __missing__(self, name: str) -> Any:
        for key, value in self.items():
            if plain(key) == plain(name):
                return value
        raise KeyError(name)


def read_cases(path: str | Path) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, JSON or JSON Lines file, with a row per case.

    Headers become lower case with underscores. Cells of a sheet stay text, so `007` and `NA`
    are kept; `Bench.compare` converts those that the graph types as numbers.
    """
    return pd.DataFrame(load(path))


def load(cases: Cases, known: Collection[str] = ()) -> list[Case]:
    """`known` are the graph's fields, which tell a header from a title above it."""
    if isinstance(cases, str | Path):
        found = _read(Path(cases).expanduser(), {plain(name) for name in known})
    elif isinstance(cases, pd.DataFrame):
        rows = cases.astype(object).where(cases.notna(), None).to_dict("records")
        found = [row for row in rows if any(value is not None for value in row.values())]
    else:
        found = [cases] if isinstance(cases, Mapping) else list(cases)
    for position, case in enumerate(found):
        if not isinstance(case, Mapping):
            raise WorkbenchError(
                f"Case {position} is {case!r:.40}. A case names its fields: {{'topic': 'coal'}}."
            )
    if not found:
        raise WorkbenchError("There are no cases. A file needs a header and at least one row.")
    return [Case({str(name): value for name, value in case.items()}) for case in found]


def _read(path: Path, known: set[str]) -> list[Any]:
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return [
            {plain(name): value for name, value in case.items()} if isinstance(case, dict) else case
            for case in _json(path)
        ]
    rows = _sheet(path) if suffix in (".xlsx", ".xlsm") else _split(path, known)[0]
    rows = [row for row in rows if any(row)]
    if not rows:
        return []
    at = _header(rows, known)
    names = [plain(cell) for cell in rows[at]]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise WorkbenchError(f"{path} has two columns named {twice[0]!r}. Rename one.")
    cases = []
    for row in rows[at + 1 :]:
        if any(row[len(names) :]):
            raise WorkbenchError(
                f"In {path}, the row that starts {row[0]!r:.40} has more cells than the header. "
                "Put quotes around text that holds the separator."
            )
        cells = row + [""] * len(names)
        cases.append({name: cell for name, cell in zip(names, cells, strict=False) if name})
    return cases


def _bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise WorkbenchError(f"{path} is over {LARGEST_FILE // 10**6} MB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise WorkbenchError(f"Cannot read the cases {path}: {error.strerror}.") from None


def _text(path: Path) -> str:
    try:
        text = _bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise WorkbenchError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (CSV UTF-8), or as .xlsx."
        )
    return text


def _json(path: Path) -> list[Any]:
    text = _text(path)
    try:
        if path.suffix.lower() != ".json":
            return [json.loads(line) for line in text.split("\n") if line.strip()]
        content = json.loads(text)
    except ValueError as error:
        raise WorkbenchError(f"{path} is not valid JSON: {error}.") from None
    if isinstance(content, dict) and isinstance(content.get("cases"), list):
        content = content["cases"]
    if isinstance(content, dict) and all(
        type(v) is dict and "".join(v).isdigit() for v in content.values()
    ):
        rows = next(iter(content.values()), ())  # as DataFrame.to_json() writes it
        return [{name: column.get(row) for name, column in content.items()} for row in rows]
    return content if isinstance(content, list) else [content]


def _sheet(path: Path) -> Rows:
    import openpyxl

    def text(value: Any, style: str) -> str:
        if isinstance(value, datetime) and value.time() == time():
            return value.date().isoformat()
        if type(value) is int and set(style) == {"0"}:  # Excel shows 007, and stores 7.
            return str(value).zfill(len(style))
        return "" if value is None else str(value).strip()

    try:
        book = openpyxl.load_workbook(io.BytesIO(_bytes(path)), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise WorkbenchError(f"{path} is not an Excel workbook. Save it as .xlsx.") from None
    for sheet in book.worksheets:
        rows = [[text(cell.value, cell.number_format or "") for cell in row] for row in sheet.rows]
        if sheet.sheet_state == "visible" and any(map(any, rows)):
            return rows
    return []


def _split(path: Path, known: set[str]) -> tuple[Rows, str]:
    """The rows, by the separator that makes the widest header, and that separator."""
    text = re.sub(r"\A(?:sep=.|```\w*)\r?\n|\n```\s*\Z", "", _text(path))

    def rows(separator: str) -> Rows:
        source = io.StringIO(text, newline="")
        lines = csv.reader(source, delimiter=separator, skipinitialspace=True)
        return [cells for line in lines if any(cells := [cell.strip() for cell in line])]

    def merit(separator: str) -> tuple[int, float, int]:
        table = rows(separator)
        if not table:
            return 0, 0, 0
        at = _header(table, known)
        header, body = table[at], table[at + 1 :] or [table[at]]
        even = sum(len(row) == len(header) for row in body) / len(body)
        # Commas in a single column of prose are followed by spaces, and rarely line up.
        prose = at > 0 and separator.join(filter(None, header)) not in text.replace('"', "")
        names = sum(plain(cell) in known for cell in header)
        if len(header) < 2 or (at > 0 and not names and (prose or even < 0.5 or separator == "，")):
            return (names, 0.1, 0) if separator == "\0" else (0, 0, 0)
        return names, 0.2 + even, len(header)

    separator = max("\0,;\t|，", key=merit)
    records = _records(re.sub(rf'" +(?=[{separator}\r\n]|\Z)', '"', text), separator)
    return [[cell.strip() for cell in row] for row in records if "".join(row).strip()], separator


def _records(text: str, separator: str) -> Iterator[list[str]]:
    """A quote that does not close its cell is part of the text, and swallows no rows below it."""
    lines, at = list(io.StringIO(text, newline="")), 0
    while at < len(lines):
        rest = (lines[n] for n in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            yield next(reader)
            at += reader.line_num
        except csv.Error:
            yield lines[at].split(separator)
            at += 1


def _header(rows: Rows, known: set[str]) -> int:
    """The first row that names a field, or else the first that is wider than a title."""
    top = list(enumerate(rows[:TITLE_ROWS]))
    named = [n for n, row in top if known & set(map(plain, row))]
    wide = [n for n, row in top if sum(map(bool, row)) > 1]
    usual = [n for n, row in top if plain(row[0]) in USUAL_COLUMNS]
    return ([n for n in named if n in wide] or named or wide or usual or [0])[0]


def add_case(path: str | Path, run: Run, **more: Any) -> Path:
    """Add a run's input to a CSV or JSON Lines file of cases, such as a regression set.

    `more` fills other columns, such as the expected answer. A case is never added twice.
    """
    path, given = Path(path), run._history.setup("input")
    if not isinstance(given, dict) or path.suffix.lower() not in (".csv", ".tsv", ".jsonl"):
        raise WorkbenchError("add_case takes a .csv, .tsv or .jsonl file, and a dict as input.")
    case = {plain(name): value for name, value in {**given, **more}.items()}
    before = _text(path) if path.exists() else ""
    added = io.StringIO()
    if path.suffix.lower() == ".jsonl":
        print(json.dumps(case, ensure_ascii=False, default=_as_json), file=added)
    else:
        case = {
            name: value if isinstance(value, str) else json.dumps(value, default=_as_json)
            for name, value in case.items()
        }
        rows, separator = _split(path, set(case)) if before.strip() else ([], "\0")
        names = [plain(cell) for cell in rows[_header(rows, set(case))]] if rows else list(case)
        if missing := case.keys() - set(names):
            raise WorkbenchError(f"{path} has no column {missing.pop()!r}. Nothing was changed.")
        usual = "\t" if path.suffix.lower() == ".tsv" else ","
        writer = csv.writer(added, delimiter=separator.strip("\0") or usual, lineterminator="\n")
        writer.writerows([*([] if rows else [names]), [case.get(name, "") for name in names]])
    if not any(case.items() <= old.items() for old in (_read(path, set(case)) if before else [])):
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write("\n" * (before[-1:] not in ("", "\n")) + added.getvalue())
    return path


def _as_json(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)
