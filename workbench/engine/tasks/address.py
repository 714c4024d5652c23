"""The name of one execution of a node. Unlike a task's id, it is the same in a fork.

"2:research > 1:search[0]" is the first Send to `search`, in step 1 of the subgraph that `research`
ran in step 2. In a node's later calls of a subgraph, the steps read "1.1:", "2.1:" and so on.
"""

import re
from typing import NamedTuple, Self

_SEPARATOR = " > "
_PART = re.compile(r"(?:(\d+)\.)?(-?\d+):(.*?)(?:\[(\d+)\])?", re.DOTALL)


class Part(NamedTuple):
    call: int  # of a subgraph, by the node around it
    step: int
    name: str
    number: int | None  # of a Send, or of a call of a `@task`

    def __str__(self) -> str:
        call = f"{self.call}." if self.call else ""
        return f"{call}{self.step}:{self.name}" + (
            "" if self.number is None else f"[{self.number}]"
        )


class Address(tuple[Part, ...]):
    __slots__ = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        matches = filter(None, map(_PART.fullmatch, text.split(_SEPARATOR)))
        return cls(
            Part(int(call or 0), int(step), name, None if number is None else int(number))
            for call, step, name, number in (match.groups() for match in matches)
        )

    def __str__(self) -> str:
        return _SEPARATOR.join(map(str, self))

    def holds(self, other: Self) -> bool:
        return len(other) > len(self) and other[: len(self)] == self

    def precedes(self, other: Self) -> bool:
        """Whether `other` ran later in the same graph or subgraph, and so may depend on this."""
        for ours, theirs in zip(self, other, strict=False):
            if ours != theirs:
                return (ours.call, ours.step) < (theirs.call, theirs.step)
        return False
