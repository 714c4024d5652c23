"""Reads a response as it passes on its way to the client, and changes nothing in it."""

from workbench.models.protocols.base import Json, Protocol, Reply
from workbench.models.servers.connection import json_object


class Transcript:
    def __init__(self, protocol: Protocol, is_streamed: bool) -> None:
        self._protocol, self._is_streamed = protocol, is_streamed
        self._unread: list[bytes] = []
        self.chunks: list[Json] = []
        self.has_finished = False
        self.trouble: bytes | None = None  # an error's own text, or what is not the protocol's

    @property
    def response(self) -> Json:
        """As far as it has come."""
        chunks = list(self.chunks)
        return self._protocol.joined(chunks) if self._is_streamed else next(iter(chunks), {})

    @property
    def is_flowing(self) -> bool:
        """Whether a reply has begun, and has neither ended nor failed."""
        return bool(self.chunks) and not self.has_finished and self.trouble is None

    def add(self, piece: bytes) -> list[Reply]:
        """What is said in the chunks that this piece completes."""
        self._unread.append(piece)
        if not self._is_streamed or b"\n" not in piece:
            return []
        *lines, rest = b"".join(self._unread).split(b"\n")
        self._unread = [rest]
        return [said for line in lines for said in self._read(self._protocol.data_in(line))]

    def end(self) -> list[Reply]:
        rest = b"".join(self._unread)
        return self._read(self._protocol.data_in(rest) if self._is_streamed else rest)

    def _read(self, data: bytes | None) -> list[Reply]:
        if data is None or self.trouble is not None:
            return []
        chunk = json_object(data)
        if chunk is None or chunk.get("error") or (said := self._said(chunk)) is None:
            self.trouble = data
            return []
        self.chunks.append(chunk)
        self.has_finished |= said.has_finished
        return [said]

    def _said(self, chunk: Json) -> Reply | None:
        try:
            is_reply = self._protocol.is_reply(chunk, amid_stream=bool(self.chunks))
            return self._protocol.reply(chunk) if is_reply else None
        except (AttributeError, LookupError, TypeError):
            return None
