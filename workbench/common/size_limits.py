"""Limits on what a small file may turn into once it is read."""

import zipfile
from collections.abc import Callable, Iterable
from typing import IO, Any

from workbench.errors import WorkbenchError

DEEPEST = 50  # levels of lists and objects
RATIO = 100  # Any file may grow to this many times its size, and a small one to the two below.
UNFOLDED, UNZIPPED = 50_000_000, 5_000_000
VALUE = 50  # bytes that a cell or a value takes, beside its text


class Overgrown(WorkbenchError):
    """The message is a clause: its reader names the file or the case."""


def too_deep() -> Overgrown:
    return Overgrown(f"it is nested more than {DEEPEST} levels deep: flatten it")


class Growth:
    """Counts what a file of `size` bytes unfolds to, before the memory is taken."""

    def __init__(self, size: int) -> None:
        self.limit = max(UNFOLDED, RATIO * size)
        self._size = 0

    def add(self, cure: str, *, values: int = 0, characters: int = 0) -> None:
        self._size += VALUE * values + characters
        if self._size > self.limit:
            raise Overgrown(f"it unfolds to more than {self.limit // 10**6:,} MB: {cure}")


def check_archive(file: IO[bytes], size: int) -> None:
    """Office files are zip archives. `zipfile` reads no more of a part than its stated size."""
    with zipfile.ZipFile(file) as archive:
        unzipped = sum(part.file_size for part in archive.infolist())
    if unzipped > (limit := max(UNZIPPED, RATIO * size)):
        raise Overgrown(
            f"it unzips to more than {limit // 10**6:,} MB: copy what you need into a new file"
        )


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else ()


def check_depth(value: Any, parts: Callable[[Any], Iterable[Any]] = _items) -> None:
    """Level by level, and a shared part once in each, so that a loop ends too."""
    level = [value]
    for _ in range(DEEPEST + 1):
        if not (level := list({id(part): part for each in level for part in parts(each)}.values())):
            return
    raise too_deep()
