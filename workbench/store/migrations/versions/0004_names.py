"""Names that LangGraph's own savers do not use, and all that earlier formats left unsaid.

From here on, a text may hold a secret's seal.
"""

import json
import re
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from workbench.store.blobs import SMALL, Blobs, is_stored
from workbench.store.encoding.codec import Codec
from workbench.store.encoding.fingerprint import value_key

revision = "0004"
down_revision = "0003"

_NUMBER_OF_A_SEND = re.compile(r"~__pregel_push.*, (\d+), \d+")


def upgrade() -> None:
    store = _Store(context.config.attributes["blobs"])
    _number_forks(store)
    _address_steps(store)
    _give_tool_calls_a_source(store)
    _report_outcomes(store)
    for experiment in store.rows("experiments"):
        _complete(store, experiment)
    op.drop_column("trials", "rating")
    for name in ("checkpoints", "writes"):
        op.rename_table(name, f"workbench_{name}")
        if op.get_bind().dialect.name == "postgresql":  # There an index takes up a name too.
            op.execute(f"ALTER INDEX {name}_pkey RENAME TO workbench_{name}_pkey")


class _Store:
    """The tables as format 0003 has them. Values are cut as JSON, so no class is needed."""

    def __init__(self, blobs: Blobs) -> None:
        self.blobs, self.db, self._metadata = blobs, op.get_bind(), sa.MetaData()

    def table(self, name: str) -> sa.Table:
        return sa.Table(name, self._metadata, autoload_with=self.db)

    def rows(self, name: str, **where: Any) -> list[Any]:
        table = self.table(name)
        return list(self.db.execute(table.select().filter_by(**where).order_by(*table.primary_key)))

    def add(self, name: str, **values: Any) -> None:
        self.db.execute(self.table(name).insert().values(values))

    def update(self, name: str, row: Any, **values: Any) -> None:
        table = self.table(name)
        key = {column.name: getattr(row, column.name) for column in table.primary_key}
        self.db.execute(table.update().filter_by(**key).values(values))

    def get(self, ref: str) -> Any:
        return json.loads(self.blobs.get(ref) if is_stored(ref) else ref)

    def put(self, tree: Any) -> str:
        text = json.dumps(tree, separators=(",", ":"))
        return text if len(text) <= SMALL else self.blobs.put(text.encode())


def _number_forks(store: _Store) -> None:
    """They were counted, so deleting one changed the numbers of the rest."""
    runs = sorted(store.rows("runs"), key=lambda run: run.created)
    families: dict[str, list[str]] = {}
    for run in runs:
        family = families.get(run.parent, []) if run.forked_at is not None else []
        families[run.id] = family
        if family and "branch" not in run.setup:
            store.update("runs", run, setup={**run.setup, "branch": store.put(len(family))})
        if run.owner is None:
            family.append(run.id)


def _address_steps(store: _Store) -> None:
    steps = defaultdict(list)
    for row in store.rows("steps", address=None):
        if row.node != "(edit)":
            steps[row.run, row.step].append(row)
    for (run, step), rows in steps.items():
        addresses = _addresses(store, run, step, {row.task: row.node for row in rows})
        for row in rows:
            store.update("steps", row, address=addresses[row.task])


def _addresses(store: _Store, run: str, step: int, nodes: dict[str, str]) -> dict[str, str]:
    """By task. One that wrote nothing is placed by the subgraph in it, or else by its node."""
    writes = {row.task: row for row in store.rows("writes", run=run, step=step)}
    inner = [row for row in store.rows("checkpoints", run=run, step=step) if row.ns]
    addresses: dict[str, str] = {}
    for task, node in sorted(nodes.items(), key=lambda pair: pair[1].count("/")):
        outer, _, name = node.rpartition("/")
        write = writes.get(task)
        send = write and _NUMBER_OF_A_SEND.fullmatch(write.path)
        address = f"{step}:{name}"
        if saved := outer and _checkpoint_of(task, outer, write, inner):
            holders = [other for other in addresses if nodes[other] == outer]
            holder = max(holders, key=lambda other: other in saved.ns, default="")
            call = saved.ns.rpartition("|")[2]
            inner_step = json.loads(saved.body)["metadata"]["step"] + 1
            around = addresses.get(holder, f"{step}:{outer}")
            address = f"{around} > {f'{call}.' if call.isdigit() else ''}{inner_step}:{name}"
        if send:
            address += f"[{int(send[1])}]"
        elif address in addresses.values():
            address += f"[{len(nodes) + len(addresses)}]"
        addresses[task] = address
    return addresses


