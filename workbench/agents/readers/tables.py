"""A table as lines of text, each of which makes sense when it is quoted alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, pairwise, zip_longest

from workbench.common.size_limits import Growth

_FIGURE_BUT_NO_YEAR = re.compile(r"\W?\d(?!\d{3}$)")
Row = Sequence[str | None]  # None is a cell that is merged into the one on its left.


def as_list(rows: Iterable[Row], growth: Growth) -> str:
    """One list item for each row, with the name of its column before each cell."""
    names: list[str] = []
    header: Row = []  # while the row above is the header
    items = []
    for given in rows:
        row = [cell and " ".join(cell.split()) for cell in given]
        cells = [cell or "" for cell in row]
        if not (filled := [cell for cell in cells if cell]):
            continue
        growth.add("its tables repeat long texts", characters=sum(map(len, [*names, *cells])))
        item = "; ".join(filled)
        if not names and None in row and not cells[0] and len(filled) < 2:  # One group's name.
            names, header = _spread(row), row
        elif len(filled) < 2:  # A title above the header, or a note.
            pass
        elif header and _is_lower_header([cell or "" for cell in header], cells):
            names = _joined(header, _spread(row))
            header = [
                None if cell is None else name
                for name, cell in zip_longest(names, row, fillvalue="")
            ]
        elif names:
            item, header = "; ".join(_named(names, row)), []
        elif len(filled) == 2 and _FIGURE_BUT_NO_YEAR.match(filled[1]):  # A label and its value.
            item = ": ".join(filled)
        else:
            names, header = _spread(row), row
        items.append(item)
    return "".join(f"- {item}\n" for item in items)


def _spread(row: Row) -> list[str]:
    """With the text of a merged cell in each of its columns."""
    texts = [""]
    for cell in row:
        texts.append(texts[-1] if cell is None else cell)
    return texts[1:]


def _named(names: list[str], row: Row) -> Iterator[str]:
    """A merged cell has the names of all its columns, unless it is the row's own label."""
    starts = [column for column, cell in enumerate(row) if cell is not None]
    for start, end in pairwise([*starts, len(row)]):
        if cell := row[start]:
            name = ", ".join(dict.fromkeys(filter(None, names[start : end if start else 1])))
            yield f"{name}: {cell}" if name else cell


def _is_lower_header(names: list[str], cells: list[str]) -> bool:
    """Whether a row with no figures names columns that the one above left without a name."""
    pairs = list(zip_longest(names, cells, fillvalue=""))
    beyond_corner = dropwhile(lambda pair: not pair[0], pairs)
    names_more = any(cell and not name for name, cell in beyond_corner)
    return names_more and not any(map(_FIGURE_BUT_NO_YEAR.match, cells))


def _joined(upper: Row, lower: list[str]) -> list[str]:
    """An upper row with merged cells or gaps names groups of columns. Any other was only a note."""
    if None not in upper:
        named = [column for column, name in enumerate(upper) if name]
        if named[-1] - named[0] < len(named):
            return lower
        upper = [name or None for name in [*upper, *[""] * (len(lower) - len(upper))]]
    pairs = zip_longest(_spread(upper), lower, fillvalue="")
    return [" ".join(dict.fromkeys(filter(None, pair))) for pair in pairs]
