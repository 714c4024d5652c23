"""The cache of model replies."""

import sqlalchemy as sa

from workbench.store.blobs import Blobs
from workbench.store.connection import Database
from workbench.store.records import Json
from workbench.store.tables import replies

_ONE = sa.select(replies.c.response).where(replies.c.key == sa.bindparam("key"))


class Replies:
    def __init__(self, db: Database, blobs: Blobs) -> None:
        self._db, self._blobs = db, blobs

    def get(self, key: str) -> Json | None:
        rows = self._db.rows(_ONE, {"key": key})
        response: Json | None = self._blobs.unpack(rows[0].response) if rows else None
        return response

    def put(self, key: str, response: Json) -> None:
        with self._db.transaction():
            row = {"key": key, "response": self._blobs.pack(response)}
            self._db.add(replies, row, replace=True)

    def clear(self) -> None:
        self._db.write(replies.delete())
