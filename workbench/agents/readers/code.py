"""The code blocks of a Markdown text, in which no mark means anything."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

_BLOCKS = MarkdownIt().disable("inline")
_MAY_HAVE_CODE = re.compile(r"```|~~~|    |\t")  # Parsing is slow, and most documents have none.


def prose_and_code(text: str) -> Iterator[tuple[str, str]]:
    """The whole text, as pairs of some prose and the code block that follows it."""
    lines, done = re.split(r"(?<=\n)", text), 0
    for block in _BLOCKS.parse(text) if _MAY_HAVE_CODE.search(text) else ():
        if block.type in ("fence", "code_block") and block.map:
            start, end = block.map
            yield "".join(lines[done:start]), "".join(lines[start:end])
            done = end
    yield "".join(lines[done:]), ""
