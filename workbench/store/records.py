"""What the store returns.

A *ref* is a value that has not been read yet: give it to `Values.get`. Equal refs are equal values.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
RunStatus = Literal["paused", "running", "waiting", "finished", "failed"]
RequestKind = Literal["thread", "task", "trial"]
RequestState = Literal["queued", "running", "waiting", "done", "dead"]


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    id: str
    name: str | None = None
    created: float
    parent: str | None = None  # the run that this one was forked from or follows
    forked_at: int | None = None
    owner: str | None = None  # the run or experiment that it is hidden under and deleted with
    shape: str  # ref: the graph's structure
    setup: dict[str, str]  # {part: ref}: input, config, context
    variant: str  # ref
    repeat: int = 0
    status: RunStatus
    step: int
    position: str  # ref: next nodes, questions, answers, output
    revision: int  # tells a driver that another moved the run


@dataclass(frozen=True, kw_only=True)
class CheckpointRecord:
    run: str
    ns: str  # LangGraph's namespace: empty, or that of a subgraph
    id: str
    parent: str | None
    step: int
    body: str  # ref: versions and metadata
    channels: dict[str, str]  # {channel: ref}


@dataclass(frozen=True, kw_only=True)
class WriteRecord:
    """What a task wrote to one channel, as LangGraph keeps it with a checkpoint."""

    run: str
    ns: str
    checkpoint: str
    task: str
    position: int
    step: int
    path: str
    channel: str
    value: str  # ref


class Place(NamedTuple):
    """Where in a run something happened."""

    run: str
    step: int
    node: str = ""  # "outer/inner" inside a subgraph
    task: str = ""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Something that happened in a run."""

    id: int
    run: str
    step: int
    node: str
    task: str
    time: float  # when it ended
    inherited: bool  # it happened in a run that this one was forked from


@dataclass(frozen=True, kw_only=True)
class StepRecord(Entry):
    """One execution of one node, or an edit."""

    status: str  # finished, failed, waiting, stopped or edited
    seconds: float | None
    error: str | None
    traceback: str | None
    # {field: ref} that a node got, where the checkpoint does not tell, or that an edit replaced
    input: dict[str, str] | None
    writes: dict[str, str]  # {field: ref}
    routes: list[str]  # the next nodes; of an edit, the tasks it rerouted
    gotos: int  # how many of those the node chose itself
    dropped: dict[str, str]  # {key: ref} that it returned and LangGraph ignored
    address: str | None  # names the execution, and unlike `task` is the same in a fork


class Counted:
    """A model call, or several, with the tokens that the server counted."""

    input_tokens: int | None
    output_tokens: int | None

    @property
    def tokens(self) -> int | None:
        """In and out. None if either is unknown."""
        return None if None in (self.input_tokens, self.output_tokens) else self.known_tokens

    @property
    def known_tokens(self) -> int:
        """In and out, as far as they are known."""
        return (self.input_tokens or 0) + (self.output_tokens or 0)


@dataclass(frozen=True, kw_only=True)
class CallRecord(Entry, Counted):
    """One model call. Its texts are read from the store each time that they are asked for."""

    model: str
    key: str | None  # hash of the request, where its body was seen
    input_tokens: int | None
    output_tokens: int | None
    seconds: float
    model_seconds: float | None
    source: str  # live, cache or recording
    finish: str  # stop, length, error or aborted
    error: str | None
    details: Json  # whatever else the model hook keeps about the call
    read: Callable[[str], Any] = field(repr=False, compare=False)

    @property
    def request(self) -> Json:
        """The body as sent, with its messages."""
        request: Json = self.read("request")
        return request

    @property
    def request_ref(self) -> Any:
        """The request as it is stored: its ref, or itself if it is small."""
        return self.read("request_ref")

    @property
    def response(self) -> Json | None:
        """The whole answer, as if it had not been streamed."""
        response: Json | None = self.read("response")
        return response

    @property
    def reply(self) -> str:
        return str(self.read("reply"))


@dataclass(frozen=True, kw_only=True)
class ExperimentRecord:
    id: str
    name: str | None = None
    created: float
    fingerprint: str  # finds an unfinished one to go on with
    plan: str  # ref: cases, variants, scorers' names, repeats
    status: str = "unfinished"
    owner: str | None = None  # the run or experiment that it is hidden under and deleted with


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    """One run of an experiment."""

    experiment: str
    variant: str
    case: int
    repeat: int
    run: str
    result: Json | None = None  # scores and totals, once it has ended
    output: str | None = None  # ref: what was scored


def judging(run: str) -> str:
    """What a scorer's own model calls are filed under. They are no part of the run's cost."""
    return f"{run}/scorers"


@dataclass(frozen=True, kw_only=True)
class RequestFigures:
    """The totals of a request that has ended."""

    success: bool
    tokens: int | None
    tool_calls: int = 0
    tool_failures: int = 0
    loops_stopped: int = 0
    writes: int = 0


@dataclass(frozen=True, kw_only=True)
class RequestRecord:
    """Something that the service has accepted. Its id is its run's."""

    run: str
    kind: RequestKind
    pipeline: str
    environment: str
    arm: str = "main"  # or "canary"
    queue: str = "default"
    priority: str = "normal"
    key: str | None = None  # the idempotency key, or a thread and the request that this follows
    thread: str | None = None
    state: RequestState = "queued"
    round: int = 0  # goes up with each answer and retry
    failures: int = 0
    error: str | None = None  # a kind of failure that is safe to tell a caller
    seconds: float = 0
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    figures: RequestFigures | None = None


class NodeTime(NamedTuple):
    pipeline: str
    node: str
    seconds: float | None  # the mean
