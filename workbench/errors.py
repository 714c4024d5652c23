"""What the workbench raises and warns of."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class WorkbenchError(Exception):
    """A request that cannot be met. The message says what happened and what to do."""

    @property
    def _render_traceback_(self) -> Callable[[], list[str]]:
        """IPython shows just the message, unless the traceback leads into the user's code."""
        if _began_elsewhere(self):
            raise AttributeError("_render_traceback_")  # IPython then does as it always does.
        return lambda: [str(self)]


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


def _began_elsewhere(error: BaseException) -> bool:
    """Whether it was raised by other code than ours, or for an error of other code."""
    if not type(error).__module__.startswith("workbench."):
        return True
    if isinstance(error, ModelError):  # It may have the traceback of a model's client.
        return False
    if error.__cause__:
        return _began_elsewhere(error.__cause__)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and not frames[-1].f_globals.get("__name__", "").startswith("workbench.")


def did_you_mean(name: object, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or else lists them."""
    known = list(names)
    by_lower_case = {each.lower(): each for each in known}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from {', '.join(map(repr, known))}." if known else "There are none."


def in_words(faults: Iterable[Mapping[str, Any]], *, skip: int = 0) -> str:
    """The first few of pydantic's `error.errors()`, as in "items.0.price: Field required."

    `skip` leaves out the first parts of each place, which the caller names in its own words.
    """
    described = []
    for fault in list(faults)[:3]:
        place = ".".join(map(str, fault["loc"][skip:]))
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        described.append(f"{place}: {cause}" if place else cause)
    return "; ".join(described) + "."
