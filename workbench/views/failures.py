"""A stored failure in words. The name of an error tells something, unless it is one of ours."""

import re

from workbench.errors import WorkbenchError

_NAME = re.compile(r"\b(\w+): ")


def in_words(message: str) -> str:
    ours = _names(WorkbenchError)
    return _NAME.sub(lambda name: "" if name[1] in ours else name[0], message)


def is_of(kind: type[Exception], message: str) -> bool:
    return not _names(kind).isdisjoint(_NAME.findall(message))


def _names(kind: type[Exception]) -> set[str]:
    own = {kind.__name__} if kind.__module__.startswith("workbench.") else set()
    return own.union(*map(_names, kind.__subclasses__()))
