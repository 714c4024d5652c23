"""Values as cells, written so that a spreadsheet neither runs, rounds nor cuts them."""

import csv
import json
import math
import re
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from workbench.views.values import plain

Cell = str | int | float | None
Rows = list[list[Cell]]  # the header first
LONGEST_CELL, MOST_DIGITS = 32_767, 15  # Excel's limits
PART = 4_000  # characters of a longer text, which fit in a cell even if each must be escaped
LONG_TEXTS = "long texts"  # the sheet that holds those parts
# What XML cannot hold, and what Excel would take for its own way of writing those.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def as_cell(value: Any) -> Cell:
    """Text, a number or nothing. A value with parts is JSON."""
    data = plain(value)
    if isinstance(data, list | dict):
        return json.dumps(data, ensure_ascii=False)
    cell: Cell = data
    return cell


def write_csv(path: Path, rows: Rows) -> None:
    # Excel needs the byte-order mark. A lone surrogate is written as its escape.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows(map(_defused, row) for row in rows)


def _defused(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def write_workbook(path: Path, sheets: dict[str, Rows]) -> None:
    book = openpyxl.Workbook(write_only=True)
    long_texts: dict[str, int] = {}

    def fitted(cell: Cell) -> Cell:
        """Excel counts a character such as an emoji twice."""
        if not isinstance(cell, str) or len(_escaped(cell).encode("utf-16-le")) <= 2 * LONGEST_CELL:
            return cell
        number = long_texts.setdefault(cell, len(long_texts) + 1)
        where = f"text {number} on the sheet {LONG_TEXTS!r}"
        return f"[The start of {len(cell):,} characters. The whole is {where}.]\n{cell[:PART]}"

    sheets = {title: [list(map(fitted, row)) for row in rows] for title, rows in sheets.items()}
    if long_texts:
        sheets[LONG_TEXTS] = [["text", "part", "content"]]
        sheets[LONG_TEXTS] += [
            [number, start // PART + 1, whole[start : start + PART]]
            for whole, number in long_texts.items()
            for start in range(0, len(whole), PART)
        ]
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        for row in rows:
            sheet.append([_excel_cell(sheet, cell) for cell in row])
    book.save(path)


def _escaped(words: str) -> str:
    words = words.encode(errors="backslashreplace").decode()
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", words)


def _excel_cell(sheet: Any, value: Cell) -> Any:
    if value is None or isinstance(value, bool):
        return value
    is_number = isinstance(value, int) and abs(value) < 10**MOST_DIGITS
    is_number = is_number or (isinstance(value, float) and math.isfinite(value))
    # Left to itself, openpyxl rounds a float to 16 digits, and takes "=1" for a formula.
    cell = WriteOnlyCell(sheet, _escaped(str(value)))
    cell.data_type = "n" if is_number else "s"
    return cell
