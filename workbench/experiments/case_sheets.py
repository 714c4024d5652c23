"""The table in a delimited text file or an Excel workbook."""

import io
import re
import zipfile
from collections.abc import Iterator, Set
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import WorkbenchError
from workbench.experiments.case_tables import TITLE_ROWS, Row, Table, warn
from workbench.experiments.case_text import read_bytes, read_text

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

WORKBOOKS = (".xlsx", ".xlsm")
ONE_COLUMN = ""  # in place of a separator
SEPARATORS = (ONE_COLUMN, ",", ";", "\t", "|", "，")
_DECLARED_SEPARATOR = re.compile(r"sep=(.)(?=[\r\n])")
_LINE_END = re.compile(r"\r\n|\r|\n")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")  # how Excel stores a carriage return


def read_delimited(path: Path, known: Set[str]) -> tuple[Table | None, str]:
    """The table, if the file is not blank, and its separator."""
    text = read_text(path)
    if declared := _DECLARED_SEPARATOR.match(text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = max(SEPARATORS, key=lambda each: _fit(text, each, known))
    rows = list(_rows(text, separator))
    return (Table(str(path), rows, known) if rows else None), separator


def _rows(text: str, separator: str) -> Iterator[Row]:
    """A quoted cell is kept exactly, and another loses the spaces around it.

    The `csv` module does not tell which cells were quoted, and lets a quote that never closes
    swallow the rows below it. Here such a quote is part of the text.
    """
    ends = re.escape(separator) + r"\r\n"
    cell = re.compile(rf'(?: *"((?:[^"]++|"")*+)" *|([^{ends}]*))(\r\n|[{ends}]|\Z)')
    cells: list[str] = []
    line = first_line = 1
    for match in cell.finditer(text):
        quoted, bare, end = match.groups()
        cells.append(bare.strip() if quoted is None else quoted.replace('""', '"'))
        line += len(_LINE_END.findall(match[0]))
        if not end or end != separator:
            if "".join(cells).strip():
                yield Row(first_line, cells)
            cells, first_line = [], line


def _fit(text: str, separator: str, known: Set[str]) -> tuple[tuple[int, int], bool, float, int]:
    """How well a separator explains the top of the file. Names in the header count most."""
    rows = list(islice(_rows(text, separator), 5 * TITLE_ROWS))
    if not rows:
        return (0, 0), False, 0, 0
    table = Table("", rows, known)
    width = len(table.header.cells)
    even = sum(len(row.cells) == width for row in table.body) / max(1, len(table.body))
    splits = width > 1
    if splits and len(rows[0].cells) == 1 and not any(table.recognised):
        # A table under a title, or a single column of prose, whose commas rarely line up.
        header_line = _LINE_END.split(text, table.header.number)[table.header.number - 1]
        is_prose = separator == "，" or f"{separator} " in header_line
        splits = even > 0.5 and not is_prose
    if not splits:
        return (table.recognised if separator == ONE_COLUMN else (0, 0)), False, 0, 0
    return table.recognised, True, even, width


def read_workbook(path: Path, known: Set[str]) -> Table | None:
    """The visible sheet whose header names the graph's fields, wherever it is."""
    import openpyxl

    content = read_bytes(path)
    try:
        book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError):
        raise WorkbenchError(
            f"{path} is not an Excel workbook, or has a password. Save it as .xlsx, with none."
        ) from None
    tables = {
        sheet.title: Table(f"{path} (sheet {sheet.title!r})", rows, known)
        for sheet in book.worksheets
        if sheet.sheet_state == "visible" and (rows := _sheet_rows(sheet))
    }
    if not tables:
        return None
    title = _choose_sheet(path, tables)
    for cell in (cell for row in formulas[title].rows for cell in row if cell.data_type in "fe"):
        saved = book[title][cell.coordinate]
        where = f"In {tables[title].source}, cell {cell.coordinate}"
        if saved.data_type == "e":
            warn(f"{where} holds the error {saved.value}, which is read as that text.")
            break
        if saved.value is None and saved.data_type == "n":
            raise WorkbenchError(
                f"{where} is a formula with no saved result. Open the file in Excel and save it."
            )
    return tables[title]


def _choose_sheet(path: Path, tables: dict[str, Table]) -> str:
    def fit(table: Table) -> tuple[bool, int, bool, int, bool]:
        fields, usual = table.recognised
        return bool(table.body), fields, not table.wide_above, usual, table.header.is_wide

    best = max(map(fit, tables.values()))
    first, *rivals = [title for title, table in tables.items() if fit(table) == best]
    if rivals and any(tables[title].names != tables[first].names for title in rivals):
        raise WorkbenchError(
            f"In {path}, the cases may be on sheet {' or '.join(map(repr, [first, *rivals]))}. "
            "Hide or delete the other sheets."
        )
    if rivals:
        warn(f"Only sheet {first!r} of {path} was read, and not {', '.join(map(repr, rivals))}.")
    return first


def _sheet_rows(sheet: "Worksheet") -> list[Row]:
    grid = [[_cell_text(cell.value, cell.number_format) for cell in row] for row in sheet.rows]
    for merged in sheet.merged_cells.ranges:  # A cell that spans rows belongs to each of them.
        column = merged.min_col - 1
        if merged.min_col == merged.max_col:
            for cells in grid[merged.min_row : merged.max_row]:
                cells[column] = grid[merged.min_row - 1][column]
    rows = [Row(number, cells) for number, cells in enumerate(grid, start=1)]
    return [row for row in rows if row.filled]


def _cell_text(value: Any, number_format: str) -> str:
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) is float and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and set(number_format) == {"0"}:  # Excel shows 007, and stores 7.
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value)
