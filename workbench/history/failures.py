"""A stored failure in words. The name of an error tells something, unless it is one of ours."""

from workbench.errors import ModelUnavailableError, WorkbenchError
from workbench.models.failures import TimedOut


def in_words(message: str) -> str:
    return message.partition(": ")[2] if is_ours(message) else message


def is_ours(message: str) -> bool:
    return message.partition(": ")[0] in _names(WorkbenchError)


def is_outage(message: str) -> bool:
    """Whether the model's server was down, busy or hung, which no change to the graph mends."""
    return message.partition(": ")[0] in _names(ModelUnavailableError) | _names(TimedOut)


def _names(kind: type[Exception]) -> set[str]:
    own = {kind.__name__} if kind.__module__.startswith("workbench.") else set()
    return own.union(*map(_names, kind.__subclasses__()))
