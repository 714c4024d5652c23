"""A table as lines of text, each of which makes sense when it is quoted alone."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile, zip_longest

_FIGURE_BUT_NO_YEAR = re.compile(r"\W?\d(?!\d{3}$)")


def as_list(rows: Iterable[Sequence[str]]) -> str:
    """One list item for each row, with the name of its column before each cell."""
    names: list[str] = []
    items = []
    follows_header = False
    for row in rows:
        cells = [" ".join(cell.split()) for cell in row]
        filled = [cell for cell in cells if cell]
        if len(filled) < 2:  # A title above the header, or a note.
            items += filled
        elif follows_header and _is_lower_header(names, cells):
            names = _joined(names, cells)
            items.append("; ".join(filled))
        elif names:
            follows_header = False
            pairs = zip_longest(names, cells, fillvalue="")
            named = [f"{name}: {cell}" if name else cell for name, cell in pairs if cell]
            items.append("; ".join(named))
        elif len(filled) == 2 and _FIGURE_BUT_NO_YEAR.match(filled[1]):  # A label and its value.
            items.append(": ".join(filled))
        else:
            names, follows_header = cells, True
            items.append("; ".join(filled))
    return "".join(f"- {item}\n" for item in items)


def _is_lower_header(names: list[str], cells: list[str]) -> bool:
    """Whether a row with no figures names columns that the one above left without a name."""
    pairs = list(zip_longest(names, cells, fillvalue=""))
    beyond_corner = dropwhile(lambda pair: not pair[0], pairs)
    names_more = any(cell and not name for name, cell in beyond_corner)
    return names_more and not any(map(_FIGURE_BUT_NO_YEAR.match, cells))


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """An upper row with gaps names groups of columns. One with none was only a note."""
    named = [column for column, name in enumerate(upper) if name]
    if named[-1] - named[0] < len(named):
        return lower
    names, group = [], ""
    for above, name in zip_longest(upper, lower, fillvalue=""):
        group = above or group
        names.append(" ".join(dict.fromkeys(filter(None, [group, name]))))
    return names
