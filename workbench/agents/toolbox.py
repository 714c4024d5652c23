"""The one way by which an agent reaches a tool."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, cast

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from workbench.agents.execution import current
from workbench.agents.guards import record_guard, setting
from workbench.errors import WorkbenchError, in_words
from workbench.models.prompts import tool_description
from workbench.models.scope import CURRENT, record
from workbench.rehearsal import marks
from workbench.rehearsal.sameness import arguments_key
from workbench.rehearsal.tool_hooks import DECIDED
from workbench.rehearsal.tool_use import DONE, LONGEST_RESULT, ToolCall, ToolUse
from workbench.store.events import ToolEvent

Tool = Callable[..., Any] | BaseTool


class ToolError(WorkbenchError):
    """A tool was refused, failed or ran out of time. The agent is told, and goes on."""


class _Refusal(ToolError):
    pass


class Toolbox:
    """Functions and LangChain tools, for a guarded node to call under the tool guards."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        tools = [marks.side_effect(each) if marks.takes_key(each) else each for each in tools]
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
            event = ToolEvent(
                tool=name,
                arguments=arguments,
                result=str(result)[:LONGEST_RESULT],
                status=status,
                seconds=time.monotonic() - started,
                source="replayed" if status == "cached" else None,
            )
            record(event)

        try:
            checked = self._checked(name, arguments)
            tool = self.tools[name]
            acts = marks.effect_of(tool) == "acts"
            # Another node that asks for the same action means it again.
            key = arguments_key([checked, execution.usage.execution if acts else None])
            results = execution.tool_results
            if setting("tool_cache") and (id(tool), key) in results:
                write_down(results[id(tool), key], "cached")
                return results[id(tool), key]
            _count_call()
        except ToolError as error:
            write_down(error, "refused" if isinstance(error, _Refusal) else "error")
            raise
        try:
            is_off = acts and not setting("side_effects")
            result = _result_of(ToolCall(tool, name, arguments, is_switched_off=is_off), checked)
        finally:
            execution.usage.stalled += time.monotonic() - started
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
            raise ToolError(f"Wrong arguments for {name}: {in_words(error.errors())}") from None


def _count_call() -> None:
    execution, limit = current(), setting("max_tool_calls")
    if limit and execution.tool_calls >= limit:
        raise _refusal(f"The limit of {limit} tool calls is reached. Answer with what you have.")
    execution.tool_calls += 1


def _result_of(call: ToolCall, checked: dict[str, Any]) -> Any:
    scope = CURRENT.get()
    if scope is None:
        return DONE if call.is_switched_off else _within_time(call.name, call.tool, checked)
    use = ToolUse(scope, call)
    use.wait()
    cause = None
    with use.recorded():
        try:
            if use.source != "replayed":
                tool = use.call_stand_in if use.stand_in else call.tool
                use.result = _within_time(call.name, tool, checked)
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
        DECIDED.set(tool)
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
        return cast(type[BaseModel], tool.get_input_schema())
    fields: dict[str, Any] = {
        p.name: (
            Any if p.annotation is p.empty else p.annotation,
            ... if p.default is p.empty else p.default,
        )
        for p in inspect.signature(tool, eval_str=True).parameters.values()
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    return create_model(
        name, __config__=ConfigDict(extra="forbid", arbitrary_types_allowed=True), **fields
    )
