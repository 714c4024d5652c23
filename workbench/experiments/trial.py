"""What is kept of one run of an experiment: its totals, its scores and the evidence for checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.cases.text import plain
from workbench.experiments.contents import texts_in
from workbench.experiments.keys import asked_key
from workbench.experiments.records import Result, Score, Usage, tokens
from workbench.history.frames import overrides_used, total
from workbench.history.history import History
from workbench.history.outcome import outcome_of
from workbench.history.position import Position
from workbench.models.finishes import is_cut
from workbench.models.request import is_sampled, key_of, messages_of, text_of
from workbench.store.encoding.fingerprint import value_key
from workbench.store.events import (
    Event,
    GuardEvent,
    Notice,
    OutcomeEvent,
    SettingEvent,
    ToolEvent,
    UnseenCallEvent,
)
from workbench.store.records import CallRecord, StepRecord
from workbench.variant.record import OverrideKey

NEARBY = 20  # characters on each side, by which a replaced text is known to be the case's


def usage_of(calls: Iterable[CallRecord]) -> list[Usage]:
    groups = defaultdict(list)
    for call in calls:
        groups[call.node, call.model, call.source == "live"].append(call)
    return [
        Usage(
            node=node,
            model=model,
            live=live,
            calls=len(group),
            input_tokens=total(_count(call, call.input_tokens) for call in group),
            output_tokens=total(_count(call, call.output_tokens) for call in group),
            model_seconds=total(_count(call, call.model_seconds) for call in group),
        )
        for (node, model, live), group in groups.items()
    ]


def _count(call: CallRecord, figure: float | None) -> float | None:
    """A call that got an error and no reply used nothing. Any other missing figure is unknown."""
    if figure is None and call.finish == "error" and not call.reply:
        return 0
    return figure


def tokens_of(history: History) -> int | None:
    return tokens(usage_of(history.store.calls.of(history.id)))


def merged(inputs: Iterable[Any]) -> Any:
    """The fields of all these inputs, the last one first in rank. Or else the last input."""
    inputs = list(inputs)
    if not all(isinstance(each, Mapping) for each in inputs):
        return inputs[-1]
    return {name: value for each in inputs for name, value in each.items()}


def measured(turns: list[History], position: Position, repeats: int = 1) -> Result:
    """Of a conversation, whose last turn stands at `position`."""
    history, output = turns[-1], position.output
    with history.store.transaction():
        inputs = [turn.setup("input") for turn in turns]
        calls = [call for turn in turns for call in turn.calls()]
        events = [event for turn in turns for event in turn.events(Event)]
        steps = [row for turn in turns for row in turn.executions()]
        reporting = {event.run for event in events if isinstance(event, OutcomeEvent)}
        outcomes = [outcome_of(turn) for turn in turns if turn.id in reporting]
    longest: dict[tuple[str, int], float] = defaultdict(float)
    for row in steps:  # Parallel nodes overlap, and inner nodes are part of outer ones.
        longest[row.run, row.step] = max(longest[row.run, row.step], row.seconds or 0)
    seconds = sum(longest.values())
    spared = sum((c.model_seconds or c.seconds) - c.seconds for c in calls if c.source != "live")
    guards_retries = sum(isinstance(e, GuardEvent) and e.action == "retry" for e in events)
    unseen = any(isinstance(event, UnseenCallEvent) for event in events)
    echoed, overwritten = _echoes(merged(inputs), output, steps)
    return Result(
        status=position.status,
        message=position.message,
        outcome=next((each for each in reversed(outcomes) if each != "complete"), None),
        turns=len(turns),
        seconds=seconds,
        uncached_seconds=max(0, seconds + spared),
        usage=usage_of(calls),
        nodes=len(steps),
        failed_nodes=sum(row.status == "failed" for row in steps),
        tool_calls=sum(isinstance(event, ToolEvent) for event in events),
        retries=guards_retries or sum(call.finish == "error" for call in calls),
        cut=sum(is_cut(call.finish) for call in calls),
        sampled=any(is_sampled(call.request) for call in calls) if calls and repeats > 1 else None,
        used=sorted(overrides_used(calls, events)),
        requests=key_of(sorted(call.key or key_of(call.request) for call in calls)),
        result=value_key(output),
        asked=None if unseen else asked_key(calls),
        unseen=unseen,
        notices={e.topic or e.message: e.message for e in events if isinstance(e, Notice)},
        revision=position.revision,
        last_step=position.step,
        echoed=echoed,
        overwritten=overwritten,
        rewrote_case=list(_rewrote_case(history, calls, inputs)),
        settings=sorted({event.name for event in events if isinstance(event, SettingEvent)}),
    )


def add_score(result: Result, name: str, score: Score) -> None:
    if score.error is not None:
        result.errors[name] = score.error
        return
    result.scores[name] = score.value
    result.fields_read = sorted(score.fields_read.union(result.fields_read))
    if score.reason is not None:
        result.reasons[name] = score.reason
    if echoed := sorted(score.fields_read & set(result.echoed)):
        result.echoes_read[name] = echoed
        # Looking for the topic in the report is fine. Checking an echo against its source is not.
        read_nothing_else = len(echoed) == len(score.fields_read)
        leaks = [each for each in echoed if read_nothing_else or plain(each) in score.columns_read]
        if leaks and score.value is not None:
            result.leaks[name] = leaks


def _echoes(given: Any, output: Any, steps: list[StepRecord]) -> tuple[list[str], list[str]]:
    """Of the input's fields in the output, those that no node wrote and those that one did."""
    if not isinstance(given, Mapping) or not isinstance(output, Mapping):
        return [], []
    written = {name for row in steps for name in row.writes}
    passed = [name for name in given if name in output]
    return [n for n in passed if n not in written], [n for n in passed if n in written]


def _rewrote_case(history: History, calls: list[CallRecord], given: Any) -> Iterator[OverrideKey]:
    for node, swaps in history.variant.replace.items():
        for old, new in swaps.items():
            key = ("replace", node, old)
            pieces = [
                text[max(0, start - NEARBY) : start + len(old) + NEARBY].strip().replace(old, new)
                for text in texts_in(given)
                if (start := text.find(old)) >= 0
            ]
            varied = (c for c in calls if pieces and list(key) in c.details.get("used", ()))
            sent = (text_of(each) for call in varied for each in messages_of(call.request))
            if any(piece in text for text in sent for piece in pieces):
                yield key
