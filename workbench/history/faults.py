"""A function for each kind of finding."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple, TypeVar

from workbench.common.node_path import NodePath
from workbench.errors import did_you_mean
from workbench.history import failures
from workbench.history.history import EDIT, History
from workbench.history.plain import short
from workbench.models.finishes import ABORTED, is_cut, is_whole
from workbench.models.request import is_sampled, key_of, messages_of, text_of
from workbench.store.encoding.fingerprint import comparable, value_key
from workbench.store.events import UNUSED_OVERRIDE, GuardEvent, Notice, ToolEvent
from workbench.store.records import CallRecord, Entry, StepRecord

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# A loop of three is common in healthy graphs, and so is a chat that doubles. These are not.
REPEATS = 3
GROWTH, LARGE_PROMPT = 3, 1_500
LARGE_FIELD = 100_000
_AFTER_OUTAGE = "Once the server answers, go on with run.resume()."


class Fault(NamedTuple):
    step: int
    node: str
    message: str
    wasted_tokens: int | None = None
    cure: str = ""  # in place of the usual one for its kind


class Evidence:
    """A run's journals, read once."""

    def __init__(self, history: History) -> None:
        self.history, self.structure = history, history.structure
        self.attempts = history.executions()
        self.results = [each for each in self.attempts if each.status in ("finished", "edited")]
        self.passes = _grouped((e for e in self.results if e.node != EDIT), lambda e: e.node)
        self.calls = history.calls()

    def calls_of(self, executions: Iterable[StepRecord]) -> list[CallRecord]:
        tasks = {each.task for each in executions}
        return [call for call in self.calls if call.task in tasks]


def failed(run: Evidence) -> Iterator[Fault]:
    position = run.history.standing()
    step = position.step + 1
    if position.status != "failed" or any(fault.step == step for fault in broken_contract(run)):
        return
    message = position.message or ""
    raised = [each for each in run.attempts if each.step == step and each.status == "failed"]
    # The innermost node ends first, and those around it fail with the same error.
    culprits = [each for each in raised if message.startswith(each.error or "")]
    if not culprits and failures.is_ours(message):  # The node got its client's error for it.
        culprits = raised
    cause = short(failures.in_words(message), 400)
    cure = _AFTER_OUTAGE if failures.is_outage(message) else ""
    if culprits:
        yield Fault(step, culprits[0].node, f"{culprits[0].node!r} failed: {cause}", cure=cure)
    else:
        node = position.next[0] if position.next else ""
        yield Fault(position.step, node, f"The run failed between nodes: {cause}", cure=cure)


def overwritten(run: Evidence) -> Iterator[Fault]:
    graphs = {"": run.structure} | {path: node.subgraph for path, node in run.structure.walk()}
    for outer, results in _grouped(run.results, lambda each: NodePath(each.node).parent).items():
        if (structure := graphs.get(outer)) is None:
            continue
        replaceable = [name for name in structure.fields if name not in structure.merged]
        for node, group in groupby(results, lambda each: each.node):
            streak = [] if node == EDIT else list(group)
            for name in replaceable:
                passes = [each for each in streak if name in each.writes]
                if _discards_lists(run.history, passes, name):
                    message = (
                        f"{node!r} replaced its own list {name!r} in {len(passes)} passes "
                        "running, and no other node saw the items in between."
                    )
                    yield Fault(passes[-1].step, node, message, _tokens(run.calls_of(passes[:-1])))
                    break


def _discards_lists(history: History, passes: list[StepRecord], name: str) -> bool:
    """Whether each pass threw away a whole list. A queue or a window keeps some of it."""
    if len(passes) < REPEATS:
        return False
    lists = [history.values.get(each.writes[name]) for each in passes[:50]]
    if not all(isinstance(each, list) and each for each in lists):
        return False
    if all(isinstance(item, int | float) for item in lists[0]):  # a vector, worked on in place
        return False
    texts = [[value_key(item, history.values.codec) for item in each] for each in lists]
    return not any(new != old and set(old) & set(new) for old, new in pairwise(texts))


