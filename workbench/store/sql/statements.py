"""Statements that run straight on SQLite's driver, compiled once.

A step's statements are so small that SQLAlchemy's work around each took most of the store's time.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

Parameters = Mapping[str, Any]


class Prepared:
    def __init__(self, statement: Any, names: Sequence[str], dialect: sa.Dialect) -> None:
        """`names` are those of the parameters that each execution will be given."""
        compiled = statement.compile(dialect=dialect, column_keys=list(names))
        self._sql = str(compiled)
        constants = compiled.params
        # For each "?": its name, its value if none is given, and what turns it into SQLite's type.
        self._parameters = [
            (name, constants[name], _binder(compiled.binds[name].type, dialect))
            for name in compiled.positiontup
        ]
        columns = getattr(statement, "selected_columns", {})
        self._row: Any = namedtuple("Row", columns.keys())  # type: ignore[misc]
        self._readers = [
            (position, reader)
            for position, column in enumerate(columns)
            if (reader := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]

    def rows(self, driver: sqlite3.Connection, values: Parameters) -> list[Any]:
        rows = []
        for stored in driver.execute(self._sql, self._bound(values)).fetchall():
            row = list(stored)
            for position, read in self._readers:
                row[position] = read(row[position])
            rows.append(self._row._make(row))
        return rows

    def write(self, driver: sqlite3.Connection, rows: Sequence[Parameters]) -> int:
        return driver.executemany(self._sql, [self._bound(row) for row in rows]).rowcount

    def _bound(self, values: Parameters) -> list[Any]:
        return [
            bind(values.get(name, constant)) if bind else values.get(name, constant)
            for name, constant, bind in self._parameters
        ]


def _binder(kind: sa.types.TypeEngine[Any], dialect: sa.Dialect) -> Callable[[Any], Any] | None:
    return kind.dialect_impl(dialect).bind_processor(dialect)