def _checkpoint_of(task: str, outer: str, write: Any, checkpoints: list[Any]) -> Any:
    if write:
        return next((each for each in checkpoints if each.id == write.checkpoint), None)
    own = {each.ns.partition(task)[0].rpartition("|")[0] for each in checkpoints if task in each.ns}
    named = [
        each
        for each in checkpoints
        if "/".join(re.findall(r"(?:^|\|)(?!\d+(?:\||$))([^:|]+)", each.ns)) == outer
    ]
    return max(named, key=lambda each: (each.ns in own, each.id), default=None)


def _give_tool_calls_a_source(store: _Store) -> None:
    for row in store.rows("events", kind="tool"):
        call = dict(store.blobs.unpack(row.data) if is_stored(row.data) else row.data)
        if call.get("source") or call["status"] == "refused":
            continue
        if call["status"] == "skipped":
            call["source"] = "skipped"
        elif call.pop("replayed", False) or call["status"] == "cached":
            call["source"] = "replayed"
        elif call.get("call"):
            call["source"] = "real"
        store.update("events", row, data=store.blobs.pack(call))


def _report_outcomes(store: _Store) -> None:
    """A graph of guarded nodes, which note what they spend, had its outcome in its output."""
    last_spent = {row.run: row for row in store.rows("events", kind="spent")}
    for run in store.rows("runs", status="finished"):
        output = store.get(run.position)["output"] if run.id in last_spent else None
        if isinstance(output, dict) and output.get("outcome") in ("degraded", "failed"):
            event = {**last_spent[run.id]._asdict(), "kind": "outcome", "value": None}
            del event["id"]
            store.add("events", **event | {"data": {"outcome": output["outcome"]}})


def _complete(store: _Store, experiment: Any) -> None:
    """In format 0002, only its runs had its inputs and outputs, and each trial its own rating."""
    design = store.get(experiment.plan)
    is_whole = bool(design.get("input_keys"))
    keys = design.get("input_keys") or [f"case {n}" for n in range(len(design["cases"]))]
    for trial in store.rows("trials", experiment=experiment.id):
        result = trial.result
        if not is_whole:
            (run,) = store.rows("runs", id=trial.run)
            keys[trial.case] = _key_of(store.get(run.setup["input"]))
            result = result and _completed(store, trial, run)
        if result and trial.rating:
            rated = {"case": keys[trial.case], "output": result["result"]}
            if not store.rows("ratings", **rated):
                store.add("ratings", **rated, rating=trial.rating)
    if not is_whole:
        store.update("experiments", experiment, plan=store.put(design | {"input_keys": keys}))


def _completed(store: _Store, trial: Any, run: Any) -> dict[str, Any]:
    given, output = store.get(run.setup["input"]), store.get(run.position)["output"]
    steps = [row for row in store.rows("steps", run=run.id) if not row.node.endswith("__start__")]
    written = {name for row in steps for name in row.writes}
    has_fields = isinstance(given, dict) and isinstance(output, dict) and "$" not in output
    passed = [name for name in given if name in output] if has_fields else []
    echoed = [name for name in passed if name not in written]
    result = {**trial.result, "result": _key_of(output), "last_step": run.step, "echoed": echoed}
    store.update("trials", trial, result=result, output=store.put(output))
    return result


def _key_of(tree: Any) -> str:
    return value_key(Codec().loads(json.dumps(tree)))
