"""Turning a file into text, and the text into passages."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any

from workbench.agents.language import sentences

PLAIN = {".md", ".markdown", ".txt"}
CONVERTERS = {
    ".html": "HtmlConverter",
    ".htm": "HtmlConverter",
    ".docx": "DocxConverter",
    ".xlsx": "XlsxConverter",
}
# Documents that users expect to be read, so that passing over them in silence would mislead.
SAVE_AS = {".doc": ".docx", ".rtf": ".docx", ".odt": ".docx", ".pptx": ".pdf", ".ppt": ".pdf"}
SAVE_AS |= {".xls": ".xlsx", ".ods": ".xlsx", ".csv": ".xlsx"}
SUFFIXES = {".pdf", *PLAIN, *CONVERTERS, *SAVE_AS}
LARGEST_FILE = 100_000_000
SHORTEST_PASSAGE = 80
LONGEST_PASSAGE = 1_200

_HEADING = re.compile(r"^ {0,3}(#{1,6})[ \t]+(.+)$", re.MULTILINE)
_UNDERLINED = re.compile(r"(?:\A|(?<=\n\n))(\S.{0,200})\n(?:(={3,})|-{3,})[ \t]*$", re.MULTILINE)
_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---\n", re.DOTALL)
_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\n]*\)")
_TABLE = re.compile(r"(?:^\|.*\n){2,}", re.MULTILINE)
_EMPTY_CELL = re.compile(r"NaN|NaT|Unnamed: \d+|:?-+:?")

_pdfium = threading.Lock()  # The library crashes when two threads use it.


@dataclass(frozen=True)
class Passage:
    """A paragraph, list or table of one document."""

    text: str
    source: str
    """The document's path inside the corpus, with forward slashes."""
    title: str = ""
    """The document's title, or else its file name."""
    heading: str = ""
    """The heading of the section that holds the passage, if it has one."""

    @property
    def context(self) -> str:
        """What the passage is about, as in "China: Energy, Coal". A bare list needs it."""
        return ", ".join(filter(None, [self.title, self.heading]))


def read_document(path: Path) -> str:
    """The text of a file, as Markdown. Raises if it has none."""
    suffix, status = path.suffix.lower(), path.stat()
    if suffix in SAVE_AS:
        raise ValueError(f"{suffix} files are not read: save it as {SAVE_AS[suffix]}")
    if status.st_size > LARGEST_FILE:
        raise ValueError(f"it is larger than {LARGEST_FILE // 1_000_000} MB: split it")
    if suffix in PLAIN:
        text = _decode(path.read_bytes())
    else:
        text = _convert(path, status.st_mtime_ns, status.st_size)
    # Some PDFs yield lone surrogates, which can be neither stored nor sent to a model.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    text = (
        "\n".join(line.rstrip() for line in text.translate({0: None, 0xA0: " "}).splitlines())
        + "\n"
    )
    text = _TABLE.sub(_as_list, _LINK.sub(r"\1", _FRONT_MATTER.sub("", text))).strip()
    if not text:
        raise ValueError("it holds no text" + (" (a scan needs OCR)" if suffix == ".pdf" else ""))
    return _UNDERLINED.sub(lambda found: f"{'#' if found[2] else '##'} {found[1]}", text)


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as UTF-8") from None


@lru_cache(maxsize=2_000)
def _convert(path: Path, modified: int, size: int) -> str:
    """Conversion is slow, so a new Corpus on the same folder shares it. Time and size key it."""
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        return _read_pdf(path)
    markitdown = _markitdown()
    converter = getattr(markitdown.converters, CONVERTERS[suffix])()
    with path.open("rb") as file:
        return str(converter.convert(file, markitdown.StreamInfo(extension=suffix)).markdown)


def _read_pdf(path: Path) -> str:
    """PDFium keeps the rows of a table together, where markitdown reads down its columns."""
    import pypdfium2

    with _pdfium, closing(pypdfium2.PdfDocument(path)) as document:
        pages = [page.get_textpage().get_text_bounded().splitlines() for page in document]
    text = []
    for lines in pages:
        # A PDF has lines and no paragraphs. A line that stops well short of the margin ends one.
        margin = 0.7 * max([50, *map(len, lines)])
        text += [line + "\n" if len(line) < margin else line for line in lines]
    return re.sub("[\x02\ufffe]", "", "\n".join(text))  # Its marks for a hyphen at a line's end.


def _as_list(table: re.Match[str]) -> str:
    """Writes each row with the names of its columns, so that it makes sense quoted alone."""
    names: list[str] = []
    lines = []
    for row in table[0].splitlines():
        cells = [cell.replace("\\n", " ").strip() for cell in re.split(r"(?<!\\)\|", row)]
        cells = ["" if _EMPTY_CELL.fullmatch(cell) else cell for cell in cells]
        filled = list(filter(None, cells))
        if len(filled) < 2:  # A title above the header, or a note.
            lines += [f"- {cell}" for cell in filled]
        elif names:
            pairs = zip_longest(names, cells, fillvalue="")
            lines.append("- " + "; ".join(f"{a}: {b}" if a else b for a, b in pairs if b))
        elif len(filled) == 2 and re.match(r"\W?\d(?!\d{3}$)", filled[1]):  # A label, its value.
            lines.append("- " + ": ".join(filled))
        else:
            names = cells
            lines.append("- " + "; ".join(filled))
    return "\n".join(lines) + "\n"


@cache
def _markitdown() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of missing audio tools, which we never use.
        import markitdown.converters
    return markitdown


def split_passages(text: str, source: str) -> list[Passage]:
    """The passages of a document, in order."""
    lead, *parts = _HEADING.split(text)
    sections = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))
    title = re.sub(r"[-_]+", " ", PurePosixPath(source).stem)
    if sections and sections[0][0] == "#":
        title = sections[0][1].strip("#* ")
    passages = []
    for _, name, body in [("", "", lead), *sections]:
        heading = name.strip("#* ")
        for piece in _pieces(body):
            passages.append(Passage(piece, source, title, "" if heading == title else heading))
    return passages or [Passage(text[:LONGEST_PASSAGE], source, title)]


def _pieces(section: str) -> Iterator[str]:
    blocks: list[str] = []
    for block in map(str.strip, re.split(r"\n{2,}", section)):
        if blocks and len(blocks[-1]) < SHORTEST_PASSAGE and len(block) <= LONGEST_PASSAGE // 2:
            blocks[-1] = f"{blocks[-1]}\n\n{block}".strip()  # A lone line says too little.
        elif any(map(str.isalnum, block)):
            blocks.append(block)
    for block in blocks:
        if len(block) <= LONGEST_PASSAGE:
            yield block
        elif re.match(r"[-*+] |1\. ", block):
            yield from _pack(block.split("\n"), "\n")
        else:
            yield from _pack(sentences(block), " ")


def _pack(parts: list[str], joint: str) -> Iterator[str]:
    """Joins parts into as few passages as the length limit allows."""
    held = ""
    for part in parts:
        if held and len(held) + len(part) >= LONGEST_PASSAGE:
            yield held
            held = ""
        if len(part) > LONGEST_PASSAGE:
            yield from re.findall(rf"(?s).{{1,{LONGEST_PASSAGE - 1}}}(?:\s|$)|.{{1,600}}", part)
        else:
            held += joint + part if held else part
    if held:
        yield held
