"""Bringing a store up to this version's format, in one transaction. A kill leaves it as it was."""

import math
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from workbench.errors import StoreError
from workbench.store.blobs import Blobs
from workbench.store.sql.connection import Database
from workbench.store.sql.tables import metadata

MIGRATIONS = Path(__file__).parent / "migrations"
FORMATS = sorted(file.name[:4] for file in (MIGRATIONS / "versions").glob("0*.py"))

_alembic = threading.Lock()  # Alembic keeps its context in a global.
_version = sa.Table(  # as Alembic makes it
    "workbench_version",
    sa.MetaData(),
    sa.Column("version_num", sa.String(32)),
    sa.PrimaryKeyConstraint("version_num", name="workbench_version_pkc"),
)


def upgrade(db: Database) -> None:
    found = _format(db)
    if found == FORMATS[-1]:
        return
    with _changing_schema(db) as connection:
        if _format(db):  # Another process may have made it since.
            _migrate(db, connection)
        else:
            _create(db, connection)
    if found and db.path:
        shutil.rmtree(f"{db.path}.locks", ignore_errors=True)  # format 0002's file for each lock
        with suppress(StoreError):  # With no room for that, new runs reuse the space.
            db.vacuum()


def _create(db: Database, connection: sa.Connection) -> None:
    """Not through the earlier formats, whose names another program's tables may have."""
    if taken := sorted(metadata.tables.keys() & set(sa.inspect(connection).get_table_names())):
        raise StoreError(
            f"{db} has another program's table {taken[0]!r}, a name that the workbench needs. Give "
            "it another database, or a schema: add ?options=-csearch_path=NAME to the URL."
        )
    metadata.create_all(connection, checkfirst=False)
    _version.create(connection)
    connection.execute(_version.insert().values(version_num=FORMATS[-1]))


def _migrate(db: Database, connection: sa.Connection) -> None:
    # Alembic is slow to import, and an up-to-date store does not need it.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "blobs": Blobs(db)})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _alembic:
        command.upgrade(config, "head")


@contextmanager
def _changing_schema(db: Database) -> Iterator[sa.Connection]:
    """A transaction that covers changes of schema, for one process at a time."""
    with db.locks.hold("The store's format", patience=math.inf), db.transaction():
        connection = db.connection
        if db.path:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection


def _format(db: Database) -> str | None:
    with db.transaction():
        names = sa.inspect(db.connection).get_table_names()
        if "workbench_version" not in names:
            if names and db.path:
                raise StoreError(f"{db} is a database, but not a workbench store.")
            return None
        found: str = db.connection.exec_driver_sql("SELECT * FROM workbench_version").scalar_one()
    if found not in FORMATS:
        raise StoreError(
            f"{db} was written by a newer workbench (format {found}; this one reads up "
            f"to {FORMATS[-1]}). Upgrade the workbench. The store was not changed."
        )
    return found
