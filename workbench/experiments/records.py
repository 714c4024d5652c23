"""What is stored of an experiment. A field with a default may be missing from an older store."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, field_validator

from workbench.history.frames import total
from workbench.store.encoding.secrets import with_settings, without_secrets
from workbench.store.records import Counted, TrialRecord
from workbench.variant.record import OverrideKey

JUDGEMENTS = ("rating", "marked_right")  # a person's, as fields of a Trial and as metrics


class ScorerTraits(BaseModel):
    """What is known of a scorer once its function is gone."""

    lower_is_better: bool = False
    judge: bool = False  # a model gives the score
    field: str | None = None  # of a label scorer: the output's field that holds the label
    expected: str | None = None  # and the case's column that holds the right one
    match: str | None = None  # of a scorer of tool calls, which has `expected` too


class Design(BaseModel):
    """What an experiment was asked to run."""

    cases: list[dict[str, Any]]
    variants: dict[str, dict[str, Any]]  # each with its overrides. The first is the baseline.
    scorers: dict[str, ScorerTraits]
    repeats: int
    node: str | None
    input_keys: list[str]  # for each case. Cases with equal inputs have equal keys.
    stop_early: bool = False
    notes: list[str] = []  # what could not be checked when it went on after an interruption

    @field_validator("variants")
    @classmethod
    def _hide_secrets(cls, variants: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """They are only shown. Each run has its own Variant."""
        return {name: with_settings(each, without_secrets) for name, each in variants.items()}

    @property
    def runs(self) -> int:
        """How many there are if it goes through every case."""
        return len(self.cases) * len(self.variants) * self.repeats

    def as_data(self) -> dict[str, Any]:
        """Unlike `model_dump`, this leaves the values in cases and variants as they are."""
        # An unfinished experiment is found by this data, so a newer field shows only if it is set.
        scorers = {
            name: each.model_dump(exclude=None if each.match else {"match"})
            for name, each in self.scorers.items()
        }
        return dict(self) | {"scorers": scorers}


class Usage(Counted, BaseModel):
    """The calls of one node to one model, either all sent or all answered from the store."""

    node: str
    model: str
    live: bool
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    model_seconds: float | None


class Result(BaseModel):
    """The totals and scores of one run, or of all the turns of a conversation, as it ended."""

    status: str
    message: str | None
    outcome: str | None  # as the run reported it
    seconds: float
    uncached_seconds: float  # what it would have taken with no cache
    usage: list[Usage]
    nodes: int
    failed_nodes: int
    tool_calls: int
    retries: int
    cut: int  # replies that were cut off or aborted
    sampled: bool | None  # None if it called no model, or there are no repeats to warn of
    used: list[OverrideKey]
    requests_key: str = Field(alias="requests")
    output_key: str = Field(alias="result")
    asked: str | None = None  # the key of what it asked its models, if it was seen to ask
    scores: dict[str, bool | float | None] = {}  # None where a scorer does not apply
    errors: dict[str, str] = {}  # of scorers
    reasons: dict[str, str] = {}
    wasted: list[Usage] = []  # spent on attempts that an interruption or an outage cut short
    refused: bool = False  # one of its requests kept failing while the server answered others
    unseen: bool = False  # it made a model call that could not be counted
    notices: dict[str, str] = {}  # the message of one for each topic
    revision: int | None = None  # of the run, which tells whether it has been changed since
    last_step: int = 0
    echoed: list[str] = []  # the output's fields that came from the input, unwritten
    overwritten: list[str] = []  # the input's fields that a node did write
    fields_read: list[str] = []  # the output's fields that any scorer looked up
    echoes_read: dict[str, list[str]] = {}  # by scorer, the echoed fields that it read
    leaks: dict[str, list[str]] = {}  # by scorer, those among them that decided its score
    rewrote_case: list[OverrideKey] = []  # replacements that changed the case's own text
    turns: int = 1
    capped: bool = False  # its user had more to say when the conversation reached its cap
    settings: list[str] = []  # the keys of `configurable` that it was seen to ask for

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)

    @property
    def succeeded(self) -> bool:
        """A pipeline that reports itself degraded or failed has not succeeded."""
        return self.status == "finished" and self.outcome not in ("degraded", "failed")

    @property
    def spent(self) -> list[Usage]:
        """What was really sent to a model."""
        return [part for part in self.usage if part.live] + self.wasted


@dataclass(frozen=True)
class Score:
    """What one scorer made of one run."""

    value: bool | float | None = None  # None if the scorer does not apply, or if it has an error
    reason: str | None = None
    error: str | None = None
    fields_read: frozenset[str] = frozenset()  # of the output
    columns_read: frozenset[str] = frozenset()  # of the case, as `plain` spells them


class TrialKey(NamedTuple):
    variant: str
    case: int
    repeat: int

    @classmethod
    def of(cls, record: TrialRecord) -> "TrialKey":
        return cls(record.variant, record.case, record.repeat)


@dataclass(frozen=True)
class Trial:
    """One variant on one case, once it has ended."""

    variant: str
    case: int
    repeat: int
    run: str  # of its last turn
    result: Result
    rating: int | None = None
    marked_right: bool | None = None

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.variant, self.case, self.repeat)


def tokens(usage: list[Usage]) -> int | None:
    """In and out. Unknown if any part is."""
    count: int | None = total(part.tokens for part in usage)
    return count


def known_tokens(usage: Iterable[Counted]) -> int:
    return sum(part.known_tokens for part in usage)
