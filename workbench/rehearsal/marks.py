"""What a tool says of itself: that it acts on the world, or that it only reads."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, Literal, TypeVar, cast

from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from pydantic import create_model

from workbench.errors import WorkbenchError
from workbench.models.request import key_of
from workbench.rehearsal.sameness import arguments_key

T = TypeVar("T", bound=Callable[..., Any] | BaseTool)
Effect = Literal["acts", "reads"]
KEY = "idempotency_key"
_MARK = "workbench_effect"


def side_effect(tool: T) -> T:
    """Mark a tool that changes something outside the run. A rehearsal skips it.

    If it takes `idempotency_key`, it gets one that is the same when the call is repeated after a
    resume. The model does not see that argument.
    """
    return _marked(tool, "acts")


def read_only(tool: T) -> T:
    """Mark a tool that changes nothing outside the run. A rehearsal runs it unasked."""
    return _marked(tool, "reads")


def effect_of(tool: Any) -> Effect | None:
    metadata = getattr(tool, "metadata", None) or {}
    marks = [metadata.get(_MARK), getattr(function_of(tool), _MARK, None)]
    if mark := next(filter(None, marks), None):
        return cast(Effect, mark)
    is_reader = isinstance(tool, BaseRetriever) or metadata.get("readOnlyHint") is True
    only_routes = "__handoff_destination" in metadata  # LangGraph's supervisor and swarm
    return "reads" if is_reader or only_routes or _wraps_retriever(tool) else None


def function_of(tool: Any) -> Any:
    """The user's code behind a tool."""
    if isinstance(tool, BaseRetriever):
        return type(tool)._get_relevant_documents
    if not isinstance(tool, BaseTool):
        return tool
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or type(tool)._run


def takes_key(tool: Callable[..., Any] | BaseTool) -> bool:
    return KEY in (tool.args if isinstance(tool, BaseTool) else inspect.signature(tool).parameters)


def _wraps_retriever(tool: Any) -> bool:
    """Whether `create_retriever_tool` made it."""
    function = function_of(tool)
    module: str | None = getattr(getattr(function, "func", function), "__module__", None)
    return module == "langchain_core.tools.retriever"


def _marked(tool: T, effect: Effect) -> T:
    if isinstance(tool, BaseTool):
        marked = tool.model_copy(update={"metadata": {**(tool.metadata or {}), _MARK: effect}})
        return cast(T, _keyed_tool(marked) if takes_key(tool) else marked)
    if not callable(tool):
        raise WorkbenchError(f"Expected a function or a tool, not a {type(tool).__name__}.")
    function = _wrapped(tool, getattr(tool, "__name__", ""), fills_key=takes_key(tool))
    setattr(function, _MARK, effect)
    return cast(T, function)


def _wrapped(function: Callable[..., Any], name: str, *, fills_key: bool) -> Callable[..., Any]:
    """A function of its own, so that a mark leaves the given one as it was."""
    signature = inspect.signature(function)
    shown = signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name != KEY]
    )

    def completed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not fills_key or KEY in kwargs or len(args) > len(shown.parameters):
            return kwargs
        given = shown.bind(*args, **kwargs).arguments
        given |= given.pop("kwargs", {})
        given = {each: v for each, v in given.items() if each not in _FROM_LANGCHAIN}
        return {**kwargs, KEY: key_of(name, arguments_key(given), _task())}

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **completed(args, kwargs))

    @wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **completed(args, kwargs))

    wrapper: Any = acall if inspect.iscoroutinefunction(function) else call
    wrapper.__signature__ = shown
    wrapper.__annotations__ = {k: v for k, v in wrapper.__annotations__.items() if k != KEY}
    return cast(Callable[..., Any], wrapper)


_FROM_LANGCHAIN = ("config", "run_manager", "callbacks", "runtime")  # new in each attempt


def _keyed_tool(tool: BaseTool) -> BaseTool:
    schema: Any = tool.get_input_schema()
    if isinstance(tool.args_schema, dict):
        raise WorkbenchError(f"Take {KEY} out of the JSON schema of the tool {tool.name!r}.")
    own: Any = {k: (v.annotation, v) for k, v in schema.model_fields.items() if k != KEY}
    shown = create_model(schema.__name__, __config__=schema.model_config, **own)
    keyed = tool.model_copy(update={"args_schema": shown})
    for method in ("_run", "_arun"):
        vars(keyed)[method] = _wrapped(getattr(tool, method), tool.name, fills_key=True)
    return keyed


def _task() -> str:
    """LangGraph's id for the node's execution, which is the same after a resume."""
    with suppress(RuntimeError):  # outside any graph
        return str(get_config()["configurable"].get("checkpoint_ns", "").rpartition(":")[2])
    return ""
