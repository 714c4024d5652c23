"""What counts as reaching outside the process, and the words for it."""

import gc
import io
import os
import socket
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import urlsplit

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from workbench.models.calls import unseen_calls

_FILE_EVENTS = {  # the verb, and where the paths are among the arguments
    "os.remove": ("delete", [0]),
    "os.rmdir": ("delete", [0]),
    "shutil.rmtree": ("delete", [0]),
    "os.rename": ("move", [0, 1]),
    "os.mkdir": ("make the folder", [0]),
    "os.link": ("make the link", [1]),
    "os.symlink": ("make the link", [1]),
    "os.truncate": ("write to", [0]),
    "os.chmod": ("change", [0]),
    "os.chown": ("change", [0]),
    "os.utime": ("change", [0]),
}
_PROGRAM_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.startfile")
EVENTS = frozenset(
    {
        *_FILE_EVENTS,
        *_PROGRAM_EVENTS,
        *("open", "os.fork", "os.kill", "webbrowser.open", "sys.setprofile"),
        *("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"),
        *("sqlite3.connect", "sqlite3.connect/handle", "tempfile.mkstemp", "tempfile.mkdtemp"),
    }
)
_WRITING = ("write", "writelines", "truncate", "writerow", "writerows")
_SENDING = ("send", "sendall", "sendfile")
_QUERYING = ("execute", "executemany", "executescript", "callproc", "copy_from", "copy_expert")
_REMEMBERING = ("put", "aput", "delete", "adelete", "delete_thread", "adelete_thread")
METHODS = frozenset({*_WRITING, *_SENDING, *_QUERYING, *_REMEMBERING})

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_SQLITE_READS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
    sqlite3.SQLITE_TRANSACTION,
    sqlite3.SQLITE_SAVEPOINT,
}
# Pragmas that describe the database, or set up the connection. Others with a value may write.
_SQLITE_PRAGMAS = ("table_", "index_", "foreign_key", "busy_timeout", "query_only", "cache_size")
# Printing, debugging, logging, importing, temporary files, the platform, and our own store.
_UNASKED = (
    *("ipykernel.iostream", "IPython.core.display", "colorama", "tqdm", "rich"),
    *("bdb", "pdb", "_pydevd_bundle"),
    *("logging", "warnings", "loguru", "structlog"),
    *("importlib._bootstrap", "tempfile", "platform", "distro", "ctypes.util"),
    "workbench.store",
    "weakref",  # The garbage collector runs anybody's finalizer, in whichever thread it is.
)


class Belongings:
    """What a node has made for itself, and so may write to."""

    def __init__(self, temporary: set[Path]) -> None:
        self.temporary = temporary  # shared by the nodes of its run
        self.connecting = ""  # the database of the connection that is being made
        self._connections: dict[sqlite3.Connection, str] = {}
        self._in_use = ""
        self._refused: str | None = None

    def has(self, path: Path) -> bool:
        is_device = path.parent == Path("/dev") or str(path) == os.devnull
        return is_device or not self.temporary.isdisjoint([path, *path.parents])

    def add(self, connection: sqlite3.Connection) -> None:
        self._connections[connection] = self.connecting

    def connection_of(self, target: Any) -> sqlite3.Connection | None:
        connection = target.connection if isinstance(target, sqlite3.Cursor) else target
        if isinstance(connection, sqlite3.Connection) and connection in self._connections:
            self._in_use = self._connections[connection]
            return connection
        return None

    def authorize(self, action: int, first: str | None, second: str | None, *_: Any) -> int:
        is_pragma = action == sqlite3.SQLITE_PRAGMA
        reads = is_pragma and (second is None or str(first).lower().startswith(_SQLITE_PRAGMAS))
        if reads or action in _SQLITE_READS or not self._in_use:
            return sqlite3.SQLITE_OK
        self._refused = f"change the database {self._in_use}"
        return sqlite3.SQLITE_DENY

    def take_refused(self) -> str | None:
        refused, self._refused = self._refused, None
        return refused


