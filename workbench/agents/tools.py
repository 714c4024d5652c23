"""A calculator and a SQL tool that cannot write, reach outside their data or run unbounded."""

import ast
import math
import operator
import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any

import simpleeval

from workbench.errors import WorkbenchError
from workbench.rehearsal.marks import read_only

LONGEST_EXPRESSION = 500
MOST_ROWS, LONGEST_VALUE, SQL_SECONDS = 50, 100_000, 5
_OPERATORS: dict[Any, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # of floats, so that it overflows at once instead of filling memory
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS = {"abs": abs, "min": min, "max": max, "sqrt": math.sqrt, "log": math.log}
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}


def _rounded(value: float, places: int = 0) -> float:
    """As a person would: 28.75 gives 28.8, though the nearest float is a little under it."""
    unit = Decimal(1).scaleb(-int(places))
    return float(Decimal(f"{value:.12g}").quantize(unit, ROUND_HALF_UP))


@read_only
def calculator(expression: str) -> float:
    """Work out arithmetic, such as (412 - 320) / 320 * 100."""
    if len(expression) > LONGEST_EXPRESSION or re.search(
        r"[^\w\s.,()*/%^+-]|[a-z_)]\.", expression
    ):
        raise WorkbenchError(f"Give up to {LONGEST_EXPRESSION} characters of plain arithmetic.")
    if not re.search(r"min|max|log", expression):  # whose commas part arguments
        expression = re.sub(r"(?<=\d),(?=\d{3}\b)", "", expression)
    functions = {**_FUNCTIONS, "round": _rounded}
    try:
        value = simpleeval.SimpleEval(_OPERATORS, functions, {"pi": math.pi}).eval(
            expression.replace("^", "**")
        )
        if type(value) not in (int, float) or not math.isfinite(value):
            raise ValueError("the result is not a number")
    except (
        simpleeval.InvalidExpression,
        SyntaxError,
        ArithmeticError,
        ValueError,
        TypeError,
        KeyError,
    ) as error:
        raise WorkbenchError(f"Cannot work out {expression!r}: {error}") from None
    return float(f"{value:.12g}")


def sql_tool(database: str | Path) -> Callable[[str], list[dict[str, Any]]]:
    """A tool that runs one SELECT on a SQLite file, for up to 5 seconds and 50 rows."""
    path = Path(database).expanduser().resolve()

    @read_only
    def sql(query: str) -> list[dict[str, Any]]:
        deadline = time.monotonic() + SQL_SECONDS
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
                db.set_authorizer(
                    lambda action, *_: (
                        sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
                    )
                )
                db.set_progress_handler(lambda: time.monotonic() > deadline, 1_000)
                db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
                cursor = db.execute(query)
                names = [column[0] for column in cursor.description or ()]
                return [dict(zip(names, row, strict=True)) for row in cursor.fetchmany(MOST_ROWS)]
        except sqlite3.Error as error:
            cause = f"it ran for over {SQL_SECONDS} s" if "interrupted" in str(error) else error
            raise WorkbenchError(f"The query on {path.name} failed: {cause}.") from None

    tables = sql("SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND sql NOT NULL")
    schema = "; ".join(" ".join(table["sql"].split()) for table in tables)
    sql.__doc__ = f"Run one SQLite SELECT on these tables: {schema}"
    return sql
