"""Opening a store's database, and its transactions."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from workbench.errors import StoreError
from workbench.store import plain_json
from workbench.store.locks import AdvisoryKeys, FileKeys, Locks


class Database:
    """The connection to a SQLite file or a PostgreSQL database. SQL stays inside this package."""

    def __init__(self, location: str | Path) -> None:
        url = str(location)
        try:
            self.url = sa.make_url(url) if "://" in url else sa.URL.create("sqlite", database=url)
        except (sa.exc.ArgumentError, ValueError):
            raise StoreError("A store is a path, or postgresql+psycopg://user@host/name.") from None
        self.path: Path | None = None
        if self.url.get_backend_name() == "sqlite":
            self.path = Path(self.url.database or "").expanduser().resolve()
            self.url = self.url.set(database=str(self.path))
        self.closed = False
        self._mutex = threading.RLock()
        self._connection: sa.Connection | None = None
        self._guarded: object = None  # the transaction that has kept deletions out
        with self._plain_errors():
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self.engine = sa.create_engine(
                self.url,
                json_serializer=plain_json.dumps,
                connect_args={"timeout": 30, "check_same_thread": False} if self.path else {},
                poolclass=sa.NullPool,
            )
        keys = FileKeys(Path(f"{self.path}.lock")) if self.path else AdvisoryKeys(self.engine)
        self.locks = Locks(keys, self._plain_errors)

    def __str__(self) -> str:
        return str(self.path or self.url)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """One transaction at a time, from any thread. A nested one joins the outer.

        Never await inside one: the connection is shared.
        """
        with self._mutex, self._plain_errors():
            if self.closed:
                raise StoreError(f"The bench at {self} is closed. Open it again with Bench().")
            if self._connection is None:
                self._connection = self._connect()
            if self._connection.in_transaction():
                yield self._connection
            else:
                with self._connection.begin():
                    yield self._connection

    connected = transaction

    def exclusively(self) -> AbstractContextManager[object]:
        return self._mutex

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[None]:
        """A transaction during which nothing is deleted. With `alone`, no blob is added either."""
        with self.transaction() as db:
            if self.path:
                if not db.connection.dbapi_connection.in_transaction:
                    db.exec_driver_sql("BEGIN IMMEDIATE")
            elif alone or self._guarded is not db.get_transaction():
                mode = "EXCLUSIVE" if alone else "ROW EXCLUSIVE"
                db.exec_driver_sql(f"LOCK TABLE blobs IN {mode} MODE")
                self._guarded = db.get_transaction()
            yield

    def rows(self, query: sa.Executable, values: Any = None) -> list[sa.Row[Any]]:
        with self.transaction() as db:
            return list(db.execute(query, values))

    def write(self, statement: sa.Executable, values: Any = None) -> int:
        """Execute `statement`, and return how many rows it changed."""
        if values == []:
            return 0
        with self.transaction() as db:
            return db.execute(statement, values).rowcount

    def add(self, table: sa.Table, rows: Any, *, replace: bool = False) -> int:
        """Insert a row or a list of rows. One whose key exists is skipped, or else replaced."""
        return self.write(_upsert(self.engine.name, table, replace), rows) if rows else 0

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
        with self._mutex:
            self.closed = True
            self.locks.close()
            if self._connection is not None:
                self._connection.close()

    def _connect(self) -> sa.Connection:
        connection = self.engine.connect()
        if self.path:
            # Survives a killed process. A power cut may lose the last steps, never the file.
            connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
            connection.commit()
        return connection

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
            raise
        except (sa.exc.DBAPIError, sa.exc.ArgumentError, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip()
            advice = "Check the path or the server, and its permissions."
            if "full" in cause or "space" in cause or "I/O" in cause:
                advice = "Free some disk space, then try again."
            elif "malformed" in cause or "not a database" in cause:
                advice = "The file is damaged. Restore a copy, or give Bench another path."
            raise StoreError(
                f"Cannot use the store at {self}: {cause}. {advice} Nothing stored was changed."
            ) from error


@cache
def _upsert(dialect: str, table: sa.Table, replace: bool) -> sa.Executable:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not replace:
        return insert.on_conflict_do_nothing()
    others = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
