"""The guards that stand around a node: isolation, masking, condensing, budgets and loops."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from typing import Any

from langgraph.types import Overwrite

from workbench.agents import privacy
from workbench.agents.language import condensed
from workbench.agents.work import WORK, GuardError, Work, guarded, setting
from workbench.models.request import key_of

State = dict[str, Any]
Body = Callable[[State], State]
# If a node declares these, its guards fill them in, for routers and the outcome to read.
STATUS = ("notes", "degraded", "stopped")
LONGEST_LABEL = 40  # Different items can rightly get the same label, and that is no loop.


class GuardedNode:
    def __init__(
        self,
        name: str,
        body: Body,
        reads: Collection[str],
        writes: Collection[str],
        final: Collection[str] = (),
        mask: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        self.__name__, self.func = name, body
        self.reads, self.writes = tuple(reads), tuple(writes)
        self.final, self.mask = final, mask or {}
        self.clears: State = {}  # what it resets if the blackboard has an earlier `outcome`

    def __call__(self, state: Any) -> State:
        state = state if isinstance(state, Mapping) else vars(state)
        cleared = deepcopy(self.clears) if state.get("outcome") else {}
        state = {**state, **{k: getattr(v, "value", v) for k, v in cleared.items()}}
        if setting("isolation"):
            state = {name: state[name] for name in self.reads if name in state}
        subtask = state.get("subtask")
        work = Work(self.__name__ + (f" {subtask.get('id')}" if isinstance(subtask, dict) else ""))
        if not setting("isolation"):
            work.in_view = state
        token = WORK.set(work)
        try:
            update = {name: self._checked(name, value) for name, value in self.func(state).items()}
            # Counters and trails change in every pass, even one that makes no progress.
            substance = [v for k, v in update.items() if type(v) is not int and k != "messages"]
            if len(repr(substance)) <= LONGEST_LABEL and substance:
                substance += [
                    v for k, v in state.items() if isinstance(v, str | dict) and k not in update
                ]
            work.close(key_of(repr(substance)) if work.calls and substance else "")
        finally:
            WORK.reset(token)
        if work.stopped:
            if "stopped" not in self.writes and not work.degraded:
                raise GuardError(f"{work.stopped} The loop was stopped.", "loop")
            work.note(work.stopped)
        status: State = {"notes": privacy.masked(work.notes)[0], "degraded": work.degraded}
        status["stopped"] = work.stopped
        update |= {name: value for name, value in status.items() if value and name in self.writes}
        for name, blank in cleared.items():
            value = update.setdefault(name, blank)
            if isinstance(blank, Overwrite) and not isinstance(value, Overwrite):
                update[name] = Overwrite(value)
        return update

    def _checked(self, name: str, value: Any) -> Any:
        if name not in self.writes and setting("isolation"):
            reason = f"{self.__name__!r} wrote {name!r}, and declares only {list(self.writes)}."
            guarded("isolation", "refused write", reason)
            raise GuardError(reason, "isolation")
        if isinstance(value, Overwrite):
            return Overwrite(self._checked(name, value.value))
        if setting("mask_personal_data"):
            value, kinds = privacy.masked(value, self.mask.get(name, ()))
            if kinds:
                guarded("personal data", "masked value", f"In {name!r}: {', '.join(kinds)}.")
        limit = setting("condense_over")
        if limit and isinstance(value, str) and len(value) > limit and name not in self.final:
            guarded("isolation", "condensed", f"{name!r} had {len(value):,} characters.")
            return condensed(value, limit)
        return value


def node(
    reads: Collection[str],
    writes: Collection[str],
    final: Collection[str] = (),
    resets: Mapping[str, Any] | None = None,
) -> Callable[[Body], GuardedNode]:
    """Guard a function that mixes code with `Agent.ask`. It sees and writes only these fields."""

    def decorate(body: Body) -> GuardedNode:
        made = GuardedNode(body.__name__, body, reads, (*writes, *STATUS), final)
        made.__doc__ = body.__doc__
        made.clears = dict(resets or {})
        return made

    return decorate
