"""A node that is a prompt, with its contracts and its ways to recover."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import jinja2
import jinja2.meta
from langgraph.types import interrupt
from pydantic import BaseModel, ValidationError

from workbench.agents.conversation import Conversation, Messages, Rejected
from workbench.agents.execution import EXECUTION, NodeExecution, current, note
from workbench.agents.guarded_node import STATUS, GuardedNode, State, as_names
from workbench.agents.guards import GuardError, record_guard, setting
from workbench.agents.language import is_chinese
from workbench.agents.toolbox import Tool, Toolbox
from workbench.agents.untrusted import as_data
from workbench.errors import WorkbenchError, did_you_mean, in_words
from workbench.models import prompts
from workbench.models.failures import Busy, Refused


class Agent(GuardedNode):
    """A safe node: add it to a graph with `graph.add_node(agent)`.

    >>> Agent("summarise", "Sum up in one line: {{ text }}", reads=["text"], writes=["summary"])

    Args:
        name: Of the node, and of its prompt in `Variant(prompts=...)`.
        prompt: A Jinja template over `reads` and `language`. Put the fixed part first.
        reads, writes: The only fields that it sees and changes.
        output: A pydantic model for the reply. Its fields go to the fields of the same names or,
            if there is just one other field in `writes`, all of it goes there as a dict.
        tools: Functions or LangChain tools that it may call.
        model, options: For `wb.chat_model`. The temperature is 0 unless you set it.
        inputs: A pydantic model that what it reads must fit, or the node upstream is blamed.
        check: `f(answer, values)` raises ValueError with a reason, and may return a better answer.
        backup_model: Tried once when the retries are spent, or Ollama cannot run the model.
        fallback: `f(values)` gives an answer by rule when the models have failed or cannot run.
        ask_person: As a last resort, `interrupt()` for an answer instead of raising.
        untrusted: Fields that hold documents. They are cleaned and delimited.
        final: Fields that are final products, and so are never condensed.
        mask: `{field: ["amounts", "speculation"]}`, on top of personal data.
    """

    def __init__(
        self,
        name: str,
        prompt: str,
        *,
        reads: Collection[str] = (),
        writes: Collection[str] = (),
        output: type[BaseModel] | None = None,
        tools: Iterable[Tool] = (),
        model: str | None = None,
        options: Mapping[str, Any] | None = None,
        inputs: type[BaseModel] | None = None,
        check: Callable[[Any, State], Any] | None = None,
        backup_model: str | None = None,
        fallback: Callable[[State], Any] | None = None,
        ask_person: bool = False,
        untrusted: Collection[str] = (),
        final: Collection[str] = (),
        mask: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        super().__init__(name, self._update, reads, writes, final, mask)
        self.__doc__ = prompt.strip().split("\n")[0]
        self.prompt, self.output, self.toolbox = prompt, output, Toolbox(tools)
        self.model, self.backup_model = model, backup_model
        self.options = {"temperature": 0, "num_predict": 512, **(options or {})}
        self.inputs, self.check, self.fallback = inputs, check, fallback
        self.ask_person, self.untrusted = ask_person, as_names(untrusted)
        self._check_declaration()

    def _check_declaration(self) -> None:
        try:
            used = jinja2.meta.find_undeclared_variables(prompts.JINJA.parse(self.prompt))
        except jinja2.TemplateSyntaxError as error:
            raise WorkbenchError(
                f"The prompt of {self.__name__!r} has a mistake: {error}"
            ) from None
        for field in sorted(used - {*self.reads, "language"}):
            raise WorkbenchError(
                f"The prompt of {self.__name__!r} uses {field!r}, which is not in its `reads`. "
                + did_you_mean(field, self.reads)
            )
        self._check_names("untrusted", self.untrusted, "reads", self.reads)
        if len(self._products) > 1 and set(self._products) - set(self._fields):
            raise WorkbenchError(
                f"{self.__name__!r} writes several fields, so it needs an `output` model with each "
                f"of them: {', '.join(self._products)}."
            )

    @property
    def _fields(self) -> list[str]:
        return list(self.output.model_fields) if self.output else []

    @property
    def _products(self) -> list[str]:
        own = [name for name in self.writes if name not in STATUS or name in self._fields]
        return own or list(self.writes[:1])

    def _update(self, state: State) -> State:
        answer = self.ask(**state)
        data = answer.model_dump() if isinstance(answer, BaseModel) else answer
        if isinstance(data, dict) and set(self._products) <= data.keys():
            return {name: data[name] for name in self._products}
        return dict.fromkeys(self._products, data)

    def ask(self, output: type[BaseModel] | None = None, /, **values: Any) -> Any:
        """The checked answer to the prompt, filled in with `values`. `output` replaces its own."""
        with (EXECUTION.get() or NodeExecution(self.__name__)).as_current():
            self._check_input(values)
            output, prompt = output or self.output, self._prompt(values)
            conversation = Conversation(self.__name__, output, self.toolbox)
            try:
                return self._attempts(conversation, prompt, values)
            except Busy:  # The same call may soon succeed, so it is for the caller to wait.
                raise
            except (Rejected, GuardError, Refused) as error:
                reason = str(error)
                guard = error.guard if isinstance(error, GuardError) else "contract"
                if guard == "contract" and not isinstance(error, Refused):
                    record_guard("contract", "output failed", reason)
                if self.fallback:
                    record_guard("recovery", "fallback", f"By rule, since: {reason}")
                    note(f"{self.__name__!r} fell back to a rule. {reason}")
                    return self.fallback(values)
                if not self.ask_person:
                    if isinstance(error, Refused):
                        raise
                    message = f"{self.__name__!r} got no usable answer. {reason}"
                    raise GuardError(message, guard) from error
            return self._from_person(output, prompt, reason)

    def _prompt(self, values: State) -> str:
        shown = {
            name: as_data(value, repr(name)) if name in self.untrusted else value
            for name, value in values.items()
        }
        texts = [value for value in values.values() if isinstance(value, str) and value]
        shown.setdefault("language", "Chinese" if texts and is_chinese(texts[0]) else "English")
        prompt = prompts.prompt(self.__name__, self.prompt, **shown)
        rest = {name: value for name, value in current().in_view.items() if name not in values}
        if not rest:
            return prompt
        board = json.dumps(rest, ensure_ascii=False, default=_content)
        return f"The blackboard: {board}\n\n{prompt}"

    def _from_person(self, output: type[BaseModel] | None, prompt: str, reason: str) -> Any:
        record_guard("recovery", "asked a person", reason)
        note(f"A person answered for {self.__name__!r}. {reason}")
        while True:
            given = interrupt(
                {"question": f"Answer for {self.__name__!r}.", "why": reason, "prompt": prompt}
            )
            try:
                return output.model_validate(given) if output else given
            except ValidationError as error:
                reason = in_words(error.errors())

    def _check_input(self, values: State) -> None:
        if self.inputs and setting("contracts"):
            try:
                self.inputs.model_validate(values)
            except ValidationError as error:
                field = next(iter(error.errors()[0]["loc"]), None)
                reason = in_words(error.errors())
                record_guard("contract", "input failed", reason, field=field)
                raise GuardError(
                    f"The input of {self.__name__!r} broke its contract: {reason} "
                    "The fault lies upstream.",
                    "contract",
                ) from None

    def _attempts(self, conversation: Conversation, prompt: str, values: State) -> Any:
        models = [self.model] * (1 + (setting("retries") or 0))
        models += [self.backup_model] if self.backup_model else []
        complaint: Messages = []
        reason, cannot_run = "", False
        for attempt, model in enumerate(models):
            if cannot_run and model == self.model:
                continue
            if attempt and model == self.model:
                record_guard("recovery", "retry", reason)
                time.sleep((setting("backoff_seconds") or 0) * 2 ** (attempt - 1))
            elif attempt:
                record_guard("recovery", "fallback", f"To {model}, since: {reason}")
                note(f"{self.__name__!r} fell back to {model}. {reason}")
            try:
                options = {**self.options, **({"model": model} if model else {})}
                answer = conversation.answer(prompt, complaint, options)
                better = self._checked_answer(answer, values)
                return answer if better is None else better
            except Refused as error:  # such as a missing model, which no retry mends
                if isinstance(error, Busy) or self.backup_model in (None, model):
                    raise
                reason, cannot_run = str(error), True
            except Rejected as error:
                reason = str(error)
                if setting("retry_reason"):
                    complaint = [
                        ("user", f"Attempt {attempt + 1} was refused. {reason} Try again.")
                    ]
        raise Rejected(reason)

    def _checked_answer(self, answer: Any, values: State) -> Any:
        try:
            result = self.check(answer, values) if self.check and setting("contracts") else None
        except ValueError as error:
            raise Rejected(str(error)) from error
        if result is False:
            raise Rejected("The answer failed its check.")
        return None if result is True else result

    def __repr__(self) -> str:
        return f"Agent({self.__name__!r}, reads={list(self.reads)}, writes={list(self.writes)})"


def _content(value: Any) -> str:
    return str(getattr(value, "content", value))
