"""HTML, as its text under Markdown headings."""

import re
from pathlib import Path

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from workbench.agents.readers.tables import Row, as_list
from workbench.common.size_limits import Growth

_ORDINAL_OR_NOTE = re.compile(r"st|nd|rd|th|\[.*\]|\W*")
_TEXT = "data-converted"
_UNMERGE = "merge fewer cells in its tables"
_WIDEST_SPAN = 1_000  # what browsers allow


def read(path: Path) -> str:
    return as_markdown(path.read_text(encoding="utf-8-sig"))


def as_markdown(html: str) -> str:
    # Unlike Python's own parser, lxml closes the cells and paragraphs that a page leaves open.
    page = BeautifulSoup(html, "lxml")
    for unseen in page.select("head, script, style, template, [hidden]"):
        unseen.extract()
    # Marks for emphasis, and backslashes before the text's own, would end up inside values.
    converter = _Converter(
        heading_style="atx",
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        strip=["a", "b", "strong", "i", "em", "code"],
    )
    converter.growth = Growth(len(html))
    return str(converter.convert_soup(page))


class _Converter(MarkdownConverter):
    growth: Growth

    def convert_sup(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """10<sup>6</sup> must not be read as 106."""
        if _ORDINAL_OR_NOTE.fullmatch(text):
            return text
        return f"^({text.strip()})" if " " in text.strip() else f"^{text}"

    def convert_img(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return str(element.get("alt") or "")

    def convert_td(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        element[_TEXT] = text  # for its table, which is converted after it
        return text

    convert_th = convert_td

    def convert_table(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        caption = element.find("caption", recursive=False)
        title = [[caption.get_text()]] if caption else []
        rows = as_list([*title, *self._grid(element)], self.growth)
        if parent_tags & {"td", "th"}:  # It becomes part of one cell.
            return " " + ". ".join(row.removeprefix("- ") for row in rows.splitlines()) + " "
        return f"\n\n{rows}\n"

    def _grid(self, table: Tag) -> list[Row]:
        """Each cell in its own column, with one that spans rows repeated in each of them."""
        rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
        grid: list[dict[int, str | None]] = [{} for _ in rows]
        for top, row in enumerate(rows):
            column = 0
            for cell in row.find_all(["td", "th"], recursive=False):
                while column in grid[top]:
                    column += 1
                below, text = grid[top : top + _span(cell, "rowspan")], str(cell.get(_TEXT, ""))
                columns = range(column, column + _span(cell, "colspan"))
                self.growth.add(
                    _UNMERGE, values=len(below) * len(columns), characters=len(below) * len(text)
                )
                for covered in below:
                    covered |= dict.fromkeys(columns) | {column: text}
        widths = [max(row, default=0) + 1 for row in grid]
        self.growth.add(_UNMERGE, values=sum(widths) - sum(map(len, grid)))
        return [
            [row.get(n, "") for n in range(width)] for row, width in zip(grid, widths, strict=True)
        ]


def _span(cell: Tag, name: str) -> int:
    given = str(cell.get(name, ""))
    return min(max(int(given), 1), _WIDEST_SPAN) if given.isdecimal() else 1
