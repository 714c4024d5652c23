"""Cutting a JSON text into pieces that other texts are likely to hold too.

A text's *outline* is the text with a link in place of each long string. A message or an image
is then the same piece in a field, in a request and in a reply. A string longer than a piece is
cut where its content says so, and so a document gives the same pieces inside any prompt.

JSON holds no control characters, which leaves them free to mark links. Stored differences are
against outlines, so any change to how one is made needs a migration.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

Pieces = dict[str, bytes]  # by key
Fetch = Callable[[Sequence[str]], Mapping[str, bytes]]

SHORTEST_PIECE, LONGEST_PIECE = 512, 8_192
_STRING, _SECTION, _QUOTE = b"\x01", b"\x02", b"\x03"
_LINK_SIZE = 33
_LONG_STRING = re.compile(rb'"([^"]{128,})')
_STRING_LINK = re.compile(rb"\x01(.{32})")
_SECTION_LINK = re.compile(rb"\x02(.{32})")
_LINK = re.compile(rb"[\x01\x02](.{32})")

_WINDOW = 16  # bytes that decide whether a piece may end after them
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_ONE_IN_1500 = np.uint64(2**64 // 1_500)
_BLOCK = 2**16


def outline_of(text: bytes, pieces: Pieces) -> bytes:
    """What it links to is added to `pieces`."""
    runs = _LONG_STRING.split(text.replace(b'\\"', _QUOTE))
    runs[1::2] = [b'"' + _linked(_STRING, string, pieces) for string in runs[1::2]]
    return b"".join(runs)


def text_of(outline: bytes, fetch: Fetch) -> bytes:
    return _filled(_STRING_LINK, outline, fetch).replace(_QUOTE, b'\\"')


def appended(old: bytes, new: bytes) -> tuple[bytes, bytes] | None:
    """If `new` is `old` with more before one "]": that without its comma, and the rest of `old`."""
    if len(new) <= len(old):
        return None
    differs = np.frombuffer(old, "u1") != np.frombuffer(new, "u1", len(old))
    at = int(differs.argmax())
    rest = old[at:]
    if rest.startswith(b"]") and new.startswith(b",", at) and new.endswith(rest):
        return new[at + 1 : -len(rest)], rest
    return None


def folded(outline: bytes, pieces: Pieces) -> bytes:
    """A long outline as links to its sections, which its next version will mostly share."""
    while len(outline) > LONGEST_PIECE:
        outline = _linked(_SECTION, outline, pieces)
    return outline


def unfolded(body: bytes, fetch: Fetch) -> bytes:
    while body.startswith(_SECTION):
        body = _filled(_SECTION_LINK, body, fetch)
    return body


def links_in(body: bytes) -> set[str]:
    return {_key(digest) for digest in _LINK.findall(body)}


def _key(digest: bytes) -> str:
    return "+" + digest.decode()


def _linked(mark: bytes, data: bytes, pieces: Pieces) -> bytes:
    links = []
    for piece in _cut(data) if len(data) > 4 * SHORTEST_PIECE else [data]:
        digest = hashlib.sha256(piece).hexdigest()[:32].encode()
        pieces[_key(digest)] = piece
        links.append(mark + digest)
    return b"".join(links)


def _filled(link: re.Pattern[bytes], body: bytes, fetch: Fetch) -> bytes:
    runs = link.split(body)
    keys = [_key(digest) for digest in runs[1::2]]
    pieces = fetch(keys)
    runs[1::2] = [pieces[key] for key in keys]
    return b"".join(runs)


def _cut(data: bytes) -> Iterator[bytes]:
    start = 0
    for candidate in (*_candidates(data), len(data)):
        while candidate - start > LONGEST_PIECE:
            end = _before_link(data, start + LONGEST_PIECE)
            yield data[start:end]
            start = end
        if candidate - start >= SHORTEST_PIECE and len(data) - candidate >= _LINK_SIZE:
            end = _before_link(data, candidate)
            yield data[start:end]
            start = end
    yield data[start:]


def _candidates(data: bytes) -> Iterator[int]:
    """The places where the hash of the bytes just before is small."""
    for offset in range(0, len(data) - _WINDOW, _BLOCK):
        windows = min(_BLOCK, len(data) - _WINDOW - offset)
        words = np.ndarray(windows + 8, "<u8", data, offset, strides=(1,))
        hashes = (words[:-8] * _MIXERS[0] + words[8:]) * _MIXERS[1]
        yield from (np.flatnonzero(hashes < _ONE_IN_1500) + offset + _WINDOW).tolist()


def _before_link(data: bytes, end: int) -> int:
    """`end`, or the start of the link that it would cut in two."""
    mark = max(data.rfind(each, end - _LINK_SIZE + 1, end) for each in (_STRING, _SECTION))
    return end if mark < 0 else mark
