"""The table in a delimited text file or an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Set
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.cases.tables import TITLE_ROWS, Row, Table
from workbench.cases.text import USUAL_COLUMNS, read_bytes, read_text
from workbench.common.size_limits import Growth
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.common.workbooks import Cell

WORKBOOKS = (".xlsx", ".xlsm")
ONE_COLUMN = ""  # in place of a separator
SEPARATORS = (ONE_COLUMN, ",", ";", "\t", "|", "，")
_DECLARED_SEPARATOR = re.compile(r"sep=(.)(?=[\r\n])")
_LINE_END = re.compile(r"\r\n|\r|\n")
_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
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
    line, first_line, fault = 1, 1, ""
    for match in cell.finditer(text):
        quoted, bare, end = match.groups()
        cells.append(bare.strip() if quoted is None else quoted.replace('""', '"'))
        if quoted is None and cells[-1] in _ERRORS:
            fault = f"row {first_line} holds the error {cells[-1]}. Mend it, or put it in quotes."
        line += len(_LINE_END.findall(match[0]))
        if not end or end != separator:
            if "".join(cells).strip():
                yield Row(first_line, cells, fault)
            cells, first_line, fault = [], line, ""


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
    from workbench.common.workbooks import visible_sheets  # openpyxl is slow to import.

    content = read_bytes(path)
    try:
        sheets = visible_sheets(content, Growth(len(content)))
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, OSError, SyntaxError):
        raise WorkbenchError(
            f"{path} is not an Excel workbook, or has a password. Save it as .xlsx, with none."
        ) from None
    tables = {}
    for title, sheet in sheets.items():
        rows = [_sheet_row(number, cells) for number, cells in sheet.items()]
        if rows := [row for row in rows if row.filled]:
            tables[title] = Table(f"{path} (sheet {title!r})", rows, known)
    return _the_one_with_cases(path, tables) if tables else None


def _the_one_with_cases(path: Path, tables: dict[str, Table]) -> Table:
    def fit(table: Table) -> tuple[bool, int, bool, int, bool]:
        fields, usual = table.recognised
        return bool(table.body), fields, not table.wide_above, usual, table.header.is_wide

    best = max(tables.values(), key=fit)
    titles = [
        title for title, table in tables.items() if fit(table) == fit(best) or _goes_on(best, table)
    ]
    if titles[1:]:
        raise WorkbenchError(
            f"In {path}, there may be cases on sheet {' or '.join(map(repr, titles))}. "
            "Move them all to one sheet, or hide the others."
        )
    return best


def _goes_on(table: Table, other: Table) -> bool:
    """Whether `other` has the table's first field too, or starts with a row like its cases."""
    fields = [name for name in table.names if name in (table.known or USUAL_COLUMNS)]
    if fields and other.body and fields[0] in other.names and not other.wide_above:
        return True
    first = other.rows[0]
    return len(first.cells) == len(table.names) and any(
        cell and cell == row.cell(at) for row in table.body for at, cell in enumerate(first.cells)
    )


def _sheet_row(number: int, cells: list["Cell"]) -> Row:
    from openpyxl.utils import get_column_letter

    texts = [_cell_text(cell.value, cell.number_format) for cell in cells]
    for column, cell in enumerate(cells, start=1):
        if cell.is_error:
            fault = f"holds the error {cell.value}. Mend it, or empty the cell."
        elif cell.lacks_result:
            fault = "is a formula with no saved result. Open the file in Excel and save it."
        else:
            continue
        return Row(number, texts, f"cell {get_column_letter(column)}{number} {fault}")
    return Row(number, texts)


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