def of_event(event: str, args: tuple[Any, ...], own: Belongings) -> str | None:
    """What an audit event is about to do outside, if anything."""
    if event == "open":
        return _on_files("write to", [args[0]], own) if args[2] & _WRITE_FLAGS else None
    if event in _FILE_EVENTS:
        verb, places = _FILE_EVENTS[event]
        is_in_tree = event in ("os.remove", "os.rmdir") and args[-1] not in (None, -1)
        exists = event == "os.mkdir" and Path(os.fsdecode(args[0])).is_dir()
        return None if is_in_tree or exists else _on_files(verb, [args[n] for n in places], own)
    if event.startswith("tempfile."):
        own.temporary.add(_path(args[0]))
    elif event == "sqlite3.connect":
        return _connecting(os.fsdecode(args[0]), own)
    elif event == "sqlite3.connect/handle":
        own.add(args[0])
    elif event == "socket.getaddrinfo":
        return f"connect to {_address(args)}"
    elif event.startswith("socket."):
        return f"connect to {_address(args[1])}"
    elif event in _PROGRAM_EVENTS:
        return f"run the program {os.fsdecode(args[0] or str(args[1]))}"
    else:
        return f"call {event}"
    return None


def _path(name: Any) -> Path:
    return Path(os.fsdecode(name)).resolve()


def _on_files(verb: str, names: list[Any], own: Belongings) -> str | None:
    """A number stands for a file that is open already, whose writes are seen as methods."""
    foreign = [name for name in names if not isinstance(name, int) and not own.has(_path(name))]
    return f"{verb} {os.fsdecode(foreign[0])}" if foreign else None


def _connecting(database: str, own: Belongings) -> str | None:
    name = urlsplit(database).path if database.startswith("file:") else database
    is_own = name in ("", ":memory:") or "mode=memory" in database or own.has(_path(name))
    own.connecting = "" if is_own else name
    return None if is_own or _path(name).exists() else f"make the database {name}"


def _address(address: Any) -> str:
    if not isinstance(address, tuple):
        return str(address)
    host = address[0].decode() if isinstance(address[0], bytes) else address[0]
    return f"{host}:{address[1]}"


def of_method(name: str, target: Any, own: Belongings) -> str | None:
    """What a method of something that is open already is about to do outside, if anything."""
    kind = type(target)
    if name in _QUERYING:
        is_driver = hasattr(kind, "fetchone") or (
            hasattr(kind, "cursor") and hasattr(kind, "commit")
        )
        return f"send a statement to a database ({_package(kind)})" if is_driver else None
    if name in _REMEMBERING:
        is_memory = issubclass(kind, BaseStore | BaseCheckpointSaver)
        is_copy = _package(kind) == "workbench"
        return f"write to a {kind.__name__}" if is_memory and not is_copy else None
    if kind.__module__ == "_csv":
        methods = (getattr(each, "__self__", None) for each in gc.get_referents(target))
        return next(filter(None, (of_method("write", each, own) for each in methods)), None)
    if issubclass(kind, socket.socket) or kind.__module__ == "_ssl":
        with suppress(OSError, AttributeError):
            return f"send to {_address(getattr(target, 'owner', target).getpeername())}"
        return "send over the network"
    return _writing(target, own) if issubclass(kind, io.IOBase) else None


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _writing(file: Any, own: Belongings) -> str | None:
    streams = (sys.stdout, sys.stderr)
    if any(file is each or file is getattr(each, "buffer", None) for each in streams):
        return None
    try:
        number = file.fileno()
        has_name = os.fstat(number).st_nlink > 0
    except (OSError, ValueError, AttributeError):  # It is in memory, or closed.
        return None
    if number in (1, 2) or not has_name:
        return None
    name = getattr(file, "name", None)
    if isinstance(name, str | bytes | os.PathLike):
        return _on_files("write to", [name], own)
    is_temporary = any(
        path.is_file() and os.path.samestat(path.stat(), os.fstat(number)) for path in own.temporary
    )
    return None if is_temporary else "write to a pipe or an open file"


def goes_unasked(frame: FrameType | None) -> bool:
    """Whether the code that is running does so for one of the things that need no leave."""
    while frame:
        module, name = frame.f_globals.get("__name__") or "", frame.f_code.co_name
        if module.startswith("workbench.engine."):  # What called the node is not the node.
            return False
        if any(module == each or module.startswith(f"{each}.") for each in _UNASKED):
            return True
        if name == "_write_to_self" or _asks_a_model(module, name, frame):  # asyncio wakes a loop
            return True
        frame = frame.f_back
    return False


def _asks_a_model(module: str, function: str, frame: FrameType) -> bool:
    """By `requests` or `urllib`. What httpx sends is known where it is hooked."""
    if (module, function) == ("urllib3.connectionpool", "urlopen"):
        return unseen_calls.is_model_url(frame.f_locals["method"], frame.f_locals["url"])
    if (module, function) == ("urllib.request", "do_open"):
        request = frame.f_locals["req"]
        return unseen_calls.is_model_url(request.get_method(), request.selector)
    return False
