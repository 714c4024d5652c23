"""Opening a store's database, and its transactions."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from workbench.errors import StoreError
from workbench.store.locks import Locks

MIGRATIONS = Path(__file__).parent / "migrations"


class Database:
    """A SQLite file or a PostgreSQL database, brought up to this version's format."""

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
        self.codecs: WeakValueDictionary[str, Any] = WeakValueDictionary()  # by run
        self._mutex = threading.RLock()
        self._connection: sa.Connection | None = None
        with self._plain_errors():
            self.engine = sa.create_engine(
                self.url,
                json_serializer=partial(json.dumps, separators=(",", ":"), default=repr),
                connect_args={"timeout": 30, "check_same_thread": False} if self.path else {},
                poolclass=sa.NullPool,
            )
        self.locks = Locks(self.engine, self.path)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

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

    def rows(self, query: sa.Executable, values: Any = None) -> list[sa.Row[Any]]:
        with self.transaction() as db:
            return list(db.execute(query, values))

    def write(self, statement: sa.Executable, values: Any = None) -> int:
        """Execute `statement`, and return how many rows it changed."""
        with self.transaction() as db:
            return db.execute(statement, values).rowcount

    def add(self, table: sa.Table, rows: Any, *, replace: bool = False) -> int:
        """Insert a row or a list of rows. One whose key exists is skipped, or else replaced."""
        return self.write(_upsert(self.engine.name, table, replace), rows) if rows else 0

    def shrink(self) -> None:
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

    def _migrate(self) -> None:
        known = sorted(file.name[:4] for file in (MIGRATIONS / "versions").glob("0*.py"))
        if self.path:
            with self._plain_errors():
                self.path.parent.mkdir(parents=True, exist_ok=True)
        if self._version(known) == known[-1]:
            return
        # Alembic is slow to import, and an up-to-date store does not need it.
        from alembic import command
        from alembic.config import Config

        with self._migrating() as db:
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")

    @contextmanager
    def _migrating(self) -> Iterator[sa.Connection]:
        """A transaction that covers changes of schema, for one process at a time."""
        if self.path:
            with _alembic, FileLock(f"{self.path}.lock"), self.transaction() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
                db.exec_driver_sql("BEGIN IMMEDIATE")
                yield db
        else:
            with _alembic, self.transaction() as db:
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(0)))
                yield db

    def _version(self, known: list[str]) -> str | None:
        with self.transaction() as db:
            names = sa.inspect(db).get_table_names()
            if "workbench_version" not in names:
                if names and self.path:
                    raise StoreError(f"{self} is a database, but not a workbench store.")
                return None
            version: str = db.exec_driver_sql("SELECT * FROM workbench_version").scalar_one()
        if version not in known:
            raise StoreError(
                f"{self} was written by a newer workbench (format {version}; this one reads up "
                f"to {known[-1]}). Upgrade the workbench. The store was not changed."
            )
        return version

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


_alembic = threading.Lock()  # Alembic keeps its context in a global.


@cache
def _upsert(dialect: str, table: sa.Table, replace: bool) -> sa.Executable:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not replace:
        return insert.on_conflict_do_nothing()
    others = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
