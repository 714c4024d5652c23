"""The one seam to Ollama. Every call of ChatOllama and of the bare client passes `_request`.

Outside a run or an Agent the wrap does nothing. The method is private to `ollama`, so that
package's version is bounded.
"""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import ollama

from workbench.models.call import Call, Item
from workbench.models.request import joined
from workbench.models.scope import ACTIVE, CURRENT, NodeScope, Stopped
from workbench.models.wire import Json, Wire
from workbench.settings import settings

# The name and timeout of the Agent that is calling. Its guards hold with no Bench, too.
AGENT: ContextVar[tuple[str, float] | None] = ContextVar("workbench_agent", default=None)
_plain: Any = ollama.Client._request
_plain_async: Any = ollama.AsyncClient._request
Plan = tuple[Wire, str, Json, NodeScope | None, str]


def _plan(client: Any, args: tuple[Any, ...], kwargs: Json) -> Plan | None:
    """What a Call needs, if this request is for us."""
    request = kwargs.get("json") or {}
    asks = request.get("messages") or request.get("prompt")  # An empty one only loads the model.
    if args[1:] not in (("/api/chat",), ("/api/generate",)) or not asks:
        return None
    scope, agent = CURRENT.get(), AGENT.get()
    if scope is None and threading.current_thread().name.startswith("ThreadPool"):
        for each in list(ACTIVE):
            each.run.warn(
                f"A model was called from a thread pool while {each.node!r} ran. Such a call is "
                "not counted, cached or varied. Use LangChain's ContextThreadPoolExecutor."
            )
    if scope is None and agent is None:
        return None
    name, timeout = agent or ("", settings().timeout)
    return Wire(client._client, timeout), args[1], request, scope, scope.node if scope else name


def _chunks(plan: Plan) -> Iterator[Json]:
    scope = plan[3]
    if scope and scope.stopped.is_set():
        raise Stopped
    call, inbox = Call(*plan), queue.SimpleQueue[Item]()
    call.start(inbox.put)
    try:
        while not (scope and scope.stopped.is_set()):
            with suppress(queue.Empty):
                if (chunk := _opened(inbox.get(timeout=0.1), call)) is None:
                    return
                yield chunk
        raise Stopped
    except BaseException as error:
        call.end(error)
        raise


async def _async_chunks(plan: Plan) -> AsyncIterator[Json]:
    call, inbox, loop = Call(*plan), asyncio.Queue[Item](), asyncio.get_running_loop()
    call.start(lambda item: loop.call_soon_threadsafe(inbox.put_nowait, item))
    try:
        while (chunk := _opened(await inbox.get(), call)) is not None:
            yield chunk
    except BaseException as error:
        call.end(error)
        raise


def _opened(item: Item, call: Call) -> Json | None:
    if isinstance(item, Exception):
        raise item
    if item is None or item.get("done"):
        call.end()
    return item


def _whole(kind: Any, chunks: list[Json]) -> Any:
    nothing = {"message": {"role": "assistant", "content": ""}, "response": "", "done": False}
    return kind(**(joined(chunks) or nothing))


def _request(client: Any, kind: Any, *args: Any, stream: bool = False, **kwargs: Any) -> Any:
    if (plan := _plan(client, args, kwargs)) is None:
        return _plain(client, kind, *args, stream=stream, **kwargs)
    if stream:
        return (kind(**chunk) for chunk in _chunks(plan))
    return _whole(kind, list(_chunks(plan)))


async def _arequest(client: Any, kind: Any, *args: Any, stream: bool = False, **kwargs: Any) -> Any:
    if (plan := _plan(client, args, kwargs)) is None:
        return await _plain_async(client, kind, *args, stream=stream, **kwargs)
    if stream:
        return (kind(**chunk) async for chunk in _async_chunks(plan))
    return _whole(kind, [chunk async for chunk in _async_chunks(plan)])


def install() -> None:
    ollama.Client._request = _request  # type: ignore[method-assign,assignment]
    ollama.AsyncClient._request = _arequest  # type: ignore[method-assign,assignment]
