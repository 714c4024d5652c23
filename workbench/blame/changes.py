"""Changes that mean something, tried on the steps that the record points to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from workbench.blame import causes
from workbench.blame.causes import Cause
from workbench.blame.conversation import FIRST_STEP, executions_of
from workbench.blame.expectation import holds
from workbench.blame.forks import Fork, Forks, Setup
from workbench.blame.suspects import Sign, Suspect
from workbench.blame.traces import Trace, before, traces_of
from workbench.experiments.contents import texts_in
from workbench.history.plain import short
from workbench.models.overrides import system_position
from workbench.models.protocols import protocol_of
from workbench.models.request import messages_of, text_of
from workbench.store.encoding.nested import Names, map_leaves
from workbench.variant.record import Variant, restored

MOST_SUSPECTS = 3
SAMPLES = 2  # of one suspect. A real failure mostly repeats.
LIMIT_FACTOR = 4
# With one of these, the record has said where to look, and no other step is asked again.
TELLING = {Sign.WRONG_CALL, Sign.NO_CALL, Sign.FAILED_CALL, Sign.DROPS, Sign.REJECTS}
TELLING |= {Sign.OTHER_CALL, Sign.WITHHOLDS, Sign.MISSES, Sign.MISLEADS}
# No instruction names the expected answer, so that a repair can be tested on other cases.
INSTRUCTIONS = {
    Sign.DROPS: "Copy the words, names and figures that answer the question exactly from the text.",
    Sign.NO_CALL: "If the request needs the tool {tool}, call it before you reply.",
    Sign.WRONG_CALL: "Take the arguments of {tool} exactly from what the user asked for.",
    Sign.FAILED_CALL: "Give {tool} every argument that it requires. A call failed with: {error}",
}


@dataclass(frozen=True)
class Change:
    """What a node writes in place of its own result."""

    name: str
    advice: str
    writes: dict[str, Any]


def by_record(forks: Forks, suspects: list[Suspect]) -> Cause:
    """Tests the likeliest suspects. What the forks show may change their order."""
    leads = _Leads(forks, suspects)
    cause = leads.test()
    if cause is None and TELLING.isdisjoint(each.sign for each in suspects):
        cause = _without_a_node(forks) or causes.by_asking_again(forks)
    return replace(cause or Cause("never"), suspects=leads.suspects)


class _Leads:
    def __init__(self, forks: Forks, suspects: list[Suspect]) -> None:
        self.forks, self.suspects = forks, list(suspects)

    def test(self) -> Cause | None:
        marked = [each for each in self.suspects if each.sign is not Sign.WRITES]
        for suspect in marked[:MOST_SUSPECTS]:
            for way in (self._varied, self._rewritten):
                if self._is_affordable(suspect) and (cause := way(suspect)):
                    self.suspects.sort(key=lambda each: each is not suspect)
                    return cause
        if TELLING.isdisjoint(each.sign for each in marked):
            return None
        if self.suspects[0].sign is Sign.MISSES and self._is_affordable(self.suspects[0]):
            self._feed(self.suspects[0])
        asking = [each for each in self.suspects[:MOST_SUSPECTS] if each.trace.calls]
        # A value that no step had may be one to work out, and not to fetch.
        is_open = self.suspects[0].sign in (Sign.MISSES, Sign.MISLEADS)
        return next(filter(None, map(self._asked_again, asking[: 2 if is_open else 1])), None)

    def _is_affordable(self, suspect: Suspect) -> bool:
        return causes.is_affordable(self.forks, suspect.execution.at)

    def _varied(self, suspect: Suspect) -> Cause | None:
        forks = self.forks
        for advice, variant in _variants_for(suspect, forks.original.variant):
            fork = forks.under(Setup(variant), suspect.execution.at, advice)
            if fork.passed and (good := forks.from_first_difference(fork.turns)):
                is_repair = forks.under(Setup(variant), FIRST_STEP, advice).passed
                return Cause(
                    "found",
                    good[:1],
                    forks.changed_fields(good[0]),
                    fork,
                    advice=f"The run passes with {advice}.",
                    repair=variant if is_repair else None,
                )
        return None

    def _rewritten(self, suspect: Suspect) -> Cause | None:
        for change in _changes_for(suspect, self.forks):
            fork, cause = _tried(self.forks, suspect.trace, change)
            if cause:
                return cause
            if suspect.sign is Sign.MISLEADS and _is_written(suspect.value, fork):
                self._note(suspect, f"With {change.name}, the value does arrive.", first=True)
                break
        return None

    def _feed(self, source: Suspect) -> None:
        """Tells a later node that fails from one that was fed badly. A pass proves nothing."""
        trace = source.trace
        longest = max(trace.wrote, key=len, default="")
        writes = _swapped(trace.execution.writes, longest, f"{source.value}. {longest}")
        name = f"the expected value added to what {trace.execution.node!r} brought"
        fork = self.forks.carried([replace(trace.execution, writes=writes)], change=name)
        if fork.passed:
            self._note(source, "Given it, the later nodes pass, so they were fed badly.")
        elif fork.run.status == "finished":
            self._note(source, "The run fails even when given it, so a later node may fail too.")

    def _asked_again(self, suspect: Suspect) -> Cause | None:
        at = suspect.execution.at
        for sample in range(1, SAMPLES + 1):
            if not self._is_affordable(suspect):
                break
            fork = self.forks.sampled(at, sample)
            good = self.forks.from_first_difference(fork.turns) if fork.passed else []
            if good and good[0].at == at and (cause := causes.in_first_step(self.forks, good)):
                return cause
        return None

    def _note(self, suspect: Suspect, evidence: str, *, first: bool = False) -> None:
        position = self.suspects.index(suspect)
        noted = replace(self.suspects.pop(position), evidence=f"{suspect.evidence} {evidence}")
        self.suspects.insert(0 if first else position, noted)


def _tried(forks: Forks, trace: Trace, change: Change) -> tuple[Fork, Cause | None]:
    changed = replace(trace.execution, writes=change.writes)
    fork = forks.carried([changed], change=change.name)
    advice = f"The run passes with {change.name}. {change.advice}"
    cause = Cause("found", [changed], forks.changed_fields(changed), fork, advice=advice)
    return fork, cause if fork.passed else None


def _without_a_node(forks: Forks) -> Cause | None:
    """With no value to follow. The earliest first, since a checker may be right to reject."""
    scored = forks.own_score.fields_read
    for trace in traces_of(forks) if scored else ():
        # Without the text that is scored, or with none made, a run can pass and show nothing.
        is_aside = trace.calls and trace.new and scored.isdisjoint(trace.new)
        is_worth_it = is_aside and causes.is_affordable(forks, trace.execution.at, share=0.5)
        if is_worth_it and (cause := _tried(forks, trace, _left_out(trace))[1]):
            return cause
    return None


def _left_out(trace: Trace) -> Change:
    node = trace.execution.node
    return Change(f"{node!r} left out", "Remove that node, or mend it.", {})


def _changes_for(suspect: Suspect, forks: Forks) -> Iterator[Change]:
    """None of them depends on what is expected, or it would pass and prove nothing."""
    trace = suspect.trace
    node, writes = trace.execution.node, trace.execution.writes
    passed_on = partial(Change, f"{node!r} passing its input on", "Use that, or mend the node.")
    if suspect.sign is Sign.REJECTS:
        yield _left_out(trace)
        for name in (name for name, value in writes.items() if isinstance(value, bool)):
            turned = f"{name!r} set to {not writes[name]}"
            yield Change(turned, "Mend how it decides.", writes | {name: not writes[name]})
    elif suspect.sign is Sign.DROPS and trace.wrote and (result := _result_before(trace, forks)):
        yield passed_on(_swapped(writes, max(trace.wrote, key=len), result))
    elif suspect.sign is Sign.MISLEADS and len(trace.wrote) == 1:
        given = texts_in(forks.turns[trace.execution.at.turn]._history.setup("input"))
        asked = max((text for text in given if holds(trace.sent, text)), key=len, default=None)
        changed = _swapped(writes, trace.wrote[0], asked) if asked else writes
        if texts_in(changed) != texts_in(writes):
            yield passed_on(changed)


def _result_before(trace: Trace, forks: Forks) -> str | None:
    """The one text that the node works over: the newest field that its prompt quotes whole.

    It is a model's reply, or a field that the node writes again. A document is no result.
    """
    quoted = {
        name: value
        for name, value in trace.given.items()
        if isinstance(value, str) and value.strip() and holds(trace.sent, value)
    }
    writers = [each for each in before(trace, traces_of(forks)) if quoted.keys() & each.new.keys()]
    newest = [each for each in writers if not each.precedes(writers[-1])]
    results = [(each, name) for each in newest for name in quoted if name in each.new]
    if len(results) != 1:
        return None
    [(writer, name)] = results
    return quoted[name] if (writer.calls or name in trace.new) and not writer.tools else None


def _swapped(written: Any, old: str, new: str) -> Any:
    """With one whole text replaced, wherever it is."""

    def swapped(leaf: Any, names: Names) -> Any:
        is_called_so = "tool_calls" in names and "args" not in names
        return new if isinstance(leaf, str) and leaf == old and not is_called_so else leaf

    return map_leaves(written, swapped)


def _is_written(value: str, fork: Fork) -> bool:
    return any(holds(texts_in(each.writes), value) for each in executions_of(fork.turns).values())


def _variants_for(suspect: Suspect, own: Variant) -> Iterator[tuple[str, Variant]]:
    """Each in words, and as the run's own Variant with that change."""
    node, calls = suspect.execution.node, suspect.trace.calls
    if suspect.sign is Sign.CUT:
        for call in [each for each in calls if each.finish == "length"][:1]:
            limit = protocol_of(call.request).options(call.request).get("num_predict") or 0
            if limit > 0:
                higher = {"num_predict": limit * LIMIT_FACTOR}
                words = f"the limit on the replies of {node!r} raised to {higher['num_predict']:,}"
                yield f"{words} tokens", _with_override(own, "options", node, higher)
    elif calls and suspect.sign in INSTRUCTIONS:
        tool = suspect.call.name if suspect.call else ""
        line = INSTRUCTIONS[suspect.sign].format(tool=tool, error=short(suspect.error, 200))
        yield f'{node!r} told "{line}"', _with_instruction(own, suspect.trace, line)


def _with_instruction(own: Variant, trace: Trace, line: str) -> Variant:
    """A system message may be filled in for each input, so it is added to, and not replaced."""
    node, messages = trace.execution.node, messages_of(trace.calls[-1].request)
    position = system_position(messages)
    system = "" if position is None else text_of(messages[position]).strip()
    if node in own.system or not system:
        return _with_override(own, "system", node, f"{system}\n{line}".strip())
    opening = system.splitlines()[0]
    return _with_override(own, "replace", node, {opening: f"{opening}\n{line}"})


def _with_override(own: Variant, name: str, node: str, value: Any) -> Variant:
    overrides = own.overrides()
    by_node = overrides.setdefault(name, {})
    by_node[node] = by_node.get(node, {}) | value if isinstance(value, dict) else value
    return restored(overrides)
