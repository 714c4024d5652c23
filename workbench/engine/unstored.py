"""What a run lacks after a restart, because it could not be stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from workbench.errors import WorkbenchError
from workbench.history.history import History


def of_fields(history: History, step: int) -> Iterator[str]:
    for name, ref in history.refs(step).items():
        history.values.get(ref, lost := list[str]())
        if lost:
            yield (
                f"Field {name!r} held a {lost[0]}, which did not survive the restart: it could "
                "not be stored, or its class is not defined here. Use run.edit() to set it."
            )


def shared(fork: History) -> Iterator[str]:
    """What cannot be stored cannot be copied either."""
    codec = fork.values.codec
    for name, ref in fork.refs(fork.step).items() if codec.live else ():
        codec.dumps(fork.values.get(ref), kinds := list[str]())
        if kinds:
            yield (
                f"Field {name!r} holds a {kinds[0]}, which cannot be copied. The fork shares it "
                "with the original, so a change that one makes to it shows in both."
            )


def setup(history: History, given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's input, config and context: those `given` live, or else their stored copies."""
    parts = dict(given)
    for part in {"input", "config", "context"} - parts.keys():
        parts[part] = history.setup(part, lost := list[str]())
        if lost and part != "input":
            raise WorkbenchError(
                f"This run's {part} held a {lost[0]}, which could not be stored. Give it "
                f"again: bench.open({history.id!r}, graph, {part}=...)."
            )
    return parts
