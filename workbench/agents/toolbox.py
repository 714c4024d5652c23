"""The one way by which an agent reaches a tool."""

import contextvars
import inspect
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar, cast

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from workbench.agents.work import WORK, guarded, setting
from workbench.errors import WorkbenchError
from workbench.models.callbacks import LONGEST_RESULT, WATCHER
from workbench.models.request import key_of
from workbench.models.scope import record

Tool = Callable[..., Any] | BaseTool
F = TypeVar("F", bound=Callable[..., Any])
KEY = "idempotency_key"


class ToolError(WorkbenchError):
    """A tool was refused, failed or ran out of time. The agent is told, and goes on."""


def side_effect(tool: F) -> F:
    """Mark a tool that changes something outside the run. Shadow runs skip it.

    It must take `idempotency_key`, which is the same if the call is repeated after a resume.
    """
    if KEY not in inspect.signature(tool).parameters:
        raise WorkbenchError(f"{tool.__name__} has side effects, so it must take `{KEY}`.")
    return tool


class Toolbox:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {t.name if isinstance(t, BaseTool) else t.__name__: t for t in tools}
        self.schemas = {name: _arguments(name, tool) for name, tool in self.tools.items()}

    def describe(self) -> str:
        def about(tool: Tool) -> str:
            text = tool.description if isinstance(tool, BaseTool) else inspect.getdoc(tool)
            return " ".join((text or "").split("\n\n")[0].split())

        return "\n".join(
            f"- {name}({', '.join(self.schemas[name].model_fields)}): {about(tool)}"
            for name, tool in self.tools.items()
        )

    def use(self, name: str, /, **arguments: Any) -> Any:
        started, status = time.monotonic(), "error"
        try:
            result, status = self._dispatch(name, arguments)
        except ToolError as error:
            result, status = error, "refused" if error.args[1:] else "error"
            raise ToolError(error.args[0]) from error.__cause__
        finally:
            if "result" in locals():
                seconds = time.monotonic() - started
                WORK.get().stalled += seconds
                shown = str(result.args[0] if isinstance(result, ToolError) else result)
                facts = {"result": shown[:LONGEST_RESULT], "status": status, "seconds": seconds}
                record("tool", tool=name, arguments=arguments, **facts)
        return result

    def _dispatch(self, name: str, arguments: dict[str, Any]) -> tuple[Any, str]:
        work, limit = WORK.get(), setting("max_tool_calls")
        if name not in self.tools:
            raise _refusal(
                f"The tool {name!r} is not allowed. Allowed: {', '.join(self.tools) or 'none'}."
            )
        tool = self.tools[name]
        try:
            arguments = dict(self.schemas[name].model_validate(arguments))
        except ValidationError as error:
            raise ToolError(f"Wrong arguments for {name}: {faults(error)}") from None
        key = key_of(name, repr(sorted(arguments.items())))
        acts = not isinstance(tool, BaseTool) and KEY in inspect.signature(tool).parameters
        if acts:
            if not setting("side_effects"):
                return "Skipped: side effects are off in this run.", "skipped"
            arguments[KEY] = key = key_of(key, work.task)
        results = work.memory.tool_results
        if setting("tool_cache") and (id(tool), key) in results:
            return results[id(tool), key], "cached"
        if limit and work.tool_calls >= limit:
            raise _refusal(
                f"The limit of {limit} tool calls is reached. Answer with what you have."
            )
        work.tool_calls += 1
        results[id(tool), key] = _within_time(name, tool, arguments)
        return results[id(tool), key], "ok"


def _refusal(reason: str) -> ToolError:
    guarded("tools", "refused tool", reason)
    return ToolError(reason, "refused")


def _within_time(name: str, tool: Tool, arguments: dict[str, Any]) -> Any:
    outcome: Future[Any] = Future()

    def work() -> None:
        WATCHER.set(None)  # or a LangChain tool would be written down twice
        try:
            outcome.set_result(
                tool.invoke(arguments, {"callbacks": []})
                if isinstance(tool, BaseTool)
                else tool(**arguments)
            )
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    thread.join(limit := setting("tool_timeout") or None)
    if not outcome.done():
        guarded("budget", "tool timed out", reason := f"{name} took over {limit:g} s.")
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
