"""Faults that do not crash, found from a run's journals with no model involved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any

import pandas as pd

from workbench.errors import did_you_mean
from workbench.history.diff import comparable
from workbench.history.frames import PLACE, event_records, frame
from workbench.history.history import EDIT, History
from workbench.history.plain import short
from workbench.models.request import key_of, messages_of

Row = Any

COLUMNS = {"kind": "str", **PLACE, "message": "str", "wasted_tokens": "Int64", "cure": "str"}
CURES = {
    "overwritten": "Give the field a reducer, as in Annotated[list, operator.add].",
    "repeated_call": "Put what earlier passes found, or why they failed, into the next request.",
    "stuck_loop": "Check the router's condition, and keep a cap on the blackboard.",
    "growing_prompt": "Send only the fields that the node needs, or trim or summarise the history.",
    "cut_reply": "Raise num_predict or num_ctx, or ask for less.",
    "unknown_field": "Correct the key, or add it to the state's schema.",
    "swollen_state": "Prune what is used up, or return only new items to a field with a reducer.",
    "broken_contract": "Mend the node to blame, or loosen the contract.",
    "unsafe_cache": "Switch that cache off. The workbench caches replies under the whole request.",
}
CAUSES = ("overwritten", "unknown_field")  # They come first: other findings often follow from them.
# A loop of three is common in healthy graphs, and so is a chat that doubles. These are not.
REPEATS = 3
GROWTH, LARGE_PROMPT = 3, 1_500
LARGE_FIELD = 100_000
Finding = tuple[str, int, str, str, int | None]


def finding_records(history: History) -> list[dict[str, Any]]:
    evidence = _Evidence(history)
    found = [
        {**dict(zip(COLUMNS, finding, strict=False)), "cure": CURES[finding[0]]}
        for kind in CURES
        for finding in getattr(evidence, kind)()
    ]
    return sorted(found, key=lambda finding: (finding["kind"] not in CAUSES, finding["step"]))


def findings(history: History) -> pd.DataFrame:
    return frame(finding_records(history), COLUMNS)


class _Evidence:
    """Has a method for each kind of finding."""

    def __init__(self, history: History) -> None:
        self.history, self.structure = history, history.structure
        self.rows = [row for row in history.executions() if row.status in ("finished", "edited")]
        self.calls = history.calls()
        self.passes = _grouped((row for row in self.rows if row.node != EDIT), "node")

    def _tokens(self, calls: Iterable[Row]) -> int | None:
        counts = [(call.input_tokens or 0) + (call.output_tokens or 0) for call in calls]
        return sum(counts) or None

    def _tokens_of(self, rows: Iterable[Row]) -> int | None:
        tasks = {row.task for row in rows}
        return self._tokens(call for call in self.calls if call.task in tasks)

    def _value(self, ref: str) -> Any:
        return comparable(self.history.values.get(ref))

    def overwritten(self) -> Iterator[Finding]:
        structures = {"": self.structure} | {n: node.subgraph for n, node in self.structure.walk()}
        for outer, rows in _grouped(self.rows, lambda row: row.node.rpartition("/")[0]).items():
            structure = structures.get(outer)
            for node, group in groupby(rows, lambda row: row.node):
                streak = list(group)
                if not structure or node == EDIT or len(streak) < REPEATS:
                    continue
                for name in structure.fields.keys() - set(structure.merged):
                    if lost := self._replacing([row for row in streak if name in row.writes], name):
                        message = (
                            f"{node!r} replaced its own list {name!r} in {len(lost)} passes "
                            "running, and no other node saw the items in between."
                        )
                        yield (
                            "overwritten",
                            lost[-1].step,
                            node,
                            message,
                            self._tokens_of(lost[:-1]),
                        )
                        break

    def _replacing(self, rows: list[Row], name: str) -> list[Row]:
        """The passes, if each threw away a whole list. A queue or a window keeps some of it."""
        if len(rows) < REPEATS:
            return []
        lists = [self.history.values.get(row.writes[name]) for row in rows[:50]]
        if not all(isinstance(each, list) and each for each in lists):
            return []
        if all(isinstance(item, int | float) for item in lists[0]):  # a vector, worked on in place
            return []
        lists = [[repr(comparable(item)) for item in each] for each in lists]
        kept = [b != a and any(item in b for item in a) for a, b in pairwise(lists)]
        return [] if any(kept) else rows

    def repeated_call(self) -> Iterator[Finding]:
        done = [call for call in self.calls if call.finish in ("stop", "length")]
        finished = {row.task: row for row in self.rows}
        # A node that runs again after a question or a failure asks again through no fault.
        broken = {r.task: r.time for r in self.history.executions() if r.status != "finished"}
        done = [call for call in done if call.time > broken.get(call.task, 0)]
        asks = _grouped(done, lambda call: (call.node, call.key or key_of(call.request)))
        for (node, _), same in asks.items():
            # Several samples in one step are a vote, unless they cannot differ.
            fixed = same[0].request.get("options", {}).get("temperature") == 0
            steps = {call.step for call in same}
            if len(same) >= REPEATS and (fixed or len(steps) >= REPEATS):
                varied = len({call.reply for call in same}) > 1
                kept = any(
                    set(finished[c.task].writes) & set(self.structure.merged)
                    for c in same
                    if c.task in finished
                )
                if not (varied and kept):  # Drawing samples one by one and keeping them is sound.
                    start = short(str(messages_of(same[0].request)[-1].get("content")), 80)
                    message = f"{node!r} sent the same request {len(same)} times: “{start}”"
                    yield (
                        "repeated_call",
                        same[REPEATS - 1].step,
                        node,
                        message,
                        self._tokens(same[1:]),
                    )
        used = [t for t in event_records(self.history, "tool") if t["status"] != "waiting"]
        # Polling repeats a call, but gets other results.
        for uses in _grouped(
            used, lambda t: repr([t["tool"], t["arguments"], t["result"]])
        ).values():
            if len(uses) >= REPEATS:
                use = uses[REPEATS - 1]
                message = (
                    f"{use['node']!r} called {use['tool']} with {use['arguments']!r:.80} "
                    f"{len(uses)} times, with the same result."
                )
                yield "repeated_call", use["step"], use["node"], message, None

    def stuck_loop(self) -> Iterator[Finding]:
        """Passes that write the same again, apart from counters, and leave the rest as it was."""
        for node, passes in self.passes.items():
            passes = list({row.step: row for row in passes}.values())
            if len(passes) <= REPEATS or "/" in node:
                continue
            last = passes[-REPEATS - 1 :]
            cycles = [
                [row for row in self.rows if a.step < row.step <= b.step] for a, b in pairwise(last)
            ]
            made = [[(row.node, self._substance(row)) for row in cycle] for cycle in cycles]
            rows = [row for cycle in cycles for row in cycle]
            states = [self.history.refs(row.step) for row in last[1:]]
            frozen = all(state == states[0] for state in states)
            # With counters and no model, this is a loop that counts, and nothing is wasted.
            works = frozen or self._tokens_of(rows)
            if works and all(repr(each) == repr(made[0]) for each in made):
                nodes = " → ".join(dict.fromkeys(row.node for row in cycles[0]))
                message = f"The loop {nodes} made no progress in its last {REPEATS} passes."
                wasted = self._tokens_of(row for cycle in cycles[1:] for row in cycle)
                yield "stuck_loop", last[-1].step, node, message, wasted
                return

    def _substance(self, row: Row) -> dict[str, Any]:
        writes = {name: self._value(ref) for name, ref in row.writes.items()}
        return {name: value for name, value in writes.items() if type(value) is not int}

    def growing_prompt(self) -> Iterator[Finding]:
        counted = [call for call in self.calls if call.input_tokens]
        for node, calls in _grouped(counted, "node").items():
            firsts = [group[0] for group in _grouped(calls, "step").values()]
            sizes = [call.input_tokens for call in firsts]
            start = max([0] + [n + 1 for n, (a, b) in enumerate(pairwise(sizes)) if b <= a])
            sizes = sizes[start:]
            if len(sizes) > REPEATS and sizes[-1] >= max(GROWTH * sizes[0], LARGE_PROMPT):
                message = (
                    f"The prompt of {node!r} grew in each of {len(sizes)} passes, from "
                    f"{sizes[0]:,} to {sizes[-1]:,} tokens."
                )
                yield (
                    "growing_prompt",
                    firsts[-1].step,
                    node,
                    message,
                    sum(sizes) - sizes[0] * len(sizes),
                )

    def cut_reply(self) -> Iterator[Finding]:
        stopped = {row.task for row in self.history.executions(status="stopped")}
        cut = [call for call in self.calls if call.finish in ("length", "aborted")]
        cut = [call for call in cut if call.finish == "length" or call.task not in stopped]
        for node, calls in _grouped(cut, "node").items():
            how = "hit its length limit" if calls[0].finish == "length" else "was aborted"
            more = f" So did {len(calls) - 1} more." if calls[1:] else ""
            message = f"A reply to {node!r} {how}, ending in {calls[0].reply[-40:]!r}.{more}"
            yield "cut_reply", calls[0].step, node, message, None

    def unknown_field(self) -> Iterator[Finding]:
        nodes = dict(self.structure.walk())
        for node, rows in self.passes.items():
            if node in nodes and nodes[node].subgraph:  # Its private fields are meant to stay in.
                continue
            for name, row in {n: r for r in reversed(rows) for n in r.dropped}.items():
                hint = did_you_mean(name, self.structure.fields) if "/" not in node else ""
                message = (
                    f"{node!r} wrote {name!r}, which is not a field, so it was dropped. {hint}"
                )
                yield "unknown_field", row.step, node, message.strip(), None

    def swollen_state(self) -> Iterator[Finding]:
        last = self.history.refs(self.history.step)
        for name, ref in last.items():
            rows = [row for row in self.rows if name in row.writes and "/" not in row.node]
            if len(rows) < REPEATS or not ref.startswith("#"):
                continue
            size = self.history.values.size(ref)
            sampled = [self.history.refs(row.step).get(name, "") for row in (rows[0], *rows[-3:])]
            first, *late = (self.history.values.size(each) for each in sampled)
            doubling = all(b >= 1.8 * a for a, b in pairwise(late)) and size > LARGE_FIELD / 10
            if doubling or (size > LARGE_FIELD and size > GROWTH * first and late[2] > late[0]):
                message = (
                    f"Field {name!r} grew from {first:,} to {size:,} bytes in {len(rows)} writes"
                    f"{', doubling each time' if doubling else ''}."
                )
                yield "swollen_state", rows[-1].step, rows[-1].node, message, None

    def broken_contract(self) -> Iterator[Finding]:
        for event in event_records(self.history, "guard"):
            if event["guard"] == "contract" and not event.get("recovered"):
                blamed = event["node"]
                if event["action"] == "input failed":
                    earlier = [row for row in self.rows if row.step < event["step"]]
                    writers = [row.node for row in earlier if event.get("field") in row.writes]
                    blamed = writers[-1] if writers else "(input)"
                side = event["action"].split()[0]
                message = (
                    f"The {side} of {event['node']!r} broke its contract: {event['reason']} "
                    f"Blame {blamed!r}."
                )
                yield "broken_contract", event["step"], blamed, message, None

    def unsafe_cache(self) -> Iterator[Finding]:
        for name, node in self.structure.walk():
            if node.cached:
                step = self.passes[name][0].step if name in self.passes else 0
                message = f"{name!r} uses LangGraph's node cache, which ignores prompts and models."
                yield "unsafe_cache", step, name, message, None
        for node, events in _grouped(
            event_records(self.history, "unsafe_cache"), lambda e: e["node"]
        ).items():
            message = f"{node!r} uses LangChain's LLM cache, which ignores the model and options."
            yield "unsafe_cache", events[0]["step"], node, message, None


def _grouped(items: Iterable[Any], key: Any) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, key) if isinstance(key, str) else key(item)].append(item)
    return dict(groups)