def unknown_field(run: Evidence) -> Iterator[Fault]:
    nodes = dict(run.structure.walk())
    for node, passes in run.passes.items():
        if node in nodes and nodes[node].subgraph:  # Its private fields are meant to stay inside.
            continue
        for execution in passes:
            for name in execution.dropped:
                message = f"{node!r} wrote {name!r}, which is not a field, so it was dropped."
                if not NodePath(node).is_nested:
                    message += f" {did_you_mean(name, run.structure.fields)}"
                yield Fault(execution.step, node, message)


def repeated_call(run: Evidence) -> Iterator[Fault]:
    yield from _repeated_requests(run)
    yield from _repeated_tool_calls(run)


def _last_attempts(run: Evidence) -> Callable[[CallRecord | Entry], bool]:
    """A node that runs again after a question or a failure repeats itself through no fault."""
    broken_off = {each.task: each.time for each in run.attempts if each.status != "finished"}
    return lambda entry: entry.time > broken_off.get(entry.task, 0)


def _repeated_requests(run: Evidence) -> Iterator[Fault]:
    counts = _last_attempts(run)
    answered = [call for call in run.calls if is_whole(call.finish) and counts(call)]
    merged = set(run.structure.merged)
    collecting = {each.task for each in run.results if each.writes.keys() & merged}
    for (node, _), same in _grouped(answered, lambda call: (call.node, _key(call))).items():
        if len(same) < REPEATS:
            continue
        request = same[0].request
        is_vote = is_sampled(request) and len({call.step for call in same}) < REPEATS
        varied = len({call.reply for call in same}) > 1
        collects_samples = varied and any(call.task in collecting for call in same)
        if not is_vote and not collects_samples:
            start = short(text_of((messages_of(request) or [{}])[-1]), 80)
            message = f"{node!r} sent the same request {len(same)} times: “{start}”"
            yield Fault(same[REPEATS - 1].step, node, message, _tokens(same[1:]))


def _repeated_tool_calls(run: Evidence) -> Iterator[Fault]:
    def identity(use: ToolEvent) -> str:  # Polling repeats a call, but gets other results.
        return value_key([use.tool, use.arguments, use.result])

    events = filter(_last_attempts(run), run.history.events(ToolEvent))
    for uses in _grouped((e for e in events if e.status != "waiting"), identity).values():
        if len(uses) >= REPEATS:
            use = uses[REPEATS - 1]
            message = (
                f"{use.node!r} called {use.tool} with {use.arguments!r:.80} "
                f"{len(uses)} times, with the same result."
            )
            yield Fault(use.step, use.node, message)


def stuck_loop(run: Evidence) -> Iterator[Fault]:
    """Passes that ask the same, and leave the blackboard as it was apart from counters."""
    for node, passes in run.passes.items():
        steps = sorted({each.step for each in passes})[-REPEATS - 1 :]
        if len(steps) <= REPEATS or NodePath(node).is_nested:
            continue
        cycles = [[e for e in run.results if a < e.step <= b] for a, b in pairwise(steps)]
        requests = [sorted(map(_key, run.calls_of(cycle))) for cycle in cycles]
        if any(each != requests[0] for each in requests):
            continue
        changing = _changing_fields(run.history, steps[1:])
        # With a counter and no model, this is a loop that counts, and nothing is wasted.
        only_counts = bool(requests[0]) and all(map(_is_counter, changing))
        if not changing or only_counts:
            nodes = " → ".join(dict.fromkeys(each.node for each in cycles[0]))
            message = f"The loop {nodes} made no progress in its last {REPEATS} passes."
            repeats = [each for cycle in cycles[1:] for each in cycle]
            yield Fault(steps[-1], node, message, _tokens(run.calls_of(repeats)))
            return


def _changing_fields(history: History, steps: list[int]) -> list[list[Any]]:
    """For each field that differs between these steps, its values."""
    states = [history.refs(step) for step in steps]
    changing = []
    for name in history.structure.fields:
        refs = [state.get(name) for state in states]
        if len(set(refs)) > 1:
            values = [comparable(history.values.get(ref)) if ref else None for ref in refs]
            if len(set(map(history.values.codec.dumps, values))) > 1:
                changing.append(values)
    return changing


def _is_counter(values: list[Any]) -> bool:
    whole = all(type(value) is int for value in values)
    return whole and {b - a for a, b in pairwise(values)} in ({1}, {-1})


