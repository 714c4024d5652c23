"""A run as a file of its own. That file is a store too, so migrations keep it readable."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

from workbench.errors import StoreError, WorkbenchError
from workbench.files import write_atomically
from workbench.history.history import History
from workbench.models.request import key_of
from workbench.store.database import Store
from workbench.store.transfer import copy_run


def export(history: History, path: Path) -> Path:
    path = path.expanduser()
    if path.resolve() == history.store.path:
        raise WorkbenchError(f"{path} is the store itself. Export to another file.")
    with write_atomically(path) as draft, _scratch_file() as scratch:
        with closing(Store(scratch)) as target:
            copy_run(history.store, target, history.id, history.id)
        shutil.copyfile(scratch, draft)
    return path


def load(store: Store, path: Path) -> str:
    """Add an exported run to `store`, unless it is there just so. Returns its id."""
    path = path.expanduser()
    if not path.is_file():
        raise WorkbenchError(f"There is no file {path}.")
    with _scratch_file() as scratch, closing(_open_copy(path, scratch)) as source:
        ids = source.runs.ids()
        if len(ids) != 1:
            raise WorkbenchError(f"{path} is not one exported run. Try wb.Bench({str(path)!r}).")
        theirs = source.runs.get(ids[0])
        # The run may be here already, and have gone on since, here or there.
        for attempt in count():
            id = key_of(theirs.id, theirs.revision, attempt)[:12] if attempt else theirs.id
            ours = store.runs.find(id)
            if ours is None:
                copy_run(source, store, theirs.id, id)
                break
            if (ours.revision, ours.position) == (theirs.revision, theirs.position):
                break
    return id


@contextmanager
def _scratch_file() -> Iterator[Path]:
    """In a folder of its own, which also takes the files that a store keeps beside it."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "run.db").resolve()


def _open_copy(path: Path, scratch: Path) -> Store:
    """A copy, since opening the file may migrate it."""
    try:
        return Store(shutil.copyfile(path, scratch))
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}.") from None
    except StoreError as error:
        raise StoreError(str(error).replace(str(scratch), str(path))) from error
