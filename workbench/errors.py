"""What the workbench raises and warns of."""

from collections.abc import Iterable
from difflib import get_close_matches


class WorkbenchError(Exception):
    """A request that cannot be met. The message says what happened and what to do."""


class ModelError(WorkbenchError):
    """A model call failed: the model is missing, the prompt is too long, or time ran out."""


class ModelUnavailableError(ModelError, ConnectionError):
    """Ollama is down or too busy. The same call may succeed later."""


class RunBusyError(WorkbenchError):
    """Something else, in this process or another, is driving the run."""


class HeldError(WorkbenchError):
    """A rehearsal was about to act on the world, and did not. The message has lines to paste."""

    def __str__(self) -> str:
        return "\n\n".join(self.args)


class StoreError(WorkbenchError):
    """The store cannot be read or written. It is left as it was."""


class WorkbenchWarning(UserWarning):
    """The work goes on, but not quite as you might expect."""


def did_you_mean(name: object, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or else lists them."""
    known = list(names)
    by_lower_case = {each.lower(): each for each in known}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from {', '.join(map(repr, known))}." if known else "There are none."
