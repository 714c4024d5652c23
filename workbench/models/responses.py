"""Turns a call's chunks and failures into the HTTP response that its client expects."""

import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from time import monotonic
from types import ModuleType
from typing import Any

from workbench.models.connection import Connection
from workbench.models.failures import Answer, Failure, Unreachable, UnreachableStream
from workbench.models.protocols.base import Json, Protocol
from workbench.models.reader import AsyncReader, Reader


@dataclass
class Responder:
    library: ModuleType
    request: Any  # as the client made it
    body: Json
    protocol: Protocol
    connection: Connection

    def respond(self, reader: Reader) -> Any:
        started, is_streaming = monotonic(), False
        try:
            first = reader.read()
            if self.protocol.is_streamed(self.body):
                is_streaming = True
                return self._streamed(self._content(first, reader), reader)
            rest = [] if first is None else [first, *iter(reader.read, None)]
            return self._whole(rest, started)
        except Failure as failure:
            return self._failed(failure)
        finally:
            if not is_streaming:
                reader.close()

    async def arespond(self, reader: AsyncReader) -> Any:
        started, is_streaming = monotonic(), False
        try:
            chunk = await reader.aread()
            if self.protocol.is_streamed(self.body):
                is_streaming = True
                return self._streamed(self._acontent(chunk, reader), reader)
            chunks = []
            while chunk is not None:
                chunks.append(chunk)
                chunk = await reader.aread()
            return self._whole(chunks, started)
        except Failure as failure:
            return self._failed(failure)
        finally:
            if not is_streaming:
                reader.close()

    def _content(self, chunk: Json | None, reader: Reader) -> Iterator[bytes]:
        try:
            while chunk is not None:
                yield self.protocol.encode(chunk, self.body)
                chunk = reader.read()
            yield self.protocol.end_of_stream
        except Failure as failure:
            yield self._failed_in_stream(failure)
        finally:
            reader.close()

    async def _acontent(self, chunk: Json | None, reader: AsyncReader) -> AsyncIterator[bytes]:
        try:
            while chunk is not None:
                yield self.protocol.encode(chunk, self.body)
                chunk = await reader.aread()
            yield self.protocol.end_of_stream
        except Failure as failure:
            yield self._failed_in_stream(failure)
        finally:
            reader.close()

    def _headers(self, content_type: str) -> Any:
        headers = self.library.Headers(self.connection.answer_headers)
        headers["content-type"] = content_type
        return headers

    def _streamed(self, content: Iterator[bytes] | AsyncIterator[bytes], reader: Reader) -> Any:
        stream = _stream_class(self.library)(content, reader)
        headers = self._headers(self.protocol.content_type)
        return self.library.Response(200, headers=headers, stream=stream, request=self.request)

    def _whole(self, chunks: list[Json], started: float) -> Any:
        nothing = {"message": {"role": "assistant", "content": ""}, "response": "", "done": False}
        content = json.dumps(self.protocol.joined(chunks) or nothing).encode()
        headers = self._headers("application/json")
        response = self.library.Response(
            200, headers=headers, content=content, request=self.request
        )
        response.elapsed = timedelta(seconds=monotonic() - started)
        return response

    def _failed(self, failure: Failure) -> Any:
        answer = self._server_answer(failure)
        return self.library.Response(
            answer.status,
            headers=answer.headers,
            content=answer.content,
            request=self.request,
            extensions={"workbench_failure": failure},
        )

    def _failed_in_stream(self, failure: Failure) -> bytes:
        return self.protocol.encode(json.loads(self._server_answer(failure).content), self.body)

    def _server_answer(self, failure: Failure) -> Answer:
        """Ollama's client gets our error. Any other gets just what it would have got without us."""
        is_ollamas = self.request.headers.get("user-agent", "").startswith("ollama-python")
        if is_ollamas and isinstance(failure, Unreachable) and self.protocol.is_streamed(self.body):
            raise UnreachableStream(str(failure)) from None
        if is_ollamas or failure.original is None:
            raise failure
        if isinstance(failure.original, Exception):
            raise failure.original from failure
        return failure.original


@cache
def _stream_class(library: ModuleType) -> Any:
    class Stream(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[name-defined,misc]
        def __init__(self, content: Any, reader: Reader) -> None:
            self._content, self._reader = content, reader

        def __iter__(self) -> Any:
            return self._content

        def __aiter__(self) -> Any:
            return self._content

        def close(self) -> None:
            self._reader.close()

        async def aclose(self) -> None:
            self._reader.close()

    return Stream
