"""Cases, from a list, a DataFrame or a file as people save it."""

import dataclasses
import io
import json
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from workbench.cases import csv_and_excel, documents
from workbench.cases.text import OUTPUT_COLUMNS, TURNS, plain, read_bytes
from workbench.cases.values import data_or_text, readable, without_arrays
from workbench.common.files import write_atomically
from workbench.common.size_limits import Growth, check_depth
from workbench.engine.memory import threads
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.run import Run

Cases = str | Path | pd.DataFrame | Iterable[Mapping[str, Any]]
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".toml", ".xml", ".html")


class Case(dict[str, Any]):
    """One case, with the names that the user wrote. A column answers to any spelling of its own."""

    gaps: Set[str] = frozenset()  # the columns whose cell was empty, which is not a JSON null
    arrays: Mapping[str, Any] = {}  # a DataFrame's cells as they were, where they are now lists

    def column(self, name: object) -> str | None:
        """Its own spelling of a column's name, if it has that column."""
        if isinstance(name, str) and super().__contains__(name):
            return name
        return next((own for own in self if plain(own) == plain(name)), None)

    def __missing__(self, name: str) -> Any:
        if (column := self.column(name)) is None:
            raise KeyError(name)
        return self[column]

    def __contains__(self, name: object) -> bool:
        return self.column(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        column = self.column(name)
        return default if column is None else self[column]

    def under(self, columns: Iterable[str]) -> "Case":
        """The object that the first of those columns holds, as data or as JSON in a cell."""
        value = data_or_text(next((self[column] for column in columns if column in self), None))
        return Case(value if isinstance(value, Mapping) else {})


def answer_in(case: Mapping[str, Any], column: str) -> Any:
    """None if there is none. In a dataset's export, the input may have a field of that name too."""
    case = case if isinstance(case, Case) else Case(case)
    return case.under(OUTPUT_COLUMNS).get(column, case.get(column))


def read_cases(path: str | Path) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, JSON, JSON Lines or YAML file, with a row per case.

    Columns keep their names. Cells of a sheet stay text, so `007` and `NA` are kept;
    `Bench.compare` converts those that the graph types as numbers.
    """
    spellings: dict[str, str] = {}  # Objects in JSON may each spell a column in their own way.
    rows = [
        {spellings.setdefault(plain(name), name): value for name, value in case.items()}
        for case in load(path)
    ]
    table = pd.DataFrame(rows, dtype=object)
    # One dtype for a mixed column would turn None into NaN, and 3 into 3.0.
    uniform = [name for name in table if table[name].map(type).nunique() == 1]
    return table.astype(table[uniform].infer_objects().dtypes.to_dict())


def load(cases: Cases, known: Collection[str] = ()) -> list[Case]:
    """`known` are the graph's fields, which tell a header from a title above it."""
    source = f" in {cases}" if isinstance(cases, str | Path) else ""
    with readable(f"the cases{source}"):
        if isinstance(cases, str | Path):
            found = _read(Path(cases).expanduser(), {plain(name) for name in known})
        elif isinstance(cases, pd.DataFrame):
            found = _from_frame(cases)
        else:
            found = _from_mappings([cases] if isinstance(cases, Mapping) else cases)
    if not found:
        raise WorkbenchError(
            f"There are no cases{source}. A file needs a header and at least one row."
        )
    return found


def _from_mappings(items: Iterable[Any], source: str = "") -> list[Case]:
    cases = []
    for position, item in enumerate(items):
        check_depth(item)
        if not isinstance(item, Mapping):
            raise WorkbenchError(
                f"Case {position}{source} is {item!r:.40}. "
                "A case names its fields: {'topic': 'coal'}."
            )
        cases.append(Case({str(name): value for name, value in item.items()}))
    return cases


def _from_frame(table: pd.DataFrame) -> list[Case]:
    """NaN and its kin are empty cells. None is a value."""
    if table.columns.nlevels > 1 or table.columns.has_duplicates:
        raise WorkbenchError("The DataFrame needs a header of one row, with each name once.")
    cases = _from_mappings(table.astype(object).to_dict("records"))
    for case in cases:
        case.gaps = {
            name
            for name, value in case.items()
            if value is not None and pd.api.types.is_scalar(value) and pd.isna(value)
        }
        case.arrays = {name: cell for name, cell in case.items() if isinstance(cell, np.ndarray)}
        case.update(without_arrays(dict(case)) | dict.fromkeys(case.gaps))
    return [case for case in cases if any(value is not None for value in case.values())]


def _read_parquet(path: Path) -> pd.DataFrame:
    content = read_bytes(path)
    try:
        with suppress(ImportError):
            shape = import_module("pyarrow.parquet").read_metadata(io.BytesIO(content))
            Growth(len(content)).add("take fewer rows", values=shape.num_rows * shape.num_columns)
        # Otherwise one gap would turn a column's whole numbers into floats, and round large ones.
        table = pd.read_parquet(io.BytesIO(content), dtype_backend="numpy_nullable")
    except ImportError:
        raise WorkbenchError(
            f"pandas needs pyarrow to read {path}. Run `pip install pyarrow`, or pass a DataFrame."
        ) from None
    except (ValueError, OSError, NotImplementedError) as error:
        raise WorkbenchError(
            f"{path} cannot be read as Parquet ({error}). Save it again, or pass a DataFrame."
        ) from None
    return table.reset_index([name for name in table.index.names if name and name not in table])


def _read(path: Path, known: Set[str]) -> list[Case]:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise WorkbenchError(
            f"Cases cannot be read from a {suffix} file. Save {path} as .xlsx, .csv, .json, "
            ".jsonl or .yaml, or pass a DataFrame."
        )
    if suffix == ".parquet":
        return _from_frame(_read_parquet(path))
    if suffix in documents.SUFFIXES:
        return _from_mappings(documents.read_documents(path, known), f" of {path}")
    if suffix in csv_and_excel.WORKBOOKS:
        table = csv_and_excel.read_workbook(path, known)
    else:
        table, _ = csv_and_excel.read_delimited(path, known)
    cases = _from_mappings(table.cases() if table else ())
    for case in cases:
        case.gaps = {name for name, cell in case.items() if not cell}
    return cases


def add_case(path: str | Path, run: Run, **more: Any) -> Path:
    """Add a run's input to a CSV or JSON Lines file of cases, such as a regression set.

    A later turn of a conversation is added with those before it, as `turns`.
    `more` fills other columns, such as the expected answer. A case is never added twice.
    """
    path, history = Path(path).expanduser(), run._history
    given = _fields_in(history.setup("input"))
    rows = _read(path, {TURNS}) if path.is_file() and path.stat().st_size else []
    only_has_turns = rows and all(TURNS in row for row in rows)
    if history.checkpoint(threads.EARLIER) or (
        only_has_turns and TURNS not in history.structure.fields
    ):
        if TURNS in history.structure.fields:
            raise WorkbenchError(f"The graph has a field {TURNS!r}, so a case cannot have turns.")
        given = {TURNS: said_in(history)}
    if not isinstance(given, dict) or path.suffix.lower() not in (".csv", ".tsv", ".jsonl"):
        raise WorkbenchError("add_case takes a .csv, .tsv or .jsonl file, and a dict as input.")
    case = Case()
    for name, value in {**given, **more}.items():
        case[case.column(name) or str(name)] = _as_json(name, value)
    before = read_bytes(path) if path.exists() else b""
    if before.lstrip().startswith(b"```") or (path.suffix == ".jsonl" and before[:1] == b"["):
        raise WorkbenchError(f"{path} does not end with a case, so none can be added to it.")
    old_cases = _read(path, set(map(plain, case))) if before else []
    if path.suffix.lower() == ".jsonl":
        added = json.dumps(case, ensure_ascii=False) + "\n"
    else:
        _check_cells(given, history.structure.fields)
        case = Case({name: _as_cell(value) for name, value in case.items()})
        added = _as_rows(path, case)
    if not any(all(n in old and old[n] == case[n] for n in case) for old in old_cases):
        line_end = b"\n" if before and not before.endswith((b"\n", b"\r")) else b""
        with write_atomically(path) as draft:
            draft.write_bytes(before + line_end + added.encode())
    return path


def said_in(history: History) -> list[Any]:
    """The input of each turn up to this run. The first brings what it took over from a thread."""
    first, *later = history.turns()
    opening = first.state(0) if first.checkpoint(threads.EARLIER) else first.setup("input")
    inputs = [opening, *(turn.setup("input") for turn in later)]
    return [_as_text_if_said(_fields_in(given)) for given in inputs]


def _fields_in(given: Any) -> Any:
    has_fields = isinstance(given, BaseModel) or dataclasses.is_dataclass(given)
    return dict(vars(given)) if has_fields else given


def _as_text_if_said(given: Any) -> Any:
    """An input that is one plain message from the user is written as its text."""
    with suppress(ValueError, TypeError, KeyError, NotImplementedError):
        if isinstance(given, dict) and given.keys() == {"messages"}:
            said = given["messages"]
            (message,) = convert_to_messages(said if isinstance(said, list) else [said])
            is_texts = isinstance(said, list) and isinstance(said[0], str)
            if not is_texts and message == HumanMessage(message.text, id=message.id):
                return message.content
    return given


def _as_json(name: str, value: Any) -> Any:
    def without_id(item: Any) -> Any:
        """Each run gives a message another id, which would make the same case look new."""
        if type(item) is dict:
            return {key: without_id(part) for key, part in item.items()}
        if type(item) is list:
            return [without_id(part) for part in item]
        return item.model_copy(update={"id": None}) if isinstance(item, BaseMessage) else item

    try:
        data = to_jsonable_python(without_id(value))
        json.dumps(data, ensure_ascii=False).encode()
    except ValueError as error:
        raise WorkbenchError(
            f"{name!r} cannot be written to a case file: {error}. Nothing was changed."
        ) from None
    return data


def _check_cells(given: dict[str, Any], kinds: dict[str, str]) -> None:
    """A cell is read as text wherever the graph's type allows text."""
    for name, value in given.items():
        allows_text = {"Any", "object", "str"} & set(kinds.get(name, "").split(" | "))
        if allows_text and not isinstance(value, str | None):
            raise WorkbenchError(
                f"In a cell, {value!r:.40} would be read back as text, since the graph types "
                f"{name!r} as {kinds[name]}. Use a .jsonl file. Nothing was changed."
            )


def _as_cell(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_rows(path: Path, case: Case) -> str:
    """The case in the file's own columns and separator, below a header if the file is new."""
    known = set(map(plain, case))
    table, separator = csv_and_excel.read_delimited(path, known) if path.exists() else (None, "")
    separator = separator or ("\t" if path.suffix.lower() == ".tsv" else ",")
    names = table.names if table else list(case)
    if table and (missing := [name for name in case if plain(name) not in names]):
        raise WorkbenchError(
            f"{path} has no column {missing[0]!r}. Add it, or use a .jsonl file. "
            "Nothing was changed."
        )

    def quoted(cell: str) -> str:
        is_safe = cell == cell.strip() and not set(cell) & {separator, '"', "\r", "\n"}
        is_safe = is_safe and not cell.startswith("#")  # It could pass for a sheet's error.
        return cell if is_safe else '"' + cell.replace('"', '""') + '"'

    cells = [case.get(name, "") for name in names]
    rows = [cells] if table else [names, cells]
    return "".join(separator.join(map(quoted, row)) + "\n" for row in rows)