def growing_prompt(run: Evidence) -> Iterator[Fault]:
    counted = [call for call in run.calls if call.input_tokens]
    for node, calls in _grouped(counted, lambda call: call.node).items():
        firsts = [group[0] for group in _grouped(calls, lambda call: call.step).values()]
        sizes: list[int] = []  # since the prompt last failed to grow
        for size in (call.input_tokens or 0 for call in firsts):
            if sizes and size <= sizes[-1]:
                sizes.clear()
            sizes.append(size)
        if len(sizes) > REPEATS and sizes[-1] >= max(GROWTH * sizes[0], LARGE_PROMPT):
            message = (
                f"The prompt of {node!r} grew in each of {len(sizes)} passes, from "
                f"{sizes[0]:,} to {sizes[-1]:,} tokens."
            )
            yield Fault(firsts[-1].step, node, message, sum(sizes) - sizes[0] * len(sizes))


def cut_reply(run: Evidence) -> Iterator[Fault]:
    stopped = {each.task for each in run.attempts if each.status == "stopped"}
    cut = [
        call
        for call in run.calls
        if is_cut(call.finish) and not (call.finish == ABORTED and call.task in stopped)
    ]
    for node, (first, *others) in _grouped(cut, lambda call: call.node).items():
        how = (
            "hit its length limit"
            if first.finish == "length"
            else f"was cut short ({first.finish})"
        )
        more = f" So did {len(others)} more." if others else ""
        message = f"A reply to {node!r} {how}, ending in {first.reply[-40:]!r}.{more}"
        yield Fault(first.step, node, message)


def swollen_state(run: Evidence) -> Iterator[Fault]:
    history = run.history
    top_level = [each for each in run.results if not NodePath(each.node).is_nested]
    for name, ref in history.refs(history.step).items():
        writers = [each for each in top_level if name in each.writes]
        if len(writers) < REPEATS or (size := history.size(ref)) <= LARGE_FIELD / 10:
            continue
        sampled = [history.refs(each.step).get(name, "") for each in (writers[0], *writers[-3:])]
        first, *late = map(history.size, sampled)
        doubling = all(b >= 1.8 * a for a, b in pairwise(late))
        still_growing = late[-1] > late[0]
        if doubling or (size > max(LARGE_FIELD, GROWTH * first) and still_growing):
            message = (
                f"Field {name!r} grew from {first:,} to {size:,} bytes in {len(writers)} writes"
                f"{', doubling each time' if doubling else ''}."
            )
            yield Fault(writers[-1].step, writers[-1].node, message)


def broken_contract(run: Evidence) -> Iterator[Fault]:
    """The last word on each task, however often it was tried."""
    guards = run.history.events(GuardEvent)
    broken = [e for e in guards if e.guard == "contract" and not e.recovered]
    for event in {event.task: event for event in broken}.values():
        side, blamed = event.action.split()[0], event.node
        if side == "input":
            earlier = [each for each in run.results if each.step < event.step]
            writers = [each.node for each in earlier if event.field in each.writes]
            blamed = writers[-1] if writers else "(input)"
        message = (
            f"The {side} of {event.node!r} broke its contract: {event.reason} Blame {blamed!r}."
        )
        yield Fault(event.step, blamed, message)


def tool_error(run: Evidence) -> Iterator[Fault]:
    failed = {each.task for each in run.attempts if each.status == "failed"}
    for use in run.history.events(ToolEvent):
        if use.status == "error" and use.task not in failed:
            given, error = short(repr(use.arguments), 80), short(use.result, 300)
            yield Fault(use.step, use.node, f"{use.tool} failed on {given}: {error}")


def unused_override(run: Evidence) -> Iterator[Fault]:
    for notice in run.history.events(Notice):
        if notice.topic == UNUSED_OVERRIDE and not notice.inherited:
            yield Fault(notice.step, "(variant)", notice.message)


def failed_call(run: Evidence) -> Iterator[Fault]:
    """One that its node caught, and that no retry made good."""
    finished = {each.task for each in run.results}
    last = {(call.task, _key(call)): call for call in run.calls if call.task in finished}
    for call in last.values():
        if call.error:
            cause = short(call.error, 300)
            yield Fault(call.step, call.node, f"{call.node!r} went on with no reply: {cause}")


def _key(call: CallRecord) -> str:
    return call.key or key_of(call.request)


def _tokens(calls: Iterable[CallRecord]) -> int | None:
    return sum(call.known_tokens for call in calls) or None


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
