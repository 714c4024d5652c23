"""The hook through which LangChain's tools and retrievers pass, to be recorded or replayed."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool

from workbench.models.callbacks import WATCHER
from workbench.models.scope import CURRENT, NodeScope
from workbench.models.tool_results import ToolUse

Describe = Callable[[NodeScope, Any, tuple[Any, ...], dict[str, Any]], ToolUse]


@cache
def install() -> None:
    _hook(BaseTool, "run", "arun", _tool_use)
    _hook(BaseRetriever, "invoke", "ainvoke", _retriever_use)


def _tool_use(
    scope: NodeScope, tool: BaseTool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ToolUse:
    given = args[0] if args else kwargs.get("tool_input")
    # What LangGraph injects, such as the state, is no part of the call that the model made.
    arguments = tool._filter_injected_args(given) if isinstance(given, dict) else given
    call_id = kwargs.get("tool_call_id")
    # With an id the result is a ToolMessage, and without one it is the bare value.
    return ToolUse(scope, tool.name, arguments, call_id is not None, call_id)


def _retriever_use(
    scope: NodeScope, retriever: BaseRetriever, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ToolUse:
    options = {name: value for name, value in kwargs.items() if name not in ("input", "config")}
    arguments = {"query": args[0] if args else kwargs.get("input"), **options}
    return ToolUse(scope, retriever.get_name(), arguments, [scope.node, _settings(retriever)])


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


def _hook(kind: type, name: str, async_name: str, describe: Describe) -> None:
    plain, plain_async = getattr(kind, name), getattr(kind, async_name)

    def use_of(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolUse | None:
        scope = CURRENT.get()
        is_watched = WATCHER.get() is not None  # An Agent records its tools itself.
        return describe(scope, tool, args, kwargs) if scope and is_watched else None

    @wraps(plain)
    def call(tool: Any, *args: Any, **kwargs: Any) -> Any:
        use = use_of(tool, args, kwargs)
        if use is None:
            return plain(tool, *args, **kwargs)
        use.wait()
        with use.recorded():
            if not use.replayed:
                use.result = plain(tool, *args, **kwargs)
        return use.result

    @wraps(plain_async)
    async def acall(tool: Any, *args: Any, **kwargs: Any) -> Any:
        use = use_of(tool, args, kwargs)
        if use is None:
            return await plain_async(tool, *args, **kwargs)
        await use.await_turn()
        with use.recorded():
            if not use.replayed:
                use.result = await plain_async(tool, *args, **kwargs)
        return use.result

    setattr(kind, name, call)
    setattr(kind, async_name, acall)
