"""Turning a file into text, and the text into passages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path, PurePosixPath

from workbench.agents.language import sentences
from workbench.agents.readers.code import prose_and_code

READERS = {
    ".md": "plain",
    ".markdown": "plain",
    ".txt": "plain",
    ".html": "html",
    ".htm": "html",
    ".pdf": "pdf",
    ".docx": "word",
    ".xlsx": "excel",
}
# Documents that users expect to be read, so that passing over them in silence would mislead.
SAVE_AS = {".doc": ".docx", ".rtf": ".docx", ".odt": ".docx", ".pptx": ".pdf", ".ppt": ".pdf"}
SAVE_AS |= {".xls": ".xlsx", ".ods": ".xlsx", ".csv": ".xlsx"}
SUFFIXES = {*READERS, *SAVE_AS}
LARGEST_FILE = 100_000_000
SHORTEST_PASSAGE = 80
LONGEST_PASSAGE = 1_200

_HEADING = re.compile(r"^ {0,3}(#{1,6})[ \t]+(.+)$", re.MULTILINE)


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
    try:
        text = _read(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as UTF-8") from None
    except RecursionError:
        raise ValueError("it is nested too deeply: flatten it") from None
    if not text:
        raise ValueError("it holds no text" + (" (a scan needs OCR)" if suffix == ".pdf" else ""))
    return text


@lru_cache(maxsize=2_000)
def _read(path: Path, *stamp: int) -> str:
    """Reading is slow, so a new Corpus on the same folder shares it until `stamp` changes."""
    reader = import_module(f"workbench.agents.readers.{READERS[path.suffix.lower()]}")
    text: str = reader.read(path).translate({0: None, 0xA0: " "})
    return "\n".join(line.rstrip() for line in text.splitlines()).strip()


def split_passages(text: str, source: str) -> list[Passage]:
    """The passages of a document, in order."""
    split = [""]
    for prose, code in prose_and_code(text):  # A comment in code is no heading.
        rest, *more = _HEADING.split(prose)
        split[-1:] = [split[-1] + rest, *more]
        split[-1] += code
    lead, *parts = split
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
