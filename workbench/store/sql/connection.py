"""Opening a store's database, and its transactions."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from workbench.common.files import make_private
from workbench.errors import StoreError
from workbench.store.encoding import plain_json, secrets
from workbench.store.sql.locks import AdvisoryKeys, FileKeys, Locks
from workbench.store.sql.statements import Parameters, Prepared

_FAILURES = (sa.exc.DBAPIError, sa.exc.ArgumentError, sqlite3.Error, OSError)
_JOINED = nullcontext()


class Database:
    """The connection to a SQLite file or a PostgreSQL database. SQL stays inside this package."""

    def __init__(self, location: str | Path) -> None:
        url = str(location)
        try:
            self.url = sa.make_url(url) if "://" in url else sa.URL.create("sqlite", database=url)
        except (sa.exc.ArgumentError, ValueError):
            raise StoreError("A store is a path, or postgresql+psycopg://user@host/name.") from None
        if "@" in (self.url.host or ""):  # The rest of the password would be shown as the host.
            raise StoreError("In a store's URL, write a password's @ as %40.")
        self.path: Path | None = None
        if self.url.get_backend_name() == "sqlite":
            self.path = Path(self.url.database or "").expanduser().resolve()
            self.url = self.url.set(database=str(self.path))
        self.closed = False
        self._process = os.getpid()
        self._mutex = threading.RLock()
        self._connection: sa.Connection | None = None
        self._prepared: dict[tuple[sa.Executable, tuple[str, ...]], Prepared] = {}
        self._holder: int | None = None  # the thread whose transaction is under way
        self._keeps_deletions_out = False  # of the transaction under way, in PostgreSQL
        with self._plain_errors():
            if self.path:
                make_private(self.path)
            self.engine = sa.create_engine(
                self.url,
                json_serializer=_sealed_json,
                json_deserializer=_unsealed_json,
                connect_args={"timeout": 30, "check_same_thread": False} if self.path else {},
                poolclass=sa.NullPool,
            )
        keys = FileKeys(Path(f"{self.path}.lock")) if self.path else AdvisoryKeys(self.engine)
        self.locks = Locks(keys, self._plain_errors)

    def __str__(self) -> str:
        return str(self.path or secrets.without_secrets(str(self.url)))

    def transaction(self) -> AbstractContextManager[None]:
        """One transaction at a time, from any thread. A nested one joins the outer.

        Never await inside one: the connection is shared.
        """
        if self._process != os.getpid():
            raise StoreError(
                f"The bench at {self} was opened before this process was forked, and its "
                "connection is the parent's. Open it here with Bench()."
            )
        return _JOINED if self._holder == threading.get_ident() else self._outermost()

    @contextmanager
    def _outermost(self) -> Iterator[None]:
        with self._mutex, self._plain_errors():
            self._connect()
            try:
                self._holder = threading.get_ident()
                yield
                self._end(commit=True)
            except BaseException:
                self._end(commit=False)
                raise
            finally:
                self._holder, self._keeps_deletions_out = None, False

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[None]:
        """A transaction during which nothing is deleted. With `alone`, no blob is added either."""
        with self.transaction():
            if self.path:
                if not self._sqlite.in_transaction:
                    self._sqlite.execute("BEGIN IMMEDIATE")
            elif alone or not self._keeps_deletions_out:
                mode = "EXCLUSIVE" if alone else "ROW EXCLUSIVE"
                self.connection.exec_driver_sql(f"LOCK TABLE blobs IN {mode} MODE")
                self._keeps_deletions_out = True
            yield

    @property
    def connection(self) -> sa.Connection:
        """For use inside a transaction."""
        assert self._connection is not None
        return self._connection

    def rows(self, query: sa.Executable, values: Parameters | None = None) -> Sequence[Any]:
        """A query that takes `values` must be made once and kept, since its compiled form is."""
        with self.transaction():
            if self.path and values:
                return self._prepare(query, values).rows(self._sqlite, values)
            return self.connection.execute(query, values).all()

    def write(self, statement: sa.Executable, rows: Sequence[Parameters] | None = None) -> int:
        """How many rows it changed. With `rows` it runs for each, and must be made once."""
        if rows is not None and not rows:
            return 0
        with self.transaction():
            if self.path and rows:
                return self._prepare(statement, rows[0]).write(self._sqlite, rows)
            one_or_many = rows[0] if rows and len(rows) == 1 else rows
            return self.connection.execute(statement, one_or_many).rowcount

    def add(self, table: sa.Table, *rows: Parameters, replace: bool = False) -> None:
        """A row whose key exists is skipped, or else replaced."""
        self.write(_upsert(self.engine.name, table, replace), rows)

    def ping(self) -> None:
        """Raises StoreError unless the database answers."""
        self.rows(sa.select(1))

    def vacuum(self) -> None:
        """Give the space of deleted rows back. PostgreSQL does so by itself."""
        if self.path:
            with self._mutex, self._plain_errors(), self.engine.connect() as db:
                db.execution_options(isolation_level="AUTOCOMMIT")
                db.exec_driver_sql("VACUUM")
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        if self._process != os.getpid():
            return
        with self._mutex:
            self.closed = True
            self.locks.close()
            if self._connection is not None:
                self._connection.close()

    @property
    def _sqlite(self) -> sqlite3.Connection:
        return cast(sqlite3.Connection, self.connection.connection.dbapi_connection)

    def _connect(self) -> None:
        if self.closed:
            raise StoreError(f"The bench at {self} is closed. Open it again with Bench().")
        if self._connection is None:
            self._connection = self.engine.connect()
            if self.path:
                # Survives a killed process. A power cut may lose the last steps, never the file.
                self._sqlite.execute("PRAGMA synchronous=NORMAL")

    def _end(self, *, commit: bool) -> None:
        """SQLAlchemy knows of the transaction only if one of its statements went through it."""
        known = self.connection.in_transaction() or not self.path
        holder = self.connection if known else self._sqlite
        if commit:
            holder.commit()
        else:
            holder.rollback()

    def _prepare(self, statement: sa.Executable, values: Parameters) -> Prepared:
        key = statement, tuple(values)
        if key not in self._prepared:
            self._prepared[key] = Prepared(*key, self.engine.dialect)
        return self._prepared[key]

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            cause = secrets.without_secrets(str(getattr(error, "orig", error)).strip())
            advice = "Check the path or the server, and its permissions."
            if "full" in cause or "space" in cause or "I/O" in cause:
                advice = "Free some disk space, then try again."
            elif "malformed" in cause or "not a database" in cause:
                advice = "The file is damaged. Restore a copy, or give Bench another path."
            raise StoreError(
                f"Cannot use the store at {self}: {cause}. {advice} Nothing stored was changed."
            ) from error


def _sealed_json(data: Any) -> str:
    return secrets.sealed(plain_json.dumps(data))


def _unsealed_json(text: str | bytes) -> Any:
    return json.loads(secrets.unsealed(text if isinstance(text, str) else text.decode()))


@cache
def _upsert(dialect: str, table: sa.Table, replace: bool) -> sa.Executable:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not replace:
        return insert.on_conflict_do_nothing()
    others = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
