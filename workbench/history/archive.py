"""A run as a file of its own. That file is a store too, so migrations keep it readable."""

import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from workbench.common.files import write_atomically
from workbench.errors import StoreError, WorkbenchError, WorkbenchWarning
from workbench.history import foreign
from workbench.history.history import History
from workbench.models.request import key_of
from workbench.store.database import Store
from workbench.store.encoding import secrets
from workbench.store.encoding.codec import SECRET, Lost
from workbench.store.events import MemoryChange, MemoryRead, Notice
from workbench.store.records import Place, RunRecord
from workbench.store.transfer import copy_run

_ID = re.compile("[0-9a-f]{12}")
_READS_UNKNOWN = (
    "An earlier workbench stored this run, and did not note what it read from its memory store. "
    "The export holds only the items that it wrote, so a fork of it may find others missing. To "
    "share those that it needs, run it again and export that run."
)


def export(history: History, path: Path) -> Path:
    path = path.expanduser()
    if path.resolve() == history.store.path:
        raise WorkbenchError(f"{path} is the store itself. Export to another file.")
    memory = history.setup("store")
    reads_are_unknown = memory and memory["entries"] and not memory.get("reads")
    with write_atomically(path) as draft, _scratch_file() as scratch:
        with closing(Store(scratch)) as target, history.store.writing():  # The run must not move.
            copy_run(history.store, target, history.id, _as_foreign(_shared(history)))
            if reads_are_unknown:
                target.events.add(Place(history.id, 0), Notice(message=_READS_UNKNOWN))
        shutil.copyfile(scratch, draft)
    if reads_are_unknown:
        warnings.warn(_READS_UNKNOWN, WorkbenchWarning, stacklevel=3)
    return path


def _shared(history: History) -> RunRecord:
    """The run's record with no secret, and with only the memory that the run used."""
    record, values = history.row(), history.values

    def hidden(part: Any) -> Any:  # With no token, by which a file could ask this process for it.
        return secrets.replace_secrets(part, lambda secret, hidden: Lost(SECRET))

    setup, variant = record.setup | _used_memory(history), record.variant
    for part in setup.keys() & secrets.SETTINGS:
        stored = values.get(setup[part])
        if (shared := hidden(stored)) is not stored:
            setup[part] = values.codec.dumps(shared)
    stored = values.get(variant)
    shared = secrets.with_settings(stored, hidden)
    if any(shared[name] is not stored[name] for name in stored):
        variant = values.codec.dumps(shared)
    return replace(record, setup=setup, variant=variant)


def _used_memory(history: History) -> dict[str, str]:
    """The parts of the setup that hold memory. They are cut as JSON, so no class is needed."""
    places = [place for read in history.events(MemoryRead) for place in read.items]
    places += [(put.namespace, put.key) for put in history.events(MemoryChange)]
    used = {(tuple(namespace), key) for namespace, key in places}

    def is_used(entry: Any) -> bool:
        namespace, key, *_ = history.values.codec.loads(json.dumps(entry))
        return (tuple(namespace), key) in used

    parts = {}
    for part in history.origin.setup.keys() & {"store", "store_changes"}:
        tree = json.loads(history.values.text(history.origin.setup[part]))
        if entries := tree["entries"] if part == "store" else tree:
            entries[:] = filter(is_used, entries)
        parts[part] = json.dumps(tree, separators=(",", ":"))
    return parts


def _as_foreign(record: RunRecord) -> RunRecord:
    return replace(record, owner=None, setup={**record.setup, foreign.PART: record.variant})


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
        for attempt in count(0 if _ID.fullmatch(str(theirs.id)) else 1):
            id = (
                key_of(str(theirs.id), str(theirs.revision), attempt)[:12] if attempt else theirs.id
            )
            ours = store.runs.find(id)
            if ours is None:
                copy_run(source, store, theirs.id, _as_foreign(replace(theirs, id=id)))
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
