"""A stored run as a case: what it began with, beside its input."""

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from workbench.cases.case import Case, said_in
from workbench.cases.text import TURNS
from workbench.engine.forks import fork
from workbench.engine.invocation import configurable_in, given_or_stored
from workbench.engine.memory import threads
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.settings import lost_in
from workbench.run import Run
from workbench.store.encoding.fingerprint import value_key

# They name the user's thread, which has moved on since.
_THREAD = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


@dataclass(frozen=True)
class Shadowed:
    history: History
    input: Any
    past: dict[str, Any]  # the blackboard that it took over from a thread, or from `after=`
    configurable: dict[str, Any]
    context: Any

    @classmethod
    def of(cls, run: Run, node: str | None) -> "Shadowed":
        history = run._history
        configurable = configurable_in(_kept(run, "config") or {})
        has_past = node is None and history.checkpoint(threads.EARLIER) is not None
        return cls(
            history,
            history.setup("input") if node is None else _given_to(history, node),
            history.state(threads.EARLIER) if has_past else {},
            {key: value for key, value in configurable.items() if key not in _THREAD},
            _kept(run, "context"),
        )

    @property
    def case(self) -> Case:
        """For scorers and people, with the turns that led up to it."""
        case = Case(self.input if isinstance(self.input, dict) else {"input": self.input})
        if self.past and TURNS not in case:
            case[TURNS] = said_in(self.history)
        return case

    @property
    def key(self) -> str:
        """Equal for runs that are the same piece of evidence."""
        return value_key([self.input, self.past] if self.past else self.input)

    def config_under(self, config: RunnableConfig) -> RunnableConfig:
        return {**config, "configurable": self.configurable | config.get("configurable", {})}


def _kept(run: Run, part: str) -> Any:
    """Without what could not be stored, such as a key, which `compare` must be given."""
    try:
        return given_or_stored(run._driver.program, run._history, part)
    except WorkbenchError:
        if part == "context":
            return None
        stored = configurable_in(run._history.setup(part))
        return {name: value for name, value in stored.items() if not lost_in(value)}


def _given_to(history: History, node: str) -> Any:
    return history.read(history.input_refs(fork.find_execution(history, node, None)))
