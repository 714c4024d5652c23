"""JSON texts in the store, each kept once under its hash.

A row holds a text's outline, whole or as a difference from another row's, or else a piece that
outlines link to. A row from before format 0003 has no `parts`, and holds the text itself.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa
import zstandard

from workbench.errors import StoreError
from workbench.store.encoding import outlines, plain_json, secrets
from workbench.store.sql.connection import Database
from workbench.store.sql.tables import blobs

SMALL = 200  # A text of up to this many characters is its own ref.
# To read a text is to unpack each link of its chain. These bounds keep that to milliseconds.
LONGEST_CHAIN = 200
CHAIN_BYTES = 40_000_000
REMEMBERED_BYTES = 16_000_000
KEYS_AT_ONCE = 500
FEW_KEYS = 4  # For these, a statement that is compiled already is faster than a new one.

_stored = sa.select(blobs.c.hash, blobs.c.base, blobs.c.data, blobs.c.parts.is_(None).label("old"))
_ONE = _stored.where(blobs.c.hash == sa.bindparam("hash"))
_chain = _ONE.cte(recursive=True)
_CHAIN = sa.select(_chain.union(_stored.where(blobs.c.hash == _chain.c.base)))
_DELETE = blobs.delete().where(blobs.c.hash == sa.bindparam("unused"))
_PRESENT = sa.select(blobs.c.hash, blobs.c.parts.is_(None).label("old")).where(
    (blobs.c.hash == sa.bindparam("hash")) | (blobs.c.hash == sa.bindparam("like"))
)


class _Unpacked(NamedTuple):
    content: bytes
    depth: int = 0  # how many differences it is from a whole outline


class Blobs:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._decompressor = zstandard.ZstdDecompressor()
        # By hash, and whether the row is an old one. The least recently used comes first.
        self._recent: OrderedDict[tuple[str, bool], _Unpacked] = OrderedDict()
        self._recent_bytes = 0

    def put(self, text: bytes, like: str | None = None) -> str:
        """Its ref. `like` is the ref of a text that it probably resembles."""
        text = _sealed(text)
        ref = _hash_of(text)
        with self._db.writing():
            is_old = {r.hash: r.old for r in self._db.rows(_PRESENT, {"hash": ref, "like": like})}
            if ref not in is_old:
                can_build_on = like in is_old and not is_old[like]
                self._add(ref, text, like if can_build_on else None)
        return ref

    def get(self, ref: str) -> bytes:
        with self._db.transaction():
            try:
                text = outlines.text_of(self._outline(ref).content, self._pieces)
            except (KeyError, UnicodeDecodeError, zstandard.ZstdError):
                text = b""
        if _hash_of(text) != ref:
            raise self._damaged()
        return secrets.unsealed(text.decode("latin-1")).encode("latin-1")

    def appended(self, earlier: object, ref: object) -> tuple[str, bool] | None:
        """If a text is an earlier one with a longer list, the new items as a list.

        Neither text is read whole, or checked. The flag tells whether that list is the whole text.
        """
        if not (is_stored(earlier) and is_stored(ref)):
            return None
        with self._db.transaction(), suppress(KeyError, UnicodeDecodeError, zstandard.ZstdError):
            old, new = (self._outline(str(each)).content for each in (earlier, ref))
            if found := outlines.appended(old, new):
                items = outlines.text_of(found[0], self._pieces).decode()
                return f"[{secrets.unsealed(items)}]", found[1] == b"]"
        return None

    def pack(self, data: Any, like: str | None = None) -> Any:
        """What a JSON column holds for a dict: itself if it is small, or else its ref."""
        text = plain_json.dumps(data)
        # PostgreSQL refuses NaN and Infinity in a JSON column.
        if len(text) <= SMALL and "NaN" not in text and "Infinity" not in text:
            return data
        return self.put(text.encode(), like)

    def unpack(self, packed: Any) -> Any:
        return plain_json.loads(self.get(packed) if isinstance(packed, str) else packed)

    def sweep(self, used: Iterable[str]) -> None:
        """Delete every row that `used` does not need."""
        rows = self._db.rows(sa.select(blobs.c.hash, blobs.c.base, blobs.c.parts))
        unused = {row.hash: row for row in rows}
        needed = list(used)
        while needed:
            if row := unused.pop(needed.pop(), None):
                needed += [row.base, *_keys_of(row.parts or b"")]
        self._db.write(_DELETE, [{"unused": key} for key in unused])

    def _add(self, ref: str, text: bytes, like: str | None) -> None:
        pieces: outlines.Pieces = {}
        outline = outlines.outline_of(text, pieces)
        base = self._base(like, len(outline))
        if base is None:
            body = outlines.folded(outline, pieces)
            row = self._row(ref, body)
        else:
            known = outlines.links_in(base.content) if pieces else set()
            pieces = {key: piece for key, piece in pieces.items() if key not in known}
            data = _compressor_after(base.content, len(outline)).compress(outline)
            row = {"hash": ref, "base": like, "data": data, "parts": _parts_of(pieces)}
        # In one order, so that two writers cannot each wait for a piece that the other has added.
        self._db.add(blobs, *(self._row(key, pieces[key]) for key in sorted(pieces)), row)
        self._remember(ref, False, _Unpacked(outline, base.depth + 1 if base else 0))

    def _base(self, like: str | None, size: int) -> _Unpacked | None:
        if like is None:
            return None
        try:
            base = self._outline(like)
        except (KeyError, UnicodeDecodeError, zstandard.ZstdError):
            raise self._damaged() from None
        return base if base.depth < min(LONGEST_CHAIN, CHAIN_BYTES // size) else None

    def _row(self, key: str, body: bytes) -> dict[str, Any]:
        parts = _parts_of(outlines.links_in(body))
        return {"hash": key, "base": None, "data": self._compressor.compress(body), "parts": parts}

    def _outline(self, ref: str) -> _Unpacked:
        if found := self._recall(ref):
            return found
        rows = self._db.rows(_ONE, {"hash": ref})
        if rows and rows[0].base and not self._recall(rows[0].base, rows[0].old):
            rows = self._db.rows(_CHAIN, {"hash": ref})
        unread = {row.hash: row for row in rows}
        links = [unread.pop(ref)]
        old = bool(links[0].old)
        while links[-1].base and not self._recall(links[-1].base, old):
            links.append(unread.pop(links[-1].base))
        if links[-1].base:
            content, depth = self._recent[links[-1].base, old]
        else:
            whole = self._decompressor.decompress(links.pop().data)
            content, depth = outlines.unfolded(whole, self._pieces), 0
        for link in reversed(links):
            content = zstandard.ZstdDecompressor(_dictionary(content)).decompress(link.data)
        return self._remember(ref, old, _Unpacked(content, depth + len(links)))

    def _pieces(self, keys: Sequence[str]) -> dict[str, bytes]:
        found = {key: piece.content for key in keys if (piece := self._recall(key))}
        missing = list(set(keys) - found.keys())
        for start in range(0, len(missing), KEYS_AT_ONCE):
            for row in self._rows_of(missing[start : start + KEYS_AT_ONCE]):
                found[row.hash] = self._decompressor.decompress(row.data)
                self._remember(row.hash, False, _Unpacked(found[row.hash]))
        return found

    def _rows_of(self, keys: Sequence[str]) -> list[Any]:
        if len(keys) <= FEW_KEYS:
            return [row for key in keys for row in self._db.rows(_ONE, {"hash": key})]
        return list(self._db.rows(_stored.where(blobs.c.hash.in_(keys))))

    def _recall(self, key: str, old: bool = False) -> _Unpacked | None:
        found = self._recent.get((key, old))
        if found:
            self._recent.move_to_end((key, old))
        return found

    def _remember(self, key: str, old: bool, unpacked: _Unpacked) -> _Unpacked:
        if earlier := self._recent.pop((key, old), None):
            self._recent_bytes -= _footprint(earlier)
        self._recent[key, old] = unpacked
        self._recent_bytes += _footprint(unpacked)
        while self._recent_bytes > REMEMBERED_BYTES and len(self._recent) > 1:
            self._recent_bytes -= _footprint(self._recent.popitem(last=False)[1])
        return unpacked

    def _damaged(self) -> StoreError:
        return StoreError(
            f"A value cannot be read from the store at {self._db}. Its run was deleted, or the "
            "store is damaged. Other runs and steps may be whole. If not, restore a copy."
        )


def ref_of(text: bytes) -> str:
    return _hash_of(_sealed(text))


def _sealed(text: bytes) -> bytes:
    return secrets.sealed(text.decode("latin-1")).encode("latin-1")


def _hash_of(text: bytes) -> str:
    return "#" + hashlib.sha256(text).hexdigest()[:32]


def is_stored(ref: object) -> bool:
    """Whether it names a row, and is not a small value itself."""
    return isinstance(ref, str) and ref.startswith("#")


def _footprint(unpacked: _Unpacked) -> int:
    return len(unpacked.content) + 300  # with its key and its place in the dict


def _parts_of(keys: Iterable[str]) -> bytes:
    return bytes.fromhex("".join(key[1:] for key in keys))


def _keys_of(parts: bytes) -> list[str]:
    return ["+" + parts[start : start + 16].hex() for start in range(0, len(parts), 16)]


def _compressor_after(base: bytes, size: int) -> zstandard.ZstdCompressor:
    """The default window and table are too small to find a large value in its last version."""
    bits = min(27, max(14, (len(base) + size).bit_length()))
    reach = zstandard.ZstdCompressionParameters.from_level(1, window_log=bits, hash_log=bits - 4)
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=reach)


def _dictionary(content: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(content, zstandard.DICT_TYPE_RAWCONTENT)
