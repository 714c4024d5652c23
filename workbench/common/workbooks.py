"""The cells of an Excel workbook that hold something, however far apart they are."""

import io
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import WorkSheetParser

from workbench.common.size_limits import Growth, check_archive


@dataclass(frozen=True)
class Cell:
    value: Any = None
    number_format: str = "General"
    is_error: bool = False  # such as #N/A
    lacks_result: bool = False  # The value is then a formula that was never worked out.
    continues: bool = False  # It is merged into the cell on its left, and has no value.


Rows = dict[int, dict[int, Cell]]  # by the numbers of the row and the column, from 1
_EMPTY, _CONTINUED = Cell(), Cell(continues=True)


def visible_sheets(content: bytes, growth: Growth) -> dict[str, dict[int, list[Cell]]]:
    """By title, the rows that are not blank. A cell merged over several rows is in each."""
    check_archive(io.BytesIO(content), len(content))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and charts that it drops
        with closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True)) as book:
            return {
                sheet.title: _grid(_rows(sheet, growth), sheet.title, growth)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            }


def _rows(sheet: Any, growth: Growth) -> Rows:
    rows: Rows = {}
    with sheet._get_source() as one, sheet._get_source() as other:  # noqa: SLF001
        results, formulas = _parser(sheet, one, True), _parser(sheet, other, False)
        for saved, written in zip(_cells(results), _cells(formulas), strict=True):
            if cell := _cell(ReadOnlyCell(sheet, **saved), written["value"]):
                growth.add("it repeats long texts too often", characters=len(str(cell.value)))
                rows.setdefault(saved["row"], {})[saved["column"]] = cell
    _merge(rows, results.merged_cells.mergeCell if results.merged_cells else (), growth)
    return rows


def _parser(sheet: Any, source: Any, data_only: bool) -> Any:
    """openpyxl's public ways make an object for each empty cell up to the last formatted one."""
    book = sheet.parent
    return WorkSheetParser(
        source,
        sheet._shared_strings,  # noqa: SLF001
        data_only=data_only,
        epoch=book.epoch,
        date_formats=book._date_formats,  # noqa: SLF001
        timedelta_formats=book._timedelta_formats,  # noqa: SLF001
    )


def _cells(parser: Any) -> Iterator[dict[str, Any]]:
    return (cell for _, row in parser.parse() for cell in row)


def _cell(saved: Any, written: Any) -> Cell | None:
    if saved.value not in (None, ""):
        return Cell(saved.value, saved.number_format, is_error=saved.data_type == "e")
    if written is not None and saved.data_type == "n":  # A formula may also give empty text.
        return Cell(getattr(written, "text", written), lacks_result=True)
    return None


def _merge(rows: Rows, ranges: Any, growth: Growth) -> None:
    """Only where the sheet has values, since a range may be a whole row or column."""
    numbers, width = sorted(rows), max(map(max, rows.values()), default=0)
    for merged in ranges:
        if first := rows.get(merged.min_row, {}).get(merged.min_col):
            top, end = bisect_left(numbers, merged.min_row), bisect_right(numbers, merged.max_row)
            columns = range(merged.min_col, min(merged.max_col, width) + 1)
            growth.add(
                f"unmerge the cells {merged.ref}",
                values=(end - top) * len(columns),
                characters=(end - top) * len(str(first.value)),
            )
            for number in numbers[top:end]:
                rows[number] |= dict.fromkeys(columns, _CONTINUED) | {merged.min_col: first}


def _grid(rows: Rows, title: str, growth: Growth) -> dict[int, list[Cell]]:
    if not rows:
        return {}
    width = max(map(max, rows.values()))
    cure = f"sheet {title!r} has values as far out as column {get_column_letter(width)}"
    growth.add(cure, values=len(rows) * width)
    columns = range(1, width + 1)
    return {number: [rows[number].get(n, _EMPTY) for n in columns] for number in sorted(rows)}
