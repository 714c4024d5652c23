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
from workbench.store.connection import Database

MIGRATIONS = Path(__file__).parent / "migrations"
FORMATS = sorted(file.name[:4] for file in (MIGRATIONS / "versions").glob("0*.py"))

_alembic = threading.Lock()  # Alembic keeps its context in a global.


def upgrade(db: Database) -> None:
    found = _format(db)
    if found == FORMATS[-1]:
        return
    # Alembic is slow to import, and an up-to-date store does not need it.
    from alembic import command
    from alembic.config import Config

    with _alembic, _changing_schema(db) as connection:
        config = Config(attributes={"connection": connection, "blobs": Blobs(db)})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
    if found and db.path:
        shutil.rmtree(f"{db.path}.locks", ignore_errors=True)  # format 0002's file for each lock
        with suppress(StoreError):  # With no room for that, new runs reuse the space.
            db.vacuum()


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
