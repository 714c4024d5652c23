"""What a run may reuse from earlier runs, and what it may do. `rehearsal/` carries it out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from workbench.errors import WorkbenchError
from workbench.store.records import CallRecord, Json

Stub = Callable[..., Any]
RunIds = Callable[[], Iterable[str]]  # asked anew each time, since more arms of a case may start


class Permissions:
    """What the user has decided for the rehearsals of a bench. They may decide more at any time."""

    def __init__(
        self,
        allow: Iterable[str] | bool = (),
        stubs: Mapping[str, Stub] | None = None,
        replay_tools: bool = True,
    ) -> None:
        self.allow = checked_names(allow)
        self.stubs = checked_stubs(stubs or {})
        self.replay_tools = replay_tools

    def allows(self, *names: str) -> bool:
        return self.allow is True or any(name in self.allow for name in names)


class Names(list[str]):
    def __iadd__(self, more: Iterable[str]) -> Self:  # type: ignore[override,misc]
        checked_names(more := more if isinstance(more, str) else list(more))
        return super().__iadd__(more)


def checked_names(allow: object) -> list[str] | Literal[True]:
    if isinstance(allow, bool):
        return allow or Names()
    if isinstance(allow, Iterable) and not isinstance(allow, str):
        names = Names(allow)
        if all(isinstance(name, str) for name in names):
            return names
    raise WorkbenchError(
        f'allow takes the names of tools and nodes, as in ["get_order"], or True. '
        f"It got {allow!r:.80}."
    )


def checked_stubs(stubs: object) -> dict[str, Stub]:
    if isinstance(stubs, Mapping) and all(
        isinstance(name, str) and callable(stub) for name, stub in stubs.items()
    ):
        return dict(stubs)
    raise WorkbenchError(
        'stubs takes a function for each name, as in {"refund": lambda **arguments: "Done."}. '
        f"It got {stubs!r:.80}."
    )


@dataclass(frozen=True)
class CallEdit:
    """Other messages for one call of a fork, and for no other call."""

    step: int
    lane: str
    key: str  # of the request as the node makes it, so that the fork may have another Variant
    messages: list[Json]

    @property
    def place(self) -> tuple[int, str, str]:
        return self.step, self.lane, self.key

    @classmethod
    def of(cls, call: CallRecord, messages: list[Json]) -> "CallEdit":
        """For the call that stands where the stored `call` stood."""
        key = call.details.get("own_key") or call.key or ""
        return cls(call.step, call.details.get("lane", ""), key, messages)


@dataclass(frozen=True)
class Policy:
    """A run gets one when it is opened. The default is that of a real run."""

    permissions: Permissions | None = None  # With these, the run is a rehearsal.
    # The runs whose tool results it gets, the first preferred. By default, its ancestors.
    earlier: RunIds | None = None
    # Arms of another graph. A result of theirs holds only for the very same tool object.
    rivals: RunIds = list
    # Replies and tool results come from the earlier runs alone. Any other call raises NotStored.
    replay_only: bool = False
    runs_tools: bool = False  # With `replay_only`: a new tool call is decided as in any fork.
    any_code: bool = False  # A tool's result is replayed even if its function has changed.
    # Above 0, every call has a temperature above 0, and the seed and cached reply of this number.
    sample: int = 0
    notes_acts: bool = False  # of a real run: whether a node that reaches outside leaves an event
    took_over: bool = False  # of a real fork: it does not repeat a tool call that succeeded
    edits: tuple[CallEdit, ...] = ()
    # Runs with the same value share the replies of a server that cannot name its weights.
    # By default, a run shares with its forks.
    sharing: str = ""
    slots: int | None = None  # calls at once, in place of each server's own number


@dataclass(frozen=True)
class Hold:
    """Something that a rehearsal was about to do, and has not done."""

    kind: Literal["tool", "node"]
    name: str  # what `allow` and `stubs` call it
    node: str
    action: str  # "call refund(order=7)", "write to orders.txt"
    place: str  # tells it from every other in the run, for a decision on it alone
    reason: str = ""  # why an earlier result would not do, if there is one

    def __str__(self) -> str:
        return f"Node {self.node!r} was about to {self.action}. {self.reason}".strip()

    def advice(self, others: Iterable[str] = ()) -> str:
        """Two lines, of which to paste one. `others` are more tools that await a decision."""
        names = [self.name, *others]
        stub = 'lambda *args, **kwargs: "Done."' if self.kind == "tool" else "lambda state: {}"
        return (
            f"bench.allow += [{self.name!r}]  # if it is safe to run again\n"
            f"bench.stubs |= dict.fromkeys({names!r}, {stub})  # or else"
        )
