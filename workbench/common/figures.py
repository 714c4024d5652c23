"""The numbers and citations in a text. Guards and scorers must agree on what those are."""

import re
import unicodedata
from decimal import Decimal

CITATION = re.compile(r"\[(\d+(?:\s*[,，]\s*\d+)*)\]")
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?")
_LIST_MARK = re.compile(r"^\s*\d{1,2}[.)] ", re.MULTILINE)
_SOURCES = re.compile(r"^#+ (?:Sources|来源)\s*$", re.MULTILINE)


def numbers(text: str) -> set[Decimal]:
    """By value, so that 1,200 is 1200.0. Citations and the numbers of a list do not count."""
    text = _LIST_MARK.sub("", CITATION.sub("", text)).replace("，", "， ")
    found = _NUMBER.findall(unicodedata.normalize("NFKC", text))
    return {Decimal(each.replace(",", "")) for each in found}


def citations(text: str) -> list[int]:
    return [int(each) for group in CITATION.findall(text) for each in re.findall(r"\d+", group)]


def without_sources(report: str) -> str:
    """A report without its closing list of files, whose names may hold digits."""
    return _SOURCES.split(report)[0]
