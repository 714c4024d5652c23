"""Excel workbooks: the sheets that are not hidden, with each cell as the sheet shows it."""

import re
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

from workbench.agents.readers.tables import as_list
from workbench.common.size_limits import Growth
from workbench.common.workbooks import Cell, visible_sheets

_LITERAL = r'(?:"[^"]*"|\[[^\]]*\]|[\\_*].|[^0#?@"\[\\_*/.,Ee])*'
# A number format such as 0.0%, 00000 or "$"#,##0.00. Fractions and exponents are not matched.
_FORMAT = re.compile(rf"({_LITERAL})([#,]*)(0*)(?:\.(0*)(#*))?({_LITERAL})")
_DECORATION = re.compile(r'"([^"]*)"|\[\$([^\]-]*)[^\]]*\]|\\(.)|\[[^\]]*\]|[_*].')


def read(path: Path) -> str:
    content = path.read_bytes()
    growth = Growth(len(content))
    return "\n".join(
        f"## {title}\n\n{table}"
        for title, rows in visible_sheets(content, growth).items()
        if (table := as_list((list(map(_shown, row)) for row in rows.values()), growth))
    )


def _shown(cell: Cell) -> str | None:
    """A formula that no spreadsheet has worked out yet has no result, and is given as written."""
    value, number_format = cell.value, cell.number_format
    if cell.continues:
        return None
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(
            Decimal(f"{value:.15g}" if isinstance(value, float) else value), number_format
        )
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    return str(value)


def _number(value: Decimal, number_format: str) -> str:
    # Later sections put a negative number in red or in brackets. A minus sign is plainer.
    parts = _FORMAT.fullmatch(number_format.split(";")[0])
    if not parts or not (parts[2] or parts[3] or parts[4]):
        return f"{value:f}"
    before, grouping, zeros, decimals, optional_decimals, after = parts.groups(default="")
    if "%" in _DECORATION.sub("", before + after):
        value *= 100
    places = len(decimals + optional_decimals)
    rounded = abs(value).scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places)
    whole, _, fraction = f"{rounded:{',' if ',' in grouping else ''}.{places}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(len(decimals), "0")
    digits = whole.zfill(len(zeros)) + (f".{fraction}" if fraction else "")
    sign = "-" if value < 0 else ""
    return f"{sign}{_plain(before)}{digits}{_plain(after)}"


def _plain(decoration: str) -> str:
    """A unit or a currency sign, without the quotes, colours and padding around it."""
    return _DECORATION.sub(lambda found: "".join(found.groups(default="")), decoration)
