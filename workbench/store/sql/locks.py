"""Named locks, shared by every process on a store. A dead process holds none."""

import errno
import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Protocol

import sqlalchemy as sa

from workbench.errors import RunBusyError

if sys.platform == "win32":
    import msvcrt

    def _set_byte(file: int, offset: int, locked: bool) -> None:
        os.lseek(file, offset, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_byte(file: int, offset: int, locked: bool) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)


class Keys(Protocol):
    """Numbers that one holder at a time can have."""

    def acquire(self, key: int) -> bool: ...

    def release(self, key: int) -> None: ...

    def close(self) -> None: ...


class Locks:
    def __init__(self, keys: Keys, explained: Callable[[], AbstractContextManager[None]]) -> None:
        self._keys, self._explained = keys, explained

    @contextmanager
    def hold(self, name: str, *, patience: float = 0.05) -> Iterator[None]:
        """Hold `name`, or raise `RunBusyError`. `patience` outlasts another process's `taken`."""
        key = int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:7])
        deadline = time.monotonic() + patience
        while not self._acquire(key):
            if time.monotonic() >= deadline:
                raise RunBusyError(
                    f"{name} is being driven elsewhere: another cell, kernel or worker is working "
                    "on it. Wait, stop it there, or fork it. Nothing was changed."
                )
            time.sleep(0.01)
        try:
            yield
        finally:
            self._keys.release(key)

    def taken(self, name: str) -> bool:
        try:
            with self.hold(name, patience=0):
                return False
        except RunBusyError:
            return True

    def close(self) -> None:
        self._keys.close()

    def _acquire(self, key: int) -> bool:
        with self._explained():
            return self._keys.acquire(key)


class FileKeys:
    """Each key is a byte of one empty file, so any number of them take one open file.

    The system gives these locks to a process, and ends them all when it closes the file anywhere.
    So every store of this process on that path shares one handle, and one list of what is held.
    """

    _open: ClassVar[dict[Path, tuple[int, set[int]]]] = {}
    _mutex = threading.RLock()

    def __init__(self, path: Path) -> None:
        self._path = path

    def acquire(self, key: int) -> bool:
        with self._mutex:
            if self._path not in self._open:
                self._open[self._path] = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), set()
            file, held = self._open[self._path]
            if key in held:
                return False
            try:
                _set_byte(file, key, locked=True)
                held.add(key)
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EAGAIN):
                    raise
            finally:
                self.close()
            return key in held

    def release(self, key: int) -> None:
        with self._mutex:
            file, held = self._open[self._path]
            held.remove(key)
            _set_byte(file, key, locked=False)
            self.close()

    def close(self) -> None:
        """Unless something is still held."""
        with self._mutex:
            if self._path in self._open and not self._open[self._path][1]:
                os.close(self._open.pop(self._path)[0])


class AdvisoryKeys:
    """PostgreSQL's advisory locks, all on one session."""

    _key = sa.cast(sa.bindparam("key"), sa.BigInteger)
    _LOCK = sa.select(sa.func.pg_try_advisory_lock(_key))
    _UNLOCK = sa.select(sa.func.pg_advisory_unlock(_key))

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._session: sa.Connection | None = None
        self._held: set[int] = set()  # The server would let a session take a lock twice.
        self._mutex = threading.RLock()

    def acquire(self, key: int) -> bool:
        with self._mutex:
            if self._session is None or self._session.invalidated:
                session = self._engine.connect()
                self._session = session.execution_options(isolation_level="AUTOCOMMIT")
            if key in self._held or not self._session.scalar(self._LOCK, {"key": key}):
                return False
            self._held.add(key)
            return True

    def release(self, key: int) -> None:
        with self._mutex, suppress(sa.exc.SQLAlchemyError):  # A lost session holds nothing.
            self._held.remove(key)
            if self._session is not None:
                self._session.execute(self._UNLOCK, {"key": key})

    def close(self) -> None:
        with self._mutex:
            if self._session is not None:
                self._session.close()
