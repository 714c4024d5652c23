"""The one way by which an agent reaches a tool."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from workbench.agents.execution import current
from workbench.agents.guards import record_guard, setting
from workbench.errors import WorkbenchError
from workbench.models.callbacks import WATCHER
from workbench.models.prompts import tool_description
from workbench.models.request import key_of
from workbench.models.scope import CURRENT, record
from workbench.models.tool_results import LONGEST_RESULT, ToolUse

Tool = Callable[..., Any] | BaseTool
F = TypeVar("F", bound=Callable[..., Any])
KEY = "idempotency_key"
SKIPPED = "Skipped: side effects are off in this run."


class ToolError(WorkbenchError):
    """A tool was refused, failed or ran out of time. The agent is told, and goes on."""


class _Refusal(ToolError):
    pass


def side_effect(tool: F) -> F:
    """Mark a tool that changes something outside the run. Shadow runs skip it.

    It must take `idempotency_key`, which is the same if the call is repeated after a resume.
    """
    if KEY not in inspect.signature(tool).parameters:
        raise WorkbenchError(f"{tool.__name__} has side effects, so it must take `{KEY}`.")
    return tool


class Toolbox:
    """Functions and LangChain tools, for a guarded node to call under the tool guards."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {t.name if isinstance(t, BaseTool) else t.__name__: t for t in tools}
        self.schemas = {name: _arguments(name, tool) for name, tool in self.tools.items()}

    def describe(self) -> str:
        """A line for each tool, with its arguments and purpose, to put in a prompt."""

        def about(tool: Tool) -> str:
            text = tool.description if isinstance(tool, BaseTool) else inspect.getdoc(tool)
            return " ".join((text or "").split("\n\n")[0].split())

        return "\n".join(
            f"- {name}({', '.join(self.schemas[name].model_fields)}): "
            + tool_description(name, about(tool))
            for name, tool in self.tools.items()
        )

    def use(self, name: str, /, **arguments: Any) -> Any:
        """The tool's result. Raises ToolError if it is refused, fails or takes too long."""
        execution, started = current(), time.monotonic()

        def write_down(result: Any, status: str) -> None:
            text, seconds = str(result)[:LONGEST_RESULT], time.monotonic() - started
            record(
                "tool", tool=name, arguments=arguments, result=text, status=status, seconds=seconds
            )

        try:
            checked = self._checked(name, arguments)
            tool = self.tools[name]
            key = key_of(name, repr(sorted(checked.items())))
            is_skipped = _has_side_effects(tool) and not setting("side_effects")
            if _has_side_effects(tool):
                checked[KEY] = key = key_of(key, execution.usage.task)
            results = execution.tool_results
            if setting("tool_cache") and (id(tool), key) in results:
                write_down(results[id(tool), key], "cached")
                return results[id(tool), key]
            if not is_skipped:
                _count_call()
        except ToolError as error:
            write_down(error, "refused" if isinstance(error, _Refusal) else "error")
            raise
        try:
            run = None if is_skipped else partial(_within_time, name, tool, checked)
            result = _run_or_replay(name, arguments, run)
        finally:
            execution.usage.stalled += time.monotonic() - started
        if not is_skipped:
            results[id(tool), key] = result
        return result

    def _checked(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if name not in self.tools:
            raise _refusal(
                f"The tool {name!r} is not allowed. Allowed: {', '.join(self.tools) or 'none'}."
            )
        try:
            return dict(self.schemas[name].model_validate(arguments))
        except ValidationError as error:
            raise ToolError(f"Wrong arguments for {name}: {faults(error)}") from None


def _has_side_effects(tool: Tool) -> bool:
    return KEY in (tool.args if isinstance(tool, BaseTool) else inspect.signature(tool).parameters)


def _count_call() -> None:
    execution, limit = current(), setting("max_tool_calls")
    if limit and execution.tool_calls >= limit:
        raise _refusal(f"The limit of {limit} tool calls is reached. Answer with what you have.")
    execution.tool_calls += 1


def _run_or_replay(name: str, arguments: dict[str, Any], run: Callable[[], Any] | None) -> Any:
    """With no `run` the tool is skipped, unless an earlier run's result stands in for it."""
    scope = CURRENT.get()
    if scope is None:
        return run() if run else SKIPPED
    use = ToolUse(scope, name, arguments)
    use.may_run = run is not None
    use.wait()
    cause = None
    with use.recorded():
        try:
            if not use.replayed:
                use.result, use.status = (run(), "ok") if run else (SKIPPED, "skipped")
        except ToolError as error:  # The agent is told of it, so it is a result like any other.
            use.result, use.status, cause = str(error), "error", error.__cause__
    if use.status == "error":
        raise ToolError(use.result) from cause
    return use.result


def _refusal(reason: str) -> ToolError:
    record_guard("tools", "refused tool", reason)
    return _Refusal(reason)


def _within_time(name: str, tool: Tool, arguments: dict[str, Any]) -> Any:
    outcome: Future[Any] = Future()

    def work() -> None:
        WATCHER.set(None)  # or a LangChain tool would be written down twice
        try:
            if not isinstance(tool, BaseTool):
                result = tool(**arguments)
            else:
                waits = getattr(tool, "func", True) is None  # It has only a coroutine.
                result = (tool.ainvoke if waits else tool.invoke)(arguments, {"callbacks": []})
            outcome.set_result(asyncio.run(result) if inspect.iscoroutine(result) else result)
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    thread.join(limit := setting("tool_timeout") or None)
    if not outcome.done():
        record_guard("budget", "tool timed out", reason := f"{name} took over {limit:g} s.")
        raise ToolError(reason)
    error = outcome.exception()
    if isinstance(error, Exception) and not type(error).__module__.startswith("langgraph"):
        raise ToolError(f"{name} failed: {error}") from error
    return outcome.result()


def _arguments(name: str, tool: Tool) -> type[BaseModel]:
    if isinstance(tool, BaseTool):
        schema = cast(type[BaseModel], tool.get_input_schema())
        own: Any = {k: (v.annotation, v) for k, v in schema.model_fields.items() if k != KEY}
        return create_model(name, **own) if KEY in schema.model_fields else schema
    fields: dict[str, Any] = {
        p.name: (
            Any if p.annotation is p.empty else p.annotation,
            ... if p.default is p.empty else p.default,
        )
        for p in inspect.signature(tool, eval_str=True).parameters.values()
        if p.name != KEY and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    return create_model(
        name, __config__=ConfigDict(extra="forbid", arbitrary_types_allowed=True), **fields
    )


def faults(error: ValidationError) -> str:
    described = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ")
        for fault in error.errors()
    ]
    return "; ".join(described[:3]).replace("Value error, ", "").rstrip(".") + "."
