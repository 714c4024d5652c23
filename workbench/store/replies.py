"""The cache of model replies."""

import sqlalchemy as sa

from workbench.store.connection import Database
from workbench.store.records import Json
from workbench.store.tables import replies

_ONE = sa.select(replies.c.response).where(replies.c.key == sa.bindparam("key"))


class Replies:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, key: str) -> Json | None:
        rows = self._db.rows(_ONE, {"key": key})
        return rows[0].response if rows else None

    def put(self, key: str, response: Json) -> None:
        self._db.add(replies, {"key": key, "response": response}, replace=True)
