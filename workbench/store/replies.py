"""The cache of model replies."""

import sqlalchemy as sa

from workbench.store.blobs import Blobs, ref_of
from workbench.store.encoding import plain_json
from workbench.store.records import Json
from workbench.store.sql.connection import Database
from workbench.store.sql.tables import calls, replies

_ONE = sa.select(replies.c.response).where(replies.c.key == sa.bindparam("key"))
_DELETE = replies.delete().where(replies.c.key == sa.bindparam("unused"))
_NOTE = "workbench_"  # begins the keys that the cache adds to a response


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

    def keep_used(self) -> None:
        """Delete the replies that no stored call was given."""
        used = {self._content(row.response) for row in self._db.rows(sa.select(calls.c.response))}
        rows = self._db.rows(sa.select(replies))
        unused = [row.key for row in rows if self._content(row.response) not in used]
        self._db.write(_DELETE, [{"unused": key} for key in unused])

    def _content(self, packed: Json | str | None) -> str:
        response = self._blobs.unpack(packed) or {}
        said = {key: response[key] for key in sorted(response) if not key.startswith(_NOTE)}
        return ref_of(plain_json.dumps(said).encode())

    def clear(self) -> None:
        self._db.write(replies.delete())
