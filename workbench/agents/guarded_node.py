"""The guards that stand around a node: isolation, masking, condensing, budgets and loops."""

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from typing import Any

from langgraph.types import Overwrite

from workbench.agents import privacy
from workbench.agents.execution import NodeExecution, note
from workbench.agents.guards import GuardError, record_guard, setting
from workbench.agents.language import condensed
from workbench.errors import WorkbenchError, did_you_mean
from workbench.models.request import key_of

State = dict[str, Any]
Body = Callable[[State], State]
# If a node declares these, its guards fill them in, for routers and the outcome to read.
STATUS = ("notes", "degraded", "stopped")
LONGEST_LABEL = 40  # Different items can rightly get the same label, and that is no loop.


def as_names(given: Collection[str]) -> tuple[str, ...]:
    """One name alone is that name, and not its letters."""
    return (given,) if isinstance(given, str) else tuple(given)


class GuardedNode:
    def __init__(
        self,
        name: str,
        body: Body,
        reads: Collection[str],
        writes: Collection[str],
        final: Collection[str] = (),
        mask: Mapping[str, Collection[str]] | None = None,
        resets: Mapping[str, Any] | None = None,
    ) -> None:
        self.__name__, self.func = name, body
        self.reads, self.writes, self.final = as_names(reads), as_names(writes), as_names(final)
        self.mask = {field: as_names(options) for field, options in (mask or {}).items()}
        self.resets = dict(resets or {})
        self._check_names("final", self.final, "writes", self.writes)
        self._check_names("mask", self.mask, "writes", self.writes)
        for options in self.mask.values():
            for option in options:
                if option not in privacy.OPTIONS:
                    hint = did_you_mean(option, privacy.OPTIONS)
                    raise WorkbenchError(f"Cannot mask {option!r}. {hint}")

    def _check_names(
        self, argument: str, fields: Collection[str], declaration: str, declared: Collection[str]
    ) -> None:
        """A misspelt field would switch its guard off."""
        for field in fields:
            if field not in declared:
                raise WorkbenchError(
                    f"The `{argument}` of {self.__name__!r} names {field!r}, which is not in its "
                    f"`{declaration}`. {did_you_mean(field, declared)}"
                )

    def __call__(self, state: Any) -> State:
        state = state if isinstance(state, Mapping) else vars(state)
        is_follow_up = bool(self.resets and state.get("outcome"))
        blanks = deepcopy(self.resets) if is_follow_up else {}
        fresh = ChainMap({name: _unwrapped(blank) for name, blank in blanks.items()}, state)
        is_isolated = setting("isolation")
        # No other field is touched, or `run.reads` would say that the node takes in them all.
        state = {n: fresh[n] for n in (self.reads if is_isolated else fresh) if n in fresh}
        execution = NodeExecution(self._lane(state))
        execution.in_view = {} if is_isolated else state
        with execution.as_current():
            update = {name: self._checked(name, value) for name, value in self.func(state).items()}
            execution.finish(_fingerprint(state, update) if execution.usage.calls else "")
            update |= self._status(execution)
        for name, blank in blanks.items():
            value = update.setdefault(name, blank)
            if isinstance(blank, Overwrite) and not isinstance(value, Overwrite):
                update[name] = Overwrite(value)
        return update

    def _lane(self, state: State) -> str:
        subtask = state.get("subtask")
        return (
            f"{self.__name__} {subtask.get('id')}" if isinstance(subtask, dict) else self.__name__
        )

    def _status(self, execution: NodeExecution) -> State:
        if execution.stopped:
            if "stopped" not in self.writes and not execution.degraded:
                raise GuardError(f"{execution.stopped} The loop was stopped.", "loop")
            note(execution.stopped)
        notes = [privacy.masked(each) for each in execution.notes]
        status = {"notes": notes, "degraded": execution.degraded, "stopped": execution.stopped}
        return {name: value for name, value in status.items() if value and name in self.writes}

    def _checked(self, name: str, value: Any) -> Any:
        if name not in self.writes and setting("isolation"):
            reason = f"{self.__name__!r} wrote {name!r}, and declares only {list(self.writes)}."
            record_guard("isolation", "refused write", reason)
            raise GuardError(reason, "isolation")
        if isinstance(value, Overwrite):
            return Overwrite(self._checked(name, value.value))
        if setting("mask_personal_data"):
            value, kinds = privacy.masked_inside(value, self.mask.get(name, ()))
            if kinds:
                record_guard("personal data", "masked value", f"In {name!r}: {', '.join(kinds)}.")
        limit = setting("condense_over")
        if limit and isinstance(value, str) and len(value) > limit and name not in self.final:
            record_guard("isolation", "condensed", f"{name!r} had {len(value):,} characters.")
            return condensed(value, limit)
        return value


def _unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, Overwrite) else value


def _fingerprint(state: State, update: State) -> str:
    """The same for two passes of a loop between which nothing moved."""
    # Counters and trails change in every pass, even one that makes no progress.
    substance = [
        value for name, value in update.items() if type(value) is not int and name != "messages"
    ]
    if not substance:
        return ""
    if len(repr(substance)) <= LONGEST_LABEL:
        read_only = [value for name, value in state.items() if name not in update]
        substance += [value for value in read_only if isinstance(value, str | dict)]
    return key_of(repr(substance))


def node(
    reads: Collection[str],
    writes: Collection[str],
    final: Collection[str] = (),
    resets: Mapping[str, Any] | None = None,
) -> Callable[[Body], GuardedNode]:
    """Guard a function that mixes code with `Agent.ask`. It sees and writes only these fields.

    Args:
        final: Fields that are final products, and so are never condensed.
        resets: Values that fields go back to, if the state has an `outcome` from an earlier turn.
    """

    def decorate(body: Body) -> GuardedNode:
        all_writes = (*as_names(writes), *STATUS)
        guarded = GuardedNode(body.__name__, body, reads, all_writes, final, resets=resets)
        guarded.__doc__ = body.__doc__
        return guarded

    return decorate
