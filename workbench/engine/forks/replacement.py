"""Writes that stand in for a node's execution, as a Command that the node might have returned."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from langgraph.types import Command

from workbench.engine.setups import Replacements
from workbench.engine.tasks import internals
from workbench.engine.tasks.execution import RESULT_FIELD
from workbench.history.history import History
from workbench.store.records import StepRecord


def writes_of(history: History, execution: StepRecord) -> Command[Any]:
    """What a finished execution wrote, and where it chose to go, with its Sends' payloads."""
    saved = history.store.writes.of(history.id, step=execution.step)
    own = sorted((w for w in saved if w.task == execution.task), key=lambda w: w.position)
    sends = (history.values.get(w.value) for w in own if w.channel == internals.SENDS)
    is_send = [w.channel == internals.SENDS for w in own if internals.is_route(w.channel)]
    # A subgraph without a checkpointer saves no writes, and there only the names are known.
    is_send = is_send or [False] * execution.gotos
    chosen = zip(execution.routes[: execution.gotos], is_send, strict=False)
    goto = [next(sends) if sent else node for node, sent in chosen]
    return Command(update=history.read(execution.writes), goto=goto)


def writing(
    writes: Mapping[str, Mapping[str, Any] | Command[Any]],
) -> Replacements:
    """With the names of channels, which differ from the journal's for the result of a `@task`."""
    commands = {}
    for address, written in writes.items():
        command: Command[Any] = written if isinstance(written, Command) else Command(update=written)
        update = dict(command.update or {})
        if RESULT_FIELD in update:
            update[internals.RESULT] = update.pop(RESULT_FIELD)
        command = Command(update=update, goto=command.goto)
        commands[address] = partial(internals.with_writes, command=command)
    return commands
