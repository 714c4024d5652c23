"""Writing files: so that a failure leaves the old one whole, and so that ours stay private."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workbench.errors import WorkbenchError

FOLDER = ".workbench"


def make_private(file: Path) -> None:
    """Create `file` for its owner alone, unless it exists. Our folder is closed to others and git.

    A folder or a file that the user chose and made keeps the permissions that they gave it.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    for folder in (each for each in file.parents if each.name == FOLDER):
        with suppress(OSError):  # It is another user's, or on a disk that has no permissions.
            if folder.stat().st_mode & 0o066:
                folder.chmod(0o700)
        with suppress(OSError), (folder / ".gitignore").open("x") as ignored:
            ignored.write("*\n")
    with suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)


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
