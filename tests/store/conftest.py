import sqlite3
from contextlib import closing
from itertools import count

import pytest

from tests.support.needs import need
from workbench.models.servers.launcher import program


@pytest.fixture(scope="session")
def new_postgres():
    """Gives the URL of an empty database each time that it is called."""
    need(program("postgres"), "PostgreSQL is not installed.")
    psycopg = pytest.importorskip("psycopg")
    from tests.support.cluster import engines

    numbers = count()

    def create():
        name = f"store{next(numbers)}"
        with psycopg.connect(url.replace("+psycopg", ""), autocommit=True) as server:
            server.execute(f"CREATE DATABASE {name}")
        return f"{url.rpartition('/')[0]}/{name}"

    with engines() as (_, url):
        yield create


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    """Where a new store can be made, in each kind of database."""
    return "store.db" if request.param == "sqlite" else request.getfixturevalue("new_postgres")()


@pytest.fixture
def size():
    """The bytes that the `bench` fixture's store has in use."""

    def measure():
        with closing(sqlite3.connect("bench.db")) as db:
            pages, free, page = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * page

    return measure
