"""Hands a call's answer to its client, as an HTTP response of that client's own library."""

from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from functools import cache
from time import monotonic
from types import ModuleType
from typing import Any

from workbench.models.calls.reader import AsyncReader, Reader
from workbench.models.failures import LINK, OverrideRefused, PromptCut
from workbench.models.servers.connection import Head


def respond(library: ModuleType, reader: Reader) -> Any:
    started = monotonic()
    try:
        return _response(library, reader.read(), reader, started)
    except BaseException:
        reader.close()
        raise


async def arespond(library: ModuleType, reader: AsyncReader) -> Any:
    started = monotonic()
    try:
        return _response(library, await reader.aread(), reader, started)
    except BaseException:
        reader.close()
        raise


def refused(library: ModuleType, request: Any, error: OverrideRefused | PromptCut) -> Any:
    """As a server would refuse it, since an SDK takes an exception for a lost connection."""
    if request.headers.get("user-agent", "").startswith("ollama-python"):  # That one does not.
        raise error
    content = {"error": {"message": str(error), "type": "invalid_request_error"}}
    response = library.Response(400, json=content, request=request, extensions={LINK: error})
    response.elapsed = timedelta()
    return response


def _response(library: ModuleType, head: object, reader: Reader, started: float) -> Any:
    assert isinstance(head, Head)
    response = library.Response(**vars(head), stream=_stream_class(library)(reader))
    response.elapsed = timedelta(seconds=monotonic() - started)
    return response


@cache
def _stream_class(library: ModuleType) -> Any:
    class Stream(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[name-defined,misc]
        def __init__(self, reader: Any) -> None:
            self._reader = reader

        def __iter__(self) -> Iterator[bytes]:
            try:
                yield from iter(self._reader.read, None)
            finally:
                self._reader.close()

        def __aiter__(self) -> AsyncIterator[bytes]:
            return self

        async def __anext__(self) -> bytes:
            try:
                piece: bytes | None = await self._reader.aread()
                if piece is None:
                    raise StopAsyncIteration
                return piece
            except BaseException:
                self._reader.close()
                raise

        def close(self) -> None:
            self._reader.close()

        async def aclose(self) -> None:
            self._reader.close()

    return Stream
