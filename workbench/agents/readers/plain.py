"""Markdown and plain text."""

import re
from pathlib import Path

from workbench.agents.readers.code import prose_and_code
from workbench.agents.readers.tables import as_list
from workbench.common.size_limits import Growth

_UNDERLINED = re.compile(
    r"(?:\A|(?<=\A\n)|(?<=\n\n))(\S.{0,200})\n(?:(={3,})|-{3,})[ \t]*$", re.MULTILINE
)
_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---\n", re.DOTALL)
_CODE_OR_LINK = re.compile(
    r"((?<!`)(`{1,3})(?!`)[^\n]*?(?<!`)\2(?!`))|!?\[([^\[\]\n]*)\]\([^()\n]*\)"
)
_TABLE = re.compile(r"(?:^\|.*\n){2,}", re.MULTILINE)
_RULE_UNDER_HEADER = re.compile(r"[|:\s-]+")


def read(path: Path) -> str:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    text = "".join(line.rstrip() + "\n" for line in lines)
    growth, is_markdown = Growth(len(text)), path.suffix.lower() != ".txt"
    return "".join(
        _prose(_without_links(prose) if is_markdown else prose, growth) + code
        for prose, code in prose_and_code(_FRONT_MATTER.sub("", text))
    )


def _without_links(text: str) -> str:
    return _CODE_OR_LINK.sub(lambda found: found[1] or found[3], text)


def _prose(text: str, growth: Growth) -> str:
    text = _TABLE.sub(lambda table: _table(table[0], growth), text)
    return _UNDERLINED.sub(lambda found: f"{'#' if found[2] else '##'} {found[1]}", text)


def _table(table: str, growth: Growth) -> str:
    rows = [row for row in table.splitlines() if not _RULE_UNDER_HEADER.fullmatch(row)]
    cells = ([cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)] for row in rows)
    return as_list(cells, growth)
