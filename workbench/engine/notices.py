"""A run's warnings. Each is stored with the run, and the user is warned of it once."""

from collections.abc import Iterator

from workbench.errors import WorkbenchError
from workbench.history.frames import overrides_used
from workbench.history.history import History
from workbench.store.events import Notice, PromptEvent
from workbench.store.records import Place
from workbench.variant.record import each_override


class Notices:
    def __init__(self, history: History, *, silent: bool) -> None:
        self.pending: list[str] = []  # those that the user has yet to be warned of
        self._history, self._silent = history, silent
        self._given: set[str] = set()

    def add(self, notice: Notice, step: int) -> None:
        if notice.message not in self._given:
            self._given.add(notice.message)
            if not self._silent:
                self.pending.append(notice.message)
            self._history.store.events.add(Place(self._history.id, step), notice)


def unused_overrides(history: History) -> Iterator[str]:
    if not (overrides := list(each_override(history.variant.overrides()))):
        return
    used = overrides_used(history.calls(), history.events(PromptEvent))
    ran = {each.node for each in history.executions()}
    not_reached = dict(history.structure.walk()).keys() - ran
    cure = "Check the spelling."
    if forked_at := history.origin.forked_at:
        cure += f" It applies only after step {forked_at}, where this fork began."
    for override in overrides:
        if override.key not in used and override.node not in not_reached:
            yield f"The run never used its override {override.words}. {cure}"


def unstorable_fields(history: History) -> Iterator[str]:
    for name, kind in list(history.values.unstored.items()):
        if not name.startswith("__"):
            yield (
                f"Field {name!r} holds a {kind}, which cannot be stored. The run goes on, but "
                "that value will not survive a restart."
            )


def refuse_lost_fields(history: History, step: int) -> None:
    for name, ref in history.refs(step).items():
        history.values.get(ref, lost := list[str]())
        if lost:
            raise WorkbenchError(
                f"Field {name!r} held a {lost[0]}, which did not survive the restart: it could "
                "not be stored, or its class is not defined here. Use run.edit() to set it."
            )
