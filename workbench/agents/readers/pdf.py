"""PDF, by PDFium, which keeps the rows of a table together."""

import re
import threading
from contextlib import closing
from pathlib import Path

import pypdfium2

_HYPHEN_AT_LINE_END = re.compile("[\x02\ufffe]")
_pdfium = threading.Lock()  # The library crashes when two threads use it.


def read(path: Path) -> str:
    with _pdfium, closing(pypdfium2.PdfDocument(path)) as document:
        pages = [page.get_textpage().get_text_bounded().splitlines() for page in document]
    lines = []
    for page in pages:
        # A PDF has lines and no paragraphs. A line that stops well short of the margin ends one.
        margin = 0.7 * max([50, *map(len, page)])
        lines += [line + "\n" if len(line) < margin else line for line in page]
    text = _HYPHEN_AT_LINE_END.sub("", "\n".join(lines))
    # Some PDFs yield lone surrogates, which can be neither stored nor sent to a model.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
