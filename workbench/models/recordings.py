"""Files of real replies, which stand in for the server and are shown as recorded."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.files import write_atomically
from workbench.models.request import key_of
from workbench.models.turns import is_answered
from workbench.store.records import CallRecord, Json

FORMAT = 1
Source = str | Path | Iterable[Json]


def load(source: Source) -> dict[str, Json]:
    """Replies by key, from a file, a folder of files, or the entries of one."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        files = sorted(path.glob("*.json")) if path.is_dir() else [path]
        source = [entry for file in files for entry in _read(file)]
    try:
        return {
            key_of(key_of(each["request"]), each["repeat"], each["turn"]): dict(each["response"])
            for each in source
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise WorkbenchError(f"A recorded call is incomplete ({error!r}).") from None


def _read(file: Path) -> list[Json]:
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > FORMAT:
            raise WorkbenchError(f"{file} was recorded by a newer workbench. Upgrade this one.")
        return list(content["calls"])
    except OSError as error:
        raise WorkbenchError(f"Cannot read the recordings {file}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise WorkbenchError(f"{file} is not a file that bench.record() wrote.") from None


def entries(calls: Iterable[CallRecord]) -> list[Json]:
    """Calls as a recording holds them: the finished ones, once each."""
    found = {
        (call.node, call.key, call.details["repeat"], call.details["turn"]): call
        for call in calls
        if is_answered(call)
    }
    return [
        {"node": node, "repeat": repeat, "turn": turn, "request": c.request, "response": c.response}
        for (node, _, repeat, turn), c in sorted(found.items(), key=lambda pair: pair[0])
    ]


def save(path: Path, calls: list[Json]) -> None:
    text = json.dumps({"format": FORMAT, "calls": calls}, indent=1, ensure_ascii=False)
    with suppress(OSError):  # The next line says what is wrong with the folder.
        path.expanduser().parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
