"""What every kind of case file shares: its bytes, its text and the names of its columns."""

import re
import unicodedata
from pathlib import Path

from workbench.common.fences import unfenced
from workbench.errors import WorkbenchError

LARGEST_FILE = 50_000_000
TURNS = "turns"  # the column that makes a case a conversation
# These stand in for the graph's fields when a file is read with no graph at hand.
USUAL_COLUMNS = frozenset(
    {"topic", "task", "request", "text", "question", "query", "input", "prompt", "messages", TURNS}
)
# The columns under which a dataset's export keeps the graph's input, and the right output.
INPUT_COLUMNS = ("inputs", "input")
OUTPUT_COLUMNS = ("outputs", "expectedOutput", "expected_output")


def plain(header: object) -> str:
    """What the spellings of a column's name share: "Expected label" is expected_label."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", str(header)).strip().lower())


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise WorkbenchError(f"{path} is over {LARGEST_FILE // 10**6} MB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise WorkbenchError(f"Cannot read the cases {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """The file's text, without the code fence that a copy from a chat brings along."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise WorkbenchError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (CSV UTF-8), or as .xlsx."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise WorkbenchError(f"{path} has a NUL character on line {line}. Save it as UTF-8 text.")
    return unfenced(text)
