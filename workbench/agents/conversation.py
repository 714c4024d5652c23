"""One attempt to get an answer from a model: its tool calls, and its reply, parsed strictly."""

import json
import time
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage
from langchain_ollama import ChatOllama
from pydantic import BaseModel, ValidationError

from workbench.agents.execution import current
from workbench.agents.guards import record_guard, setting
from workbench.agents.language import condensed
from workbench.agents.toolbox import Toolbox, ToolError
from workbench.agents.untrusted import as_data
from workbench.common.fences import json_in
from workbench.errors import in_words
from workbench.models.calls import transport
from workbench.models.chat import chat_model
from workbench.models.failures import TimedOut
from workbench.settings import settings

Messages = list[tuple[str, str]]
LARGEST_BOUND = 1_000  # Ollama's grammar can crash on a pattern or a larger bound.


class Rejected(ValueError):
    """The reply cannot be used. The message tells the model why."""


class Conversation:
    def __init__(self, name: str, output: type[BaseModel] | None, toolbox: Toolbox) -> None:
        self.name, self.output, self.toolbox = name, output, toolbox
        self.sent = 0
        self.exchanges: Messages = []  # tool calls and their results, which outlast a retry

    def answer(self, prompt: str, complaint: Messages, options: dict[str, Any]) -> Any:
        while True:
            limit = setting("max_messages")
            if limit and self.sent >= limit:
                record_guard(
                    "loop", "stopped loop", reason := f"{limit} messages brought no answer."
                )
                raise Rejected(reason)
            reply = self._send(
                [*self._rules(), ("user", prompt), *self.exchanges, *complaint], options
            )
            calls = [(call["name"], call["args"]) for call in reply.tool_calls]
            calls = calls or _calls_in_text(reply.text, self.output)
            if not calls:
                return self._parsed(reply)
            for tool, arguments in calls:
                try:
                    result = as_data(condensed_result(self.toolbox.use(tool, **arguments)), tool)
                except ToolError as error:
                    if not self.toolbox.tools:
                        raise Rejected(str(error)) from None
                    result = str(error)
                request = json.dumps({"tool": tool, "arguments": arguments}, ensure_ascii=False)
                self.exchanges += [("assistant", request), ("user", f"Result of {tool}:\n{result}")]

    def _rules(self) -> Messages:
        if not self.toolbox.tools:
            return []
        rules = (
            f"You have these tools:\n{self.toolbox.describe()}\n"
            'To use one, reply {"tool": name, "arguments": {...}}. '
            'When you know the answer, reply {"answer": ...}.'
        )
        return [("system", rules)]

    def _format(self) -> dict[str, Any] | None:
        answer = _safe(self.output.model_json_schema()) if self.output else None
        if not self.toolbox.tools:
            return answer
        choices = [
            {"tool": {"const": name}, "arguments": _safe(schema.model_json_schema())}
            for name, schema in self.toolbox.schemas.items()
        ]
        choices.append({"answer": answer or {"type": "string"}})
        # A reference looks for them at the top of the whole schema.
        definitions: dict[str, object] = {}
        for choice in choices:
            for part in choice.values():
                definitions |= part.pop("$defs", {})
        objects = [
            {"type": "object", "properties": choice, "required": list(choice)} for choice in choices
        ]
        return {"anyOf": objects, **({"$defs": definitions} if definitions else {})}

    def _send(self, messages: Messages, options: dict[str, Any]) -> AIMessage:
        execution, started = current(), time.monotonic()
        execution.check_budget()
        execution.usage.calls += 1
        self.sent += 1
        server = settings()
        timeout = setting("model_timeout") or server.timeout
        options = {"model": server.model, "timeout": timeout, **options}
        model = _model(json.dumps(options), server.base_url, *server.headers.values())
        token = transport.AGENT.set(self.name)
        try:
            reply = model.invoke(messages, format=self._format())
        except TimedOut as error:
            execution.usage.stalled += min(time.monotonic() - started, timeout)
            raise Rejected(str(error)) from error
        except ValueError as error:  # what ChatOllama raises for a stream with nothing in it
            raise Rejected("The reply was empty.") from error
        finally:
            transport.AGENT.reset(token)
        execution.usage.tokens += (
            reply.usage_metadata["total_tokens"] if reply.usage_metadata else 0
        )
        return reply

    def _parsed(self, reply: AIMessage) -> Any:
        text, why = reply.text.strip(), reply.response_metadata.get("done_reason")
        if not text:
            raise Rejected("The reply was empty.")
        if self.output is None and not self.toolbox.tools:
            if why != "stop":
                raise Rejected("The reply was cut off. Make it shorter.")
            return text
        try:  # Strictly, since LangChain's parser would complete JSON that was cut off.
            data = json_in(text)
        except ValueError:
            if self.output is None and why == "stop":
                return text
            cause = "was not JSON" if why == "stop" else "was cut off. Make it shorter"
            raise Rejected(f"The reply {cause}.") from None
        if self.toolbox.tools and isinstance(data, dict) and list(data) == ["answer"]:
            is_the_output = self.output and list(self.output.model_fields) == ["answer"]
            if not is_the_output or isinstance(data["answer"], dict):
                data = data["answer"]
        try:
            return self.output.model_validate(data) if self.output else str(data)
        except ValidationError as error:
            raise Rejected(f"The reply had the wrong shape: {in_words(error.errors())}") from None


def condensed_result(result: Any) -> str:
    text = "\n".join(map(str, result)) if isinstance(result, list) else str(result)
    limit = setting("condense_over")
    return condensed(text, limit) if limit and len(text) > limit else text


def _calls_in_text(text: str, output: type[BaseModel] | None) -> list[tuple[str, dict[str, Any]]]:
    try:
        data = json_in(text)
    except ValueError:
        return []
    answer_has_that_field = output is not None and "tool" in output.model_fields
    if not isinstance(data, dict) or "tool" not in data or answer_has_that_field:
        return []
    arguments = data.get("arguments")
    return [(str(data["tool"]), arguments if isinstance(arguments, dict) else {})]


def _safe(schema: Any, keys_are_names: bool = False) -> Any:
    """A schema without what would crash Ollama or only cost it time. Replies are checked here."""
    if isinstance(schema, list):
        return [_safe(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if keys_are_names:
        return {name: _safe(value) for name, value in schema.items()}
    return {
        keyword: _safe(value, keys_are_names=keyword in ("properties", "$defs"))
        for keyword, value in schema.items()
        if not _is_left_out(keyword, value)
    }


def _is_left_out(keyword: str, value: object) -> bool:
    if keyword.endswith(("Length", "Items")) and isinstance(value, int):
        return value > LARGEST_BOUND
    return keyword in ("pattern", "title", "description")


@lru_cache(maxsize=128)
def _model(options: str, *server: str) -> ChatOllama:
    """Building one takes 16 ms, so it is kept while the server and its credentials stay."""
    return chat_model(**json.loads(options))
