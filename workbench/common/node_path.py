"""Where a node is, counting the subgraphs around it."""

from typing import Self

SEPARATOR = "/"


class NodePath(str):
    """A node's name, or "outer/inner" inside a subgraph. It is text, and is stored as text."""

    __slots__ = ()

    @property
    def parts(self) -> list[str]:
        return self.split(SEPARATOR)

    @property
    def name(self) -> str:
        """What the graph that holds the node calls it."""
        return self.parts[-1]

    @property
    def top(self) -> Self:
        """The node of the top-level graph that is, or holds, this one."""
        return type(self)(self.parts[0])

    @property
    def parent(self) -> Self:
        """The node that runs this one's subgraph. It is empty for a top-level node."""
        return type(self)(self.rpartition(SEPARATOR)[0])

    @property
    def is_nested(self) -> bool:
        return SEPARATOR in self

    @property
    def ancestors(self) -> list[Self]:
        """The nodes around this one, the nearest first."""
        return [self.parent, *self.parent.ancestors] if self.is_nested else []

    @property
    def aliases(self) -> list[str]:
        """What names this node in a Variant, the closest first."""
        return [str(each) for each in dict.fromkeys([self, self.name, *self.ancestors])]

    def child(self, name: str) -> Self:
        return type(self)(f"{self}{SEPARATOR}{name}" if self else name)
