"""Python values in the store, as refs."""

import json
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.store.blobs import SMALL, is_stored, ref_of
from workbench.store.encoding import secrets
from workbench.store.encoding.codec import SECRET, Codec, Lost, Untracked

if TYPE_CHECKING:
    from workbench.store.database import Store

_scan = json.JSONDecoder().raw_decode


class _Version(NamedTuple):
    ref: str
    text: str


class Values:
    """Turns values into refs and back."""

    def __init__(self, store: "Store", codec: Codec | None = None) -> None:
        self.store = store
        self.codec = codec or Codec()
        self.codec.secrets = store.secrets
        self._latest: dict[Hashable, _Version] = {}
        self._last_items: list[str] = []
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
        """Stop counting on earlier values, which may no longer be in the store."""
        self._latest.clear()

    def withhold(self, parts: Mapping[str, Any]) -> dict[str, Any]:
        """A run's setup or a Variant's overrides, ready to `put`, with tokens for its secrets.

        `get` gives them back while the store is open. Later they are lost, but for those
        that the environment holds.
        """

        def token_for(secret: Any, hidden: str) -> Lost:
            token = secrets.token_of(secret)
            self.store.secrets[token] = secret
            return Lost(SECRET, token)

        if parts:
            self.store.secrets |= secrets.learn_environment()
        return secrets.with_settings(parts, lambda part: secrets.replace_secrets(part, token_for))

    def put_field(self, name: str, value: Any, series: Hashable = None) -> str:
        kinds: list[str] = []
        if name in self.untracked and not isinstance(value, Untracked | Lost):
            value = Untracked(value)
        ref = self.put(value, series, kinds)
        if kinds:
            self.unstored[name] = kinds[0]
        return ref

    def put(self, value: Any, series: Hashable = None, unstored: list[str] | None = None) -> str:
        """Values of one `series`, such as a field's, are taken to resemble one another."""
        text = self.codec.dumps(value, unstored)
        if len(text) <= SMALL:
            return text
        latest = self._latest.get(series)
        if latest and latest.text == text:
            return latest.ref
        ref = self.store.blobs.put(text.encode(), latest.ref if latest else None)
        if series is not None:
            self._latest[series] = _Version(ref, text)
        return ref

    def is_ref_of(self, ref: str | None, value: Any) -> bool:
        text = self.codec.dumps(value)
        return ref in (text, ref_of(text.encode()))

    def get(self, ref: str, lost: list[str] | None = None) -> Any:
        """A new copy of the value."""
        return self.codec.loads(self.text(ref), lost)

    def items(self, ref: str) -> list[str] | None:
        """A ref for each item of a list, for `get`. Equal items have equal refs."""
        text = self.text(ref)
        if not text.startswith("["):
            return None
        items, start = [], 1
        for item in self._last_items:  # A list mostly begins as the one before did.
            end = start + len(item)
            if not (text.startswith(item, start) and text[end] in ",]"):
                break
            items.append(item)
            start = end + 1
        while start < len(text) - 1:
            end = _scan(text, start)[1]
            items.append(text[start:end])
            start = end + 1
        self._last_items = items
        return list(items)

    def size(self, ref: str) -> int:
        return len(self.text(ref))

    def text(self, ref: str) -> str:
        """The value as its codec wrote it."""
        return self.store.blobs.get(ref).decode() if is_stored(ref) else ref


class SharedValues:
    """Reads many versions of a value, and holds what they have in common once.

    Equal values, and equal items of lists, come back as the same object.
    """

    def __init__(self, values: Values) -> None:
        self._values = values
        self._read: dict[str, Any] = {}

    def get(self, ref: str) -> Any:
        if ref not in self._read:
            items = self._values.items(ref)
            self._read[ref] = self._values.get(ref) if items is None else list(map(self.get, items))
        return self._read[ref]
