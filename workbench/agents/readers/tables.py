"""A table as lines of text, each of which makes sense when it is quoted alone."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

_FIGURE_BUT_NO_YEAR = re.compile(r"\W?\d(?!\d{3}$)")


def as_list(rows: Iterable[Sequence[str]]) -> str:
    """One list item for each row, with the name of its column before each cell."""
    names: list[str] = []
    items = []
    for row in rows:
        cells = [" ".join(cell.split()) for cell in row]
        filled = [cell for cell in cells if cell]
        if len(filled) < 2:  # A title above the header, or a note.
            items += filled
        elif names:
            pairs = zip_longest(names, cells, fillvalue="")
            named = [f"{name}: {cell}" if name else cell for name, cell in pairs if cell]
            items.append("; ".join(named))
        elif len(filled) == 2 and _FIGURE_BUT_NO_YEAR.match(filled[1]):  # A label and its value.
            items.append(": ".join(filled))
        else:
            names = cells
            items.append("; ".join(filled))
    return "".join(f"- {item}\n" for item in items)
