"""Cases in rows and columns: which row is the header, and which rows are cases."""

import re
import warnings
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass

from workbench.cases.text import USUAL_COLUMNS, plain
from workbench.common.properties import cached_property
from workbench.common.size_limits import Growth
from workbench.errors import WorkbenchError, WorkbenchWarning

TITLE_ROWS = 20  # how far down the header may be
FOOTER_ROWS = 3  # how far up a row of totals may be
_NUMBER = re.compile(r"[-+]?[$€£¥]?\d[\d.,\s]*(?:[eE][-+]?\d+)?%?")
_TOTAL = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|average|mean|合计|总计|小计|平均)[:：]?(?: ?\(.*\))?",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"[(\[（].*[)\]）]")
_HEADER_WORDS = USUAL_COLUMNS | {"id", "label", "category", "answer", "expected", "output"}
_HEADER_WORDS |= {"str", "string", "int", "integer", "float", "number", "bool", "boolean", "date"}


@dataclass(frozen=True)
class Row:
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]
    fault: str = ""  # why one of its cells cannot be part of a case

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def is_wide(self) -> bool:
        return len(self.filled) > 1

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def count(self, names: Set[str]) -> int:
        """How many of `names` it holds."""
        return len(names & set(map(plain, self.filled)))


@dataclass(frozen=True)
class Table:
    source: str  # the file, and the sheet if it has any
    rows: list[Row]  # at least one, and none is blank
    known: Set[str]  # the graph's fields

    @cached_property
    def header_at(self) -> int:
        """The row that names most fields, or else the first that is wider than a title."""
        top = self.rows[:TITLE_ROWS]
        # With no graph, a usual name may as well be a value. It counts only below narrower rows.
        named = [row for row in top if row.count(self.known)] or [
            row
            for at, row in enumerate(top)
            if row.count(USUAL_COLUMNS) and not _as_wide(row, top[:at])
        ]
        if named:
            return top.index(max(named, key=lambda row: (row.count(self.known), row.is_wide)))
        wide = [row for row in top if row.is_wide]
        uncommented = [row for row in top if not row.filled[0].startswith("#")]
        return top.index((wide or uncommented or top)[0])

    @property
    def header(self) -> Row:
        return self.rows[self.header_at]

    @cached_property
    def names(self) -> list[str]:
        return [plain(cell) for cell in self.header.cells]

    @property
    def recognised(self) -> tuple[int, int]:
        """How many of the graph's fields the header names, and how many usual columns."""
        return self.header.count(self.known), self.header.count(USUAL_COLUMNS)

    @property
    def wide_above(self) -> list[Row]:
        """The rows above the header that are too wide for a title."""
        return _as_wide(self.header, self.rows[: self.header_at])

    @cached_property
    def body(self) -> list[Row]:
        """Without the header's repeats, which joining two files leaves behind."""
        below, names = self.rows[self.header_at + 1 :], self.names
        if not self.header.is_wide:
            return below
        return [row for row in below if not _spells(row, names)]

    def cases(self) -> list[dict[str, str]]:
        names = self.names
        for row in (self.header, *self.body):
            if row.fault:
                raise WorkbenchError(f"In {self.source}, {row.fault}")
        Growth(sum(len(cell) + 1 for row in self.rows for cell in row.cells)).add(
            "its header is far wider than its rows", values=len(names) * len(self.body)
        )
        if twice := [name for name, times in Counter(names).items() if name and times > 1]:
            raise WorkbenchError(
                f"{self.source} has two columns named {twice[0]!r}, in row {self.header.number}. "
                "Rename one. If the header has two rows, merge them into one."
            )
        self._check_unnamed_columns()
        self._check_first_and_last()
        # With no name to go by, a title may as well be the header of a single column.
        is_a_guess = self.header_at > 0 and not any(self.recognised)
        if self.wide_above or (is_a_guess and len(self.rows[0].cells) == 1):
            _warn(
                f"In {self.source}, row {self.header.number} is taken as the header. "
                "The rows above it were left out."
            )
        columns = {name.strip(): at for at, name in enumerate(self.header.cells) if name.strip()}
        return [{name: row.cell(at) for name, at in columns.items()} for row in self.body]

    def _check_unnamed_columns(self) -> None:
        names = self.names
        for row in self.body:
            if "".join(row.cells[len(names) :]).strip():
                raise WorkbenchError(
                    f"In {self.source}, row {row.number} has more cells than the header in row "
                    f"{self.header.number}. Put quotes around text that holds the separator, and "
                    "delete any rows above the header."
                )
        for column, name in enumerate(names):
            values = [row.cell(column).strip() for row in self.body]
            is_an_index = column == 0 and all(value.isdigit() for value in values)
            if name or is_an_index or not any(values):
                continue
            where = f"In {self.source}, column {column + 1} has values but no name"
            first = self.body[0]
            has_a_gap = any(each and not first.cell(at).strip() for at, each in enumerate(names))
            if not any(self.recognised) or (values[0] and has_a_gap):
                raise WorkbenchError(
                    f"{where} in row {self.header.number}. Name it. If the header has two rows, "
                    "merge them into one."
                )
            _warn(f"{where}. It was left out.")

    def _check_first_and_last(self) -> None:
        if len(self.body) < 2 or not self.header.is_wide:
            return
        first = self.body[0]
        if _describes_columns(first, self.body[1:]):
            raise WorkbenchError(
                f"In {self.source}, row {first.number} ({', '.join(first.filled):.60}) looks like "
                "units or the second row of a header. Delete it, or move it down if it is a case."
            )
        for at in range(1, len(self.body))[-FOOTER_ROWS:]:
            if _sums_up(row := self.body[at], self.body[:at]):
                raise WorkbenchError(
                    f"In {self.source}, row {row.number} ({', '.join(row.filled):.60}) looks like "
                    "a row of totals. Delete it, or move it to the top if it is a case."
                )


def _warn(message: str) -> None:
    warnings.warn(message, WorkbenchWarning, stacklevel=2)


def _as_wide(row: Row, others: list[Row]) -> list[Row]:
    return [other for other in others if other.is_wide and len(other.filled) >= len(row.filled)]


def _spells(row: Row, names: list[str]) -> bool:
    return all(plain(row.cell(at)) == name for at, name in enumerate(names))


def _describes_columns(row: Row, others: list[Row]) -> bool:
    """Whether each cell is blank or a remark on its column, such as "kg" above numbers."""

    def is_a_remark(column: int) -> bool:
        cell = row.cell(column).strip()
        below = [value for other in others if (value := other.cell(column).strip())]
        if not cell.strip("-–:"):
            return True
        if cell in below or _NUMBER.fullmatch(cell):
            return False
        if _BRACKETED.fullmatch(cell):
            return not any(map(_BRACKETED.fullmatch, below))
        above_numbers = bool(below) and all(map(_NUMBER.fullmatch, below))
        return above_numbers or plain(cell) in _HEADER_WORDS

    return all(map(is_a_remark, range(len(row.cells))))


def _sums_up(row: Row, others: list[Row]) -> bool:
    """Whether it says "Total" or the like, with nothing beside it but figures."""
    label, *figures = row.filled
    column = [cell.strip() for cell in row.cells].index(label)
    recurs = any(other.cell(column).strip() == label for other in others)
    return bool(_TOTAL.fullmatch(label)) and not recurs and all(map(_NUMBER.match, figures))
