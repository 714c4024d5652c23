"""Values in the store. An unchanged one is stored once, and a changed one as a difference."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa
import zstandard

from workbench.errors import StoreError
from workbench.store.codec import Codec, Lost, Untracked
from workbench.store.connection import Database
from workbench.store.tables import blobs

SMALL = 200  # A value of up to this many characters is its own ref.
# To read a value is to unpack each link of its chain. These bounds keep that to milliseconds.
LONGEST_CHAIN = 200
CHAIN_BYTES = 40_000_000

_chain = sa.select(blobs).where(blobs.c.hash == sa.bindparam("hash")).cte(recursive=True)
_CHAIN = sa.select(_chain.union(sa.select(blobs).where(blobs.c.hash == _chain.c.base)))
_ONE = sa.select(blobs).where(blobs.c.hash == sa.bindparam("hash"))


class _Version(NamedTuple):
    ref: str
    raw: bytes
    depth: int


class Values:
    """Turns values into refs and back."""

    def __init__(self, store: Database, codec: Codec | None = None) -> None:
        self.store = store
        self.codec = codec or Codec()
        self._latest: dict[Any, _Version] = {}
        self._recent: dict[str, bytes] = {}
        self.untracked: set[str] = set()  # fields that their graph does not want stored
        self.unstored: dict[str, str] = {}  # fields that could not be, and the type to blame

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Store a ref in the transaction that made it, or a clean-up might take its blob."""
        try:
            with self.store.transaction():
                yield
        except BaseException:
            self.forget()
            raise

    def forget(self) -> None:
        """Stop building on earlier values, which may no longer be in the store."""
        self._latest.clear()

    def put_field(self, name: str, value: Any, series: Any = None) -> str:
        kinds: list[str] = []
        if name in self.untracked and not isinstance(value, Untracked | Lost):
            value = Untracked(value)
        ref = self.put(value, series, kinds)
        if kinds:
            self.unstored[name] = kinds[0]
        return ref

    def put(self, value: Any, series: Any = None, unstored: list[str] | None = None) -> str:
        """Values of one `series`, such as a field's, are taken to resemble one another."""
        text = self.codec.dumps(value, unstored)
        return text if len(text) <= SMALL else self.put_raw(text.encode(), series)

    def put_raw(self, raw: bytes, series: Any) -> str:
        base = self._latest.get(series)
        if base and base.raw == raw:
            return base.ref
        if base and base.depth >= min(LONGEST_CHAIN, CHAIN_BYTES // len(raw)):
            base = None
        ref = ref_of(raw)
        packer = _packer(base.raw if base else b"", len(raw))
        self.store.add(
            blobs, {"hash": ref, "base": base and base.ref, "data": packer.compress(raw)}
        )
        if series is not None:
            self._latest[series] = _Version(ref, raw, base.depth + 1 if base else 0)
        return ref

    def is_ref_of(self, ref: str | None, value: Any) -> bool:
        text = self.codec.dumps(value)
        return ref in (text, ref_of(text.encode()))

    def get(self, ref: str, lost: list[str] | None = None) -> Any:
        """A new copy of the value."""
        return self.codec.loads(self.raw(ref) if ref.startswith("#") else ref, lost)

    def items(self, ref: str) -> list[str] | None:
        """A ref for each item of a list, for `get`. Equal items have equal refs."""
        text = self.raw(ref).decode() if ref.startswith("#") else ref
        if not text.startswith("["):
            return None
        return [json.dumps(item, separators=(",", ":")) for item in json.loads(text)]

    def size(self, ref: str) -> int:
        return len(self.raw(ref) if ref.startswith("#") else ref)

    def raw(self, ref: str) -> bytes:
        with self.store.transaction():
            raw = self._recent.pop(ref, None) or self._unpack(ref)
            self._recent[ref] = raw
            if len(self._recent) > 32:
                del self._recent[next(iter(self._recent))]
            return raw

    def _unpack(self, ref: str) -> bytes:
        rows = self.store.rows(_ONE, {"hash": ref})
        if rows and rows[0].base and rows[0].base not in self._recent:
            rows = self.store.rows(_CHAIN, {"hash": ref})
        unread = {row.hash: row for row in rows}
        try:
            links = [unread.pop(ref)]
            while links[-1].base and links[-1].base not in self._recent:
                links.append(unread.pop(links[-1].base))
            raw = self._recent.get(links[-1].base, b"")
            for link in reversed(links):
                raw = zstandard.ZstdDecompressor(_dictionary(raw)).decompress(link.data)
        except (KeyError, zstandard.ZstdError):
            raw = b""
        if ref_of(raw) != ref:
            raise StoreError(
                f"The store at {self.store} is damaged: a value cannot be read. Other runs and "
                "steps may be whole. Restore a copy of the file."
            )
        return raw


def ref_of(raw: bytes) -> str:
    return "#" + hashlib.sha256(raw).hexdigest()[:32]


def _packer(base: bytes, size: int) -> zstandard.ZstdCompressor:
    """The default window and table are too small to find a large value in its last version."""
    bits = min(27, max(17, (len(base) + size).bit_length()))
    reach = zstandard.ZstdCompressionParameters.from_level(1, window_log=bits, hash_log=bits - 4)
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=reach)


def _dictionary(raw: bytes | None) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(raw, zstandard.DICT_TYPE_RAWCONTENT) if raw else None
