"""The steps that a run's record points to. Nothing is run, and nothing is proven."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from langchain_core.messages import ToolMessage
from pydantic import ValidationError

from workbench.blame.conversation import Execution
from workbench.blame.expectation import Expectation, holds
from workbench.blame.forks import Forks
from workbench.blame.traces import Trace, after, before, traces_of
from workbench.experiments.contents import texts_in
from workbench.experiments.tool_calls import Call, misses
from workbench.history.plain import as_data, short
from workbench.models.finishes import is_cut
from workbench.store.events import GuardEvent


class Sign(Enum):
    """What a node was seen to do. The words follow "`node`, which"."""

    RAISES = "raises an error"
    WRONG_CALL = "makes a wrong tool call"
    OTHER_CALL = "calls a tool that the case does not list"
    NO_CALL = "ends the turn without the expected tool call"
    FAILED_CALL = "makes a tool call that is refused"
    FAILED_TOOL = "runs a tool that fails"
    DROPS = "is given the expected value and drops it"
    WITHHOLDS = "does not send the expected value to its model"
    REJECTS = "rejects a right result"
    MISSES = "does not bring the expected value"
    MISLEADS = "asks for what does not hold the expected value"
    CUT = "has its reply cut off"
    BREAKS = "writes what the next node refuses"
    GUARDED = "is stopped by a guard"
    WRITES = "writes what is scored"


@dataclass(frozen=True)
class Suspect:
    trace: Trace
    sign: Sign
    evidence: str
    value: str = ""  # the expected one that was followed
    call: Call | None = None  # the expected one, or the one that failed
    error: str = ""  # of that call

    @property
    def execution(self) -> Execution:
        return self.trace.execution


def suspects_of(forks: Forks) -> list[Suspect]:
    """The likeliest first. An execution may be there for several reasons."""
    record, expected = _Record(forks), Expectation.of(forks)
    found = [*record.broken_contracts(), *record.raised(), *record.unexpected_calls(expected)]
    found += record.tool_errors(mended=False)
    lost = [each for value in expected.values for each in record.trail_of(value)]
    cut = list(record.cut_replies())
    # A reply that was cut explains why that node dropped the value.
    found += [each for each in cut if lost and each.trace is lost[0].trace]
    found += [*lost, *(each for each in cut if each not in found)]
    return [*found, *record.guards(), *record.tool_errors(mended=True), *record.last_writer()]


class _Record:
    def __init__(self, forks: Forks) -> None:
        self.traces, self.run, self.score = traces_of(forks), forks.original, forks.own_score
        structure = self.run._history.structure
        self.scored = set(self.score.fields_read or structure.fields)
        self.merged = set(structure.merged)
        writers = [each for each in self.traces if self.scored & each.execution.writes.keys()]
        self.last = ([t for t in writers if self._adds_to_score(t)] or writers or self.traces)[-1:]

    def _adds_to_score(self, trace: Trace) -> bool:
        return any(trace.new.get(name) for name in self.scored)

    def broken_contracts(self) -> Iterator[Suspect]:
        """A node that refuses its input is right to, so the suspect is the one that wrote it."""
        for trace in self.traces:
            for event in trace.history.events(GuardEvent, task=trace.record.task):
                writers = [
                    t for t in before(trace, self.traces) if event.field in t.execution.writes
                ]
                for writer in writers[-1:]:
                    words = f"{event.node!r} refused its {event.field!r}: {event.reason}"
                    yield Suspect(writer, Sign.BREAKS, words)

    def raised(self) -> Iterator[Suspect]:
        for trace in self.traces:
            if trace.record.status == "failed":
                yield Suspect(trace, Sign.RAISES, f"It raised {_quoted(trace.record.error)}.")

    def unexpected_calls(self, expected: Expectation) -> Iterator[Suspect]:
        """A wrong call of an expected tool comes before a missing call, and any other after it."""
        if expected.calls is None:
            return
        made = [(trace, call) for trace in self.traces for call in trace.requested] or [
            (trace, Call(each.tool, as_data(each.arguments), batch=each.id))
            for trace in self.traces
            for each in trace.tools
        ]
        missing, too_many = misses(expected.calls, [call for _, call in made], expected.match)
        extra = [pair for pair in made if any(pair[1] is each for each in too_many)]
        named = {each.name: each for each in reversed([*missing, *expected.calls])}
        wanted = " and ".join(map(str, missing)) or "no such call"
        for trace, call in [each for each in extra if each[1].name in named][:1]:
            words = f"It called {call}, where the case expects {wanted}."
            yield Suspect(trace, Sign.WRONG_CALL, words, call=named[call.name])
        never = [each for each in missing if all(each.name != call.name for _, call in extra)]
        for trace in [each for each in self.traces if each.calls][-1:] if never else ():
            reply = _quoted(trace.calls[-1].reply)
            words = f"It ended the turn with {reply}, and never called {never[0]}."
            yield Suspect(trace, Sign.NO_CALL, words, call=never[0])
        for trace, call in [each for each in extra if each[1].name not in named][:1]:
            words = f"It called {call}, where the case expects {wanted}."
            yield Suspect(trace, Sign.OTHER_CALL, words)

    def tool_errors(self, *, mended: bool) -> Iterator[Suspect]:
        """An error is mended if that tool worked later."""
        for trace in self.traces:
            for call, error, is_refusal in _errors_in(trace):
                later = (tool for each in after(trace, self.traces) for tool in each.tools)
                if mended != any((t.tool, t.status) == (call.name, "ok") for t in later):
                    continue
                callers = [
                    each
                    for each in (*before(trace, self.traces), trace)
                    if any(asked.name == call.name for asked in each.requested)
                ]
                words = f"call {call} got the error {_quoted(error, 200)}."
                pair = [Suspect(trace, Sign.FAILED_TOOL, f"The {words}")]
                for caller in callers[-1:]:
                    pair.append(Suspect(caller, Sign.FAILED_CALL, f"Its {words}", "", call, error))
                yield from pair[-1:] if is_refusal else pair

    def trail_of(self, value: str) -> Iterator[Suspect]:
        holders = [each for each in self.traces if each.fields_with(value)]
        if holders and holders[-1] in self.last and holders[-1].fields_with(value) & self.scored:
            return  # It is there, so the scorer objects to something else.
        if holders:
            yield from self._losers(value, holders[-1], after(holders[-1], self.traces))
        elif any(holds(each.sent, value) or each.given_with(value) for each in self.traces):
            yield from self._losers(value, None, self.traces)
        else:
            yield from self._sources(value)

    def _losers(self, value: str, holder: Trace | None, later: list[Trace]) -> Iterator[Suspect]:
        """Those that ran after the value was last written."""
        taken = {each: self._fields_cleared(each, value) for each in later}
        removers = [each for each in later if taken[each] & self.merged]
        # A chat keeps the value until it is removed, so of its replies only the last can drop it.
        chat = self.scored & self.merged
        later = [
            t for t in later if t not in removers and (t in self.last or chat.isdisjoint(t.new))
        ]
        told = [each for each in later if holds(each.sent, value)]
        relays = [each for each in told if self._is_passed_on(each)]
        judges = [each for each in told if each not in relays]
        rest = [each for each in later if each not in told and each.execution.writes]
        rest.sort(key=lambda each: (not taken[each], not self._is_passed_on(each)))
        is_redone = holder and relays and relays[0].execution.node == holder.execution.node
        ranked = [*judges, *relays] if is_redone else [*relays, *judges]
        seen = f"{holder.execution.node!r} wrote" if holder else "The run began with"
        if not holder and not self.traces[0].given_with(value):
            seen = "A prompt held"
        for trace in [*removers, *ranked, *rest][:3]:
            sign, then = Sign.DROPS, f"wrote {_quoted(' '.join(trace.wrote))}"
            if trace in judges and holder and (holder.calls or not trace.wrote):
                sign, then = Sign.REJECTS, f"judged it with {_quoted(trace.calls[-1].reply)}"
            elif trace in removers:
                then = f"took it out of {min(taken[trace] & self.merged)!r}"
            elif trace not in told and not trace.given_with(value):
                sign, then = Sign.WRITES, f"no longer had it, and {then}"
            elif trace not in told and trace.calls:
                sign, then = Sign.WITHHOLDS, "had it, but did not send it to its model"
            words = f"{seen} the expected {_quoted(value)}. This node {then}"
            words += ", and the value is not written again."
            yield Suspect(trace, sign, words, value)

    def _fields_cleared(self, trace: Trace, value: str) -> set[str]:
        """Those that it wrote, and that held the value before it ran and not after."""
        held = trace.given_with(value) & trace.execution.writes.keys()
        following = after(trace, self.traces)[:1] if held else []
        return {
            name
            for each in following
            for name in held - each.given_with(value)
            if name in each.given
        }

    def _is_passed_on(self, trace: Trace) -> bool:
        """Whether what it wrote is used as text later, and not just as a decision."""
        own = [text for text in trace.wrote if not holds(trace.sent, text)]
        later = after(trace, self.traces)
        return self._adds_to_score(trace) or any(
            holds([*each.sent, *each.wrote], text) for text in own for each in later
        )

    def _sources(self, value: str) -> Iterator[Suspect]:
        """The node that should have fetched it, and the one that told it what to fetch."""
        for source in self._fetchers()[-1:]:
            absent = f"the expected {_quoted(value)}, and no other step has it"
            words = f"It brought {_quoted(' '.join(source.wrote))}, without {absent}."
            pair = [Suspect(source, Sign.MISSES, words, value)]
            for asker in [each for each in before(source, self.traces) if each.calls][-1:]:
                asked = ", ".join(map(str, asker.requested)) or _quoted(" ".join(asker.wrote))
                words = f"It asked for {asked}. {source.execution.node!r} did not bring {absent}."
                # A model that only copied the arguments from its prompt did as it was asked.
                arguments = texts_in([call.args for call in asker.requested])
                is_copied = all(holds(asker.sent, text) for text in arguments)
                suspect = Suspect(asker, Sign.MISLEADS, words, value)
                pair.insert(1 if is_copied else 0, suspect)
            yield from pair

    def _fetchers(self) -> list[Trace]:
        """Those that ran a tool, in order. Else plain code, by the new words that it brought."""

        def new_words(trace: Trace) -> int:
            later = after(trace, self.traces)
            sent = (text for text in trace.wrote if any(holds(t.sent, text) for t in later))
            return len(_words(sent) - _words(texts_in(trace.given)))

        plain = (each for each in self.traces if not each.calls and not self._adds_to_score(each))
        tools = [each for each in self.traces if each.tools]
        return tools or sorted(filter(new_words, plain), key=new_words)

    def cut_replies(self) -> Iterator[Suspect]:
        for trace in self.traces:
            for call in [each for each in trace.calls if is_cut(each.finish)][:1]:
                words = f"Its reply was cut off ({call.finish}), ending in {call.reply[-40:]!r}."
                yield Suspect(trace, Sign.CUT, words)

    def guards(self) -> Iterator[Suspect]:
        for trace in self.traces:
            for event in trace.history.events(GuardEvent, task=trace.record.task)[:1]:
                words = f"The guard {event.guard!r} acted ({event.action}): {event.reason}"
                yield Suspect(trace, Sign.GUARDED, words)

    def last_writer(self) -> Iterator[Suspect]:
        for trace in self.last if self.run.status == "finished" else ():
            reason = f" The scorer says {_quoted(self.score.reason)}." if self.score.reason else ""
            for each in [] if trace.calls else reversed(before(trace, self.traces)):
                if each.calls and any(holds(trace.wrote, text) for text in each.wrote):
                    words = f"What it wrote ends up in what the scorer reads.{reason}"
                    yield Suspect(each, Sign.WRITES, words)
                    break
            words = f"It was the last to write what the scorer reads.{reason}"
            yield Suspect(trace, Sign.WRITES, words)


def _errors_in(trace: Trace) -> Iterator[tuple[Call, str, bool]]:
    """Each with whether the call was refused before the tool's own code ran."""
    for event in trace.tools:
        if event.status in ("error", "refused"):
            raised = trace.history.store.events.value(event) if event.raised else [None]
            is_refusal = event.status == "refused" or any(
                isinstance(each, ValidationError) for each in raised
            )
            yield Call(event.tool, event.arguments), event.result, is_refusal
    known = {event.tool for event in trace.tools}
    for name, written in trace.execution.writes.items():
        for each in written if isinstance(written, list) else [written]:
            is_error = isinstance(each, ToolMessage) and each.status == "error"
            if is_error and each.name not in known and each.text in trace.new[name]:
                yield Call(str(each.name), {}), each.text, True  # There is no such tool.


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in text.casefold().split()}


def _quoted(text: str | None, most: int = 80) -> str:
    return repr(short(text, most)) if text else "nothing"
