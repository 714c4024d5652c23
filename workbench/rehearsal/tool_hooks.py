"""The hook through which LangChain's tools and retrievers pass in a run."""

import asyncio
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from workbench.models.calls.callbacks import WATCHER
from workbench.models.scope import CURRENT, NodeScope
from workbench.rehearsal.tool_use import ToolCall, ToolUse

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
_COUNTERS = ("remaining_steps", "is_last_step")  # which LangGraph adds to an agent's state
# A tool whose call is decided and recorded already, by a Toolbox.
DECIDED: ContextVar[object] = ContextVar("workbench_decided", default=None)


def install() -> None:
    _hook(BaseTool, "run", "arun", _tool_call, _tool_with_stand_in)
    _hook(BaseRetriever, "invoke", "ainvoke", _retriever_call, _retriever_with_stand_in)


def _tool_call(scope: NodeScope, tool: BaseTool, args: Args, kwargs: Kwargs) -> ToolCall:
    given, call_id = args[0] if args else kwargs.get("tool_input"), kwargs.get("tool_call_id")
    arguments, injected = given, {}
    if isinstance(given, dict):
        arguments = tool._filter_injected_args(given)
        injected = _data_in({k: v for k, v in given.items() if k not in arguments}, call_id)
    # With an id the result is a ToolMessage, and without one it is the bare value.
    has_id = call_id is not None
    return ToolCall(tool, tool.name, arguments, [has_id, injected] if injected else has_id, call_id)


def _data_in(injected: Kwargs, call_id: str | None) -> Kwargs:
    """Of what the model does not give, all but the run's machinery and the conversation so far."""
    data = {}
    for name, value in injected.items():
        is_chat = isinstance(value, list) and any(isinstance(each, BaseMessage) for each in value)
        is_call_id = isinstance(value, str) and value == call_id
        if is_chat or is_call_id or name in _COUNTERS or isinstance(value, ToolRuntime | BaseStore):
            continue
        is_record = isinstance(value, BaseModel) or is_dataclass(type(value))
        fields = getattr(value, "__dict__", value) if is_record else value
        data[name] = _data_in(fields, call_id) if isinstance(fields, dict) else value
    return data


def _tool_with_stand_in(tool: BaseTool, use: ToolUse) -> BaseTool:
    """A copy with another body, so that arguments are checked and results wrapped as ever."""

    def run(*args: Any, **kwargs: Any) -> Any:
        named = inspect.signature(use.stand_in or run).parameters
        own = tool._filter_injected_args(kwargs)
        result = use.call_stand_in(*args, **{k: kwargs[k] for k in kwargs if k in {*own, *named}})
        lacks_artifact = tool.response_format != "content" and not isinstance(result, tuple)
        return (result, None) if lacks_artifact else result

    async def arun(*args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(run, *args, **kwargs)

    copy = tool.model_copy()
    vars(copy).update(_run=run, _arun=arun)
    return copy


def _retriever_call(
    scope: NodeScope, finder: BaseRetriever, args: Args, kwargs: Kwargs
) -> ToolCall:
    options = {name: value for name, value in kwargs.items() if name not in ("input", "config")}
    arguments = {"query": args[0] if args else kwargs.get("input"), **options}
    return ToolCall(finder, finder.get_name(), arguments, [scope.node, _settings(finder)])


def _settings(value: Any) -> Any:
    """Retrievers are named by their class, so `k` and the like must tell them apart."""
    if isinstance(value, BaseRetriever):
        return {name: _settings(item) for name, item in value if name != "metadata"}
    if isinstance(value, dict):
        return {name: _settings(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_settings(item) for item in value]
    is_plain = value is None or isinstance(value, str | int | float)
    return value if is_plain else type(value).__name__


def _retriever_with_stand_in(retriever: BaseRetriever, use: ToolUse) -> BaseRetriever:
    def find(query: str, run_manager: Any = None, **options: Any) -> Any:
        return use.call_stand_in(query, **options)

    async def afind(query: str, **options: Any) -> Any:
        return await asyncio.to_thread(find, query, **options)

    copy = retriever.model_copy()
    vars(copy).update(_get_relevant_documents=find, _aget_relevant_documents=afind)
    return copy


def _hook(
    kind: type,
    name: str,
    async_name: str,
    describe: Callable[[NodeScope, Any, Args, Kwargs], ToolCall],
    with_stand_in: Callable[[Any, ToolUse], Any],
) -> None:
    plain, plain_async = getattr(kind, name), getattr(kind, async_name)

    def use_of(tool: Any, args: Args, kwargs: Kwargs) -> ToolUse | None:
        scope = CURRENT.get()
        is_in_graph = WATCHER.get() is not None  # A scorer's tools are no part of a run.
        if scope is None or not is_in_graph or DECIDED.get() is tool:
            return None
        return ToolUse(scope, describe(scope, tool, args, kwargs))

    @wraps(plain)
    def call(tool: Any, *args: Any, **kwargs: Any) -> Any:
        use = use_of(tool, args, kwargs)
        if use is None:
            return plain(tool, *args, **kwargs)
        use.wait()
        with use.recorded():
            if use.source != "replayed":
                tool = with_stand_in(tool, use) if use.stand_in else tool
                use.result = plain(tool, *args, **kwargs)
        return use.result

    @wraps(plain_async)
    async def acall(tool: Any, *args: Any, **kwargs: Any) -> Any:
        use = use_of(tool, args, kwargs)
        if use is None:
            return await plain_async(tool, *args, **kwargs)
        await use.await_turn()
        with use.recorded():
            if use.source != "replayed":
                tool = with_stand_in(tool, use) if use.stand_in else tool
                use.result = await plain_async(tool, *args, **kwargs)
        return use.result

    setattr(kind, name, call)
    setattr(kind, async_name, acall)
