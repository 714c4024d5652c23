"""Reading a run's rows together with those that it shares with the runs it was forked from.

A run changes only the rows of its latest step and the one under way. So a fork copies those, and
refers to everything earlier.
"""

from functools import cache
from typing import Any

import sqlalchemy as sa

from workbench.store.sql.connection import Database
from workbench.store.sql.tables import pasts

Row = dict[str, Any]


def rows_of(db: Database, table: sa.Table, run: str, **where: object) -> list[Row]:
    """Oldest first, and as if all were the run's own. A condition of None is left out.

    Each condition is a column's value, but for `last`, which is the last step to read.
    """
    where = {name: value for name, value in where.items() if value is not None}
    rows = [row._asdict() for row in db.rows(_query(table, tuple(where)), {"run": run, **where})]
    for row in rows:
        if row["run"] != run:
            row["run"] = run
            if "inherited" in row:
                row["inherited"] = True
    return rows


def by_run(table: sa.Table, column: sa.ColumnElement[Any]) -> sa.Subquery:
    """`run` and `column`, with a shared row once for each run that has it."""
    shared = sa.select(pasts.c.run, column).join_from(pasts, table, _in_past(table))
    return sa.union_all(sa.select(table.c.run, column), shared).subquery()


def share(db: Database, fork: str, source: str, until: int) -> None:
    """Let `fork` read all that `source` has before step `until`."""
    if until > 0:  # Before its first step, a run may still start over.
        reach = {row.source: row.until for row in db.rows(sa.select(pasts).filter_by(run=source))}
        reach[source] = until
        for ancestor, end in reach.items():
            db.add(pasts, {"run": fork, "source": ancestor, "until": min(end, until)})


def copy_of(table: sa.Table, row: Row, run: str) -> Row:
    """The row, ready to be added to another run."""
    copy = {**row, "run": run}
    if table.autoincrement_column is not None:
        del copy["id"]
    return copy


def _in_past(table: sa.Table) -> sa.ColumnElement[bool]:
    return (pasts.c.source == table.c.run) & (table.c.step < pasts.c.until)


@cache
def _query(table: sa.Table, where: tuple[str, ...]) -> sa.Executable:
    matching = sa.select(table)
    for name in where:
        value: sa.BindParameter[Any] = sa.bindparam(name)
        matching = matching.where(
            table.c.step <= value if name == "last" else table.c[name] == value
        )
    run: sa.BindParameter[str] = sa.bindparam("run")
    shared = matching.join(pasts, _in_past(table)).where(pasts.c.run == run)
    both = sa.union_all(matching.where(table.c.run == run), shared)
    order = ("step", "id") if "id" in table.c else ("step", "path", "task", "position")
    return both.order_by(*(both.selected_columns[name] for name in order))
