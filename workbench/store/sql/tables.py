"""The tables that hold runs. Any change here needs a migration.

A *ref* is what `Values.put` returns: a small value itself, or the hash of a row in `blobs`.
Requests, responses and the data of events are a dict where they are small, and otherwise a ref.
"""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)

from workbench.store.encoding import secrets

metadata = MetaData()


def as_text(value: str) -> str:
    """Databases refuse NUL and lone surrogates, so spell them out."""
    return value.replace("\0", r"\x00").encode(errors="backslashreplace").decode()


class AnyText(TypeDecorator[str]):
    """Text from a user or a model."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and as_text(value)


class SealedText(TypeDecorator[str]):
    """Text that may hold a secret. JSON columns and blobs are sealed too."""

    impl = AnyText
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and secrets.sealed(value)

    def process_result_value(self, value: str | None, dialect: object) -> str | None:
        return value and secrets.unsealed(value)


runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", AnyText),
    Column("created", Float, nullable=False),
    Column("parent", String),  # the run that this one was forked from or follows
    Column("forked_at", Integer),
    Column("shape", SealedText, nullable=False),  # ref: the graph's nodes, edges and fields
    Column("setup", JSON, nullable=False),  # {part: ref}: input, config, context
    Column("variant", SealedText, nullable=False),  # ref
    Column("repeat", Integer, nullable=False),
    Column("status", String, nullable=False),
    Column("step", Integer, nullable=False),
    Column("position", SealedText, nullable=False),  # ref: next nodes, questions, answers, output
    Column("revision", Integer, nullable=False),  # tells a driver that another moved the run
    Column("owner", String),  # the run or experiment that it is hidden under and deleted with
    Index("runs_by_parent", "parent"),
)

# A fork reads its past from its ancestors' rows: those of `source` before step `until`.
pasts = Table(
    "pasts",
    metadata,
    Column("run", String, primary_key=True),
    Column("source", String, primary_key=True),
    Column("until", Integer, nullable=False),
)

blobs = Table(
    "blobs",
    metadata,
    Column("hash", String, primary_key=True),
    Column("base", String),  # the blob that `data` was compressed against
    Column("data", LargeBinary, nullable=False),
    Column("parts", LargeBinary),  # the hashes of the blobs it refers to, which `base` does not
)

# LangGraph's own savers have tables named "checkpoints" and "writes", maybe in the same database.
checkpoints = Table(
    "workbench_checkpoints",
    metadata,
    Column("run", String, primary_key=True),
    Column("ns", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("parent", String),
    Column("step", Integer, nullable=False),
    Column("body", SealedText, nullable=False),  # versions and metadata, as the codec writes them
    Column("channels", JSON, nullable=False),  # {channel: ref}
    Index("checkpoints_by_step", "run", "step"),
)

writes = Table(
    "workbench_writes",
    metadata,
    Column("run", String, primary_key=True),
    Column("ns", String, primary_key=True),
    Column("checkpoint", String, primary_key=True),
    Column("task", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("step", Integer, nullable=False),
    Column("path", String, nullable=False),
    Column("channel", String, nullable=False),
    Column("value", SealedText, nullable=False),  # ref
)


def _journal(name: str, *columns: Column) -> Table:  # type: ignore[type-arg]
    """A table of things that happened in a run."""
    return Table(
        name,
        metadata,
        Column("id", Integer, primary_key=True),
        Column("run", String, nullable=False),
        Column("step", Integer, nullable=False),
        Column("node", String, nullable=False),  # "outer/inner" inside a subgraph
        Column("task", String, nullable=False),
        Column("time", Float, nullable=False),
        Column("inherited", Boolean, nullable=False, default=False),  # copied by a fork
        *columns,
        Index(f"{name}_by_step", "run", "step"),
    )


steps = _journal(
    "steps",
    Column("status", String, nullable=False),
    Column("seconds", Float),
    Column("error", SealedText),
    Column("traceback", SealedText),
    # {field: ref} that a node got, where the checkpoint does not tell, or that an edit replaced
    Column("input", JSON),
    Column("writes", JSON, nullable=False),  # {field: ref}
    Column("routes", JSON, nullable=False),  # the next nodes; of an edit, the tasks it rerouted
    Column("gotos", Integer, nullable=False),  # how many of those the node chose itself
    Column("dropped", JSON, nullable=False),  # {key: ref} that it returned and LangGraph ignored
    Column("address", String),  # names the execution, and is the same in a fork
)

calls = _journal(
    "calls",
    Column("model", String, nullable=False),
    Column("key", String),  # hash of the request; missing for models other than Ollama's
    Column("request", JSON, nullable=False),  # the body as sent, with its messages
    Column("response", JSON),  # Ollama's whole answer, as if it had not been streamed
    Column("reply", SealedText, nullable=False),
    Column("input_tokens", Integer),
    Column("output_tokens", Integer),
    Column("seconds", Float, nullable=False),
    Column("model_seconds", Float),
    Column("source", String, nullable=False),
    Column("finish", String, nullable=False),
    Column("error", SealedText),
    Column("details", JSON),  # whatever else the seam keeps about the call
    Column("reply_ref", Text),  # in place of a `reply` that is long, or that a database refuses
)

events = _journal(
    "events",
    Column("kind", String, nullable=False),
    Column("data", JSON, nullable=False),
    Column("value", SealedText),  # ref: a typed value, such as a tool's whole result
)

replies = Table(
    "replies",
    metadata,
    Column("key", String, primary_key=True),
    Column("response", JSON, nullable=False),
)

experiments = Table(
    "experiments",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", AnyText),
    Column("created", Float, nullable=False),
    Column("fingerprint", String, nullable=False),  # finds an unfinished one to go on with
    Column("plan", SealedText, nullable=False),  # ref: cases, variants, scorers' names, repeats
    Column("status", String, nullable=False),
    Column("owner", String),
)

trials = Table(
    "trials",
    metadata,
    Column("experiment", String, primary_key=True),
    Column("variant", AnyText, primary_key=True),
    Column("case", Integer, primary_key=True),
    Column("repeat", Integer, primary_key=True),
    Column("run", String, nullable=False),
    Column("result", JSON(none_as_null=True)),  # scores and totals, once it has ended
    Column("output", SealedText),  # ref: what was scored
)

# What a person made of an output, which holds wherever that case gets that output again.
judgements = Table(
    "workbench_judgements",
    metadata,
    Column("kind", String, primary_key=True),  # rating, mark or choice
    Column("case", String, primary_key=True),
    Column("output", String, primary_key=True),  # of a choice, two with a space between
    Column("value", Integer, nullable=False),
)

# What the service has accepted. Redis only tells workers to look here.
requests = Table(
    "requests",
    metadata,
    Column("run", String, primary_key=True),
    Column("kind", String, nullable=False),  # "thread", "task" or an experiment's "trial"
    Column("pipeline", String, nullable=False),
    Column("arm", String, nullable=False),  # "main" or "canary"
    Column("queue", String, nullable=False),
    Column("priority", String, nullable=False),
    Column("environment", String, nullable=False),
    Column("key", AnyText),  # the idempotency key, or a thread and its turn
    Column("thread", AnyText),
    Column("state", String, nullable=False),  # queued, running, waiting, done or dead
    Column("round", Integer, nullable=False),  # goes up with each answer and retry
    Column("failures", Integer, nullable=False),
    Column("error", String),  # a kind of failure that is safe to tell a caller
    Column("seconds", Float, nullable=False),
    Column("created", Float, nullable=False),
    Column("updated", Float, nullable=False),
    Column("figures", JSON),  # totals, once it has ended
    Index("requests_by_key", "key", unique=True),
    Index("requests_by_thread", "thread"),
    Index("requests_by_state", "state", "updated"),
)

# The tables that hold a run's steps, which its forks share.
PARTS = (checkpoints, writes, steps, calls, events)
# The columns that may hold a ref, and those that hold a dict of them. A blob that is not reached
# from one of these is deleted.
REFS = {
    runs: ("shape", "variant", "position"),
    writes: ("value",),
    calls: ("request", "response", "reply_ref"),
    events: ("data", "value"),
    replies: ("response",),
    experiments: ("plan",),
    trials: ("output",),
}
REFS_BY_NAME = {
    runs: ("setup",),
    checkpoints: ("channels",),
    steps: ("input", "writes", "dropped"),
}
