"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.errors import WorkbenchError


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Give a path beside `path` to write to, with the same suffix. It then replaces `path`.

    >>> with write_atomically("~/results.csv") as draft:
    ...     table.to_csv(draft)
    """
    target = Path(path).expanduser().resolve()  # A link stays, and its file is replaced.
    if not target.parent.is_dir():
        raise WorkbenchError(
            f"Cannot write {path}: there is no folder {target.parent}. Create it first."
        )
    if target.exists() and not target.is_file():
        raise WorkbenchError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    draft = target.with_name(f".draft-{secrets.token_hex(4)}{target.suffix}")
    try:
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder's permissions and "
            "free space, and that no program has the file open. What was there is unchanged."
        ) from error
