"""Markdown and plain text."""

import re
from pathlib import Path

from workbench.agents.readers.tables import as_list

_UNDERLINED = re.compile(r"(?:\A|(?<=\n\n))(\S.{0,200})\n(?:(={3,})|-{3,})[ \t]*$", re.MULTILINE)
_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---\n", re.DOTALL)
_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\n]*\)")
_TABLE = re.compile(r"(?:^\|.*\n){2,}", re.MULTILINE)
_RULE_UNDER_HEADER = re.compile(r"[|:\s-]+")


def read(path: Path) -> str:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    text = "".join(line.rstrip() + "\n" for line in lines)
    text = _FRONT_MATTER.sub("", text)
    text = _LINK.sub(r"\1", text)
    text = _TABLE.sub(_table, text).strip()
    return _UNDERLINED.sub(lambda found: f"{'#' if found[2] else '##'} {found[1]}", text)


def _table(table: re.Match[str]) -> str:
    rows = [row for row in table[0].splitlines() if not _RULE_UNDER_HEADER.fullmatch(row)]
    return as_list(
        [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)] for row in rows
    )
