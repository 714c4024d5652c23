"""Named locks, shared by every process on a store. A dead process holds none."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from workbench.errors import RunBusyError


class Locks:
    """File locks beside a SQLite store; advisory locks, all on one session, in PostgreSQL."""

    def __init__(self, engine: sa.Engine, path: Path | None) -> None:
        self._engine = engine
        self._folder = path and Path(f"{path}.locks")
        self._held: set[str] = set()
        self._mutex = threading.Lock()
        self._session: sa.Connection | None = None

    @contextmanager
    def hold(self, name: str, *, patience: float = 0.05) -> Iterator[None]:
        """Hold `name`, or raise `RunBusyError`. `patience` outlasts another process's `taken`."""
        with self._mutex:
            release = None if name in self._held else self._acquire(name, patience)
            if release is None:
                raise RunBusyError(
                    f"{name} is being driven elsewhere: another cell, kernel or worker is working "
                    "on it. Wait, stop it there, or fork it. Nothing was changed."
                )
            self._held.add(name)
        try:
            yield
        finally:
            with self._mutex:
                self._held.discard(name)
                release()

    def taken(self, name: str) -> bool:
        try:
            with self.hold(name, patience=0):
                return False
        except RunBusyError:
            return True

    def close(self) -> None:
        if self._session is not None:
            self._session.close()

    def _acquire(self, name: str, patience: float) -> Callable[[], object] | None:
        digest = hashlib.sha256(name.encode(errors="replace")).digest()[:8]
        if self._folder:
            lock = FileLock(self._folder / digest.hex(), thread_local=False)
            try:
                lock.acquire(timeout=patience, poll_interval=0.01)
            except Timeout:
                return None
            return lock.release
        if self._session is None or self._session.invalidated:
            self._session = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        session, key = self._session, sa.cast(int.from_bytes(digest, signed=True), sa.BigInteger)
        if not session.scalar(sa.select(sa.func.pg_try_advisory_lock(key))):
            return None
        unlock = sa.select(sa.func.pg_advisory_unlock(key))
        return lambda: session.closed or session.invalidated or session.execute(unlock)
