"""A run in words, step by step, as Markdown."""

import inspect
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from langgraph.constants import START

from workbench.common.node_path import NodePath
from workbench.engine.forks.observation import Observed, Route
from workbench.history.findings import findings_of
from workbench.history.history import EDIT, History
from workbench.history.structure import Edge, Graph
from workbench.lessons.markdown import block, called, code, cut, fields, folded, names, words
from workbench.models.request import messages_of, reply_of, text_of
from workbench.store.events import AnswerEvent, GuardEvent, NoteEvent, ToolEvent
from workbench.store.records import CallRecord, StepRecord
from workbench.views.debugger.source import _code_of

VISITS_SHOWN = 2  # of a node, beside its last. Those between are folded.
LONGEST_PROMPT = 6_000  # characters


def opening(history: History, name: str) -> str:
    given = history.setup("input")
    parts = [
        f"# A tour of {code(name)}",
        "This follows one real run of a graph. Its *nodes* are functions that share one state: "
        "each reads some of the state's fields, and writes others. In the diagram, a solid edge is "
        "always taken. Among dashed edges, a function called a *router* chooses.",
        "The run began with:",
        fields(given if isinstance(given, Mapping) else {"input": given}),
    ]
    return "\n\n".join([*parts, *_asides(history, 0)])


def steps(history: History, observed: list[Observed], graph: Graph | None) -> Iterator[str]:
    """The cells: the nodes, each step or stretch of a long loop, and what the record warns of."""
    walk = _Walk(history, graph)
    yield walk.overview(observed)
    total, visits = Counter(each.execution.node for each in observed), Counter[str]()
    noted = {note.step for note in history.events(NoteEvent)}
    cells = []
    for step, group in groupby(observed, lambda each: each.execution.step):
        executions = list(group)
        nodes = [each.execution.node for each in executions]
        visits.update(nodes)
        is_folded = step not in noted and all(VISITS_SHOWN < visits[n] < total[n] for n in nodes)
        parts = [part for each in executions for part in walk.execution(each)]
        parts += _asides(history, step) if step else ()  # The opening has those of step 0.
        cells.append((is_folded, step, "\n\n".join(parts)))
    for is_folded, stretch in groupby(cells, lambda cell: cell[0]):
        _, numbers, texts = zip(*stretch, strict=True)
        title = f"Steps {numbers[0]} to {numbers[-1]} go round the same loop"
        yield from [folded(title, *texts)] if is_folded else filter(None, texts)
    if found := findings_of(history):
        lines = (f"- In step {each.step}: {words(each.message)}" for each in found)
        yield "## What the run's record warns of\n\n" + "\n".join(lines)


class _Walk:
    def __init__(self, history: History, graph: Graph | None) -> None:
        self._history, self._graph = history, graph
        self._nodes = dict(history.structure.walk())
        self._listed: set[str] = set()  # the source that an earlier step has shown

    def overview(self, observed: list[Observed]) -> str:
        lines = []
        for path, node in self._nodes.items():
            own = [each for each in observed if each.execution.node == path]
            read = [name for each in own for name in each.reading.values]
            changed = [name for each in own for name in self._changes(each.execution)]
            reads = names(read) if read else "no field"
            reads = "the whole state" if any(each.reading.is_whole for each in own) else reads
            did = f"It read {reads}, and changed {names(changed) if changed else 'nothing'}."
            about = filter(None, [_summary(node.doc), did if own else "It did not run this time."])
            lines.append(f"- {code(path)}: {' '.join(about)}")
        return "## The nodes\n\n" + "\n".join(lines)

    def execution(self, seen: Observed) -> Iterator[str]:
        execution, path = seen.execution, NodePath(seen.execution.node)
        if path.name != START:
            yield f"## Step {execution.step}: {code(path)}"
            if node := self._nodes.get(path):
                yield from filter(None, [_summary(node.doc)])
                yield from self._source(
                    "Its code", _code_of(self._graph, path) if self._graph else ()
                )
            yield _reading(seen)
            yield from _happenings(self._history, execution)
            yield from self._writing(execution)
        if not execution.error:
            yield from self._ways(seen)

    def _source(self, title: str, functions: Iterable[Any]) -> Iterator[str]:
        """Once for each function, and not that of LangChain or LangGraph."""
        texts = []
        for function in filter(inspect.isroutine, functions):
            with suppress(OSError, TypeError):
                if not function.__module__.startswith(("langchain", "langgraph")):
                    texts.append(textwrap.dedent(inspect.getsource(function)).rstrip())
        if texts := [each for each in texts if each not in self._listed]:
            self._listed.update(texts)
            yield folded(title, block("\n\n".join(texts), "python"))

    def _changes(self, execution: StepRecord) -> dict[str, str]:
        """Its writes, but for those that put back what was there."""
        before, after = self._history.input_refs(execution), self._history.refs(execution.step)
        merged = self._history.structure.merged
        return {
            name: ref
            for name, ref in execution.writes.items()
            if before.get(name) != ref or (name in merged and after.get(name) != ref)
        }

    def _writing(self, execution: StepRecord) -> Iterator[str]:
        changes = self._changes(execution)
        if execution.error:
            yield f"**It failed:**\n\n{block(execution.error)}"
        elif changes:
            yield f"**It wrote:**\n\n{fields(self._history.read(changes))}"
        else:
            yield "**It changed** nothing."
        if merged := [name for name in changes if name in self._history.structure.merged]:
            yield f"A reducer merges what is written to {names(merged)} with what was there."
        if same := [name for name in execution.writes if name not in changes]:
            yield f"It wrote {names(same)} with no change."

    def _ways(self, seen: Observed) -> Iterator[str]:
        execution, path = seen.execution, NodePath(seen.execution.node)
        edges = self._edges_from(path)
        if execution.gotos:
            chosen = names(execution.routes[: execution.gotos])
            yield _question([each for each in edges if each.kind == "goto"])
            yield _answer(f"To {chosen}. The node chose that itself, with a `Command`.")
        choices = [each for each in edges if each.kind == "conditional"]
        for route in seen.routes:
            yield _question(choices)
            yield f"The router {code(route.router)} decides. {_summary(route.doc)}".strip()
            yield from self._source("The router's code", [route.code])
            yield _answer(*_reason(route, choices))
        fixed = [each.target for each in edges if each.kind in ("plain", "join") and each.target]
        if fixed and path.name != START:
            yield f"A fixed edge leads on to {names(fixed)}."

    def _edges_from(self, path: NodePath) -> list[Edge]:
        around = self._nodes.get(path.parent)
        structure = (around and around.subgraph) if path.is_nested else self._history.structure
        return [each for each in structure.edges if each.source == path.name] if structure else []


def _reading(seen: Observed) -> str:
    more = "" if seen.is_complete else "\n\nIt may read more: only part of it could be replayed."
    if seen.reading.is_whole:
        return f"**It takes in the whole state.**{more}"
    if not seen.reading.values:
        return f"**It read** no field.{more}"
    return f"**It read:**\n\n{fields(seen.reading.values)}{more}"


def _happenings(history: History, execution: StepRecord) -> Iterator[str]:
    """Its model calls, tool calls, guards and questions, in the order in which they ended."""
    where = {"step": execution.step, "task": execution.task}
    answers = history.events(AnswerEvent, step=execution.step)
    entries = [
        *history.calls(**where),
        *history.events(ToolEvent, **where),
        *history.events(GuardEvent, **where),
        *(each for each in answers if each.address == execution.address),
    ]
    for each in sorted(entries, key=lambda entry: entry.time):
        match each:
            case CallRecord():
                yield from _call(each)
            case ToolEvent() if each.status != "waiting":
                given = code(called(each.tool, each.arguments))
                yield f"**It called** {given}, and got:\n\n{block(cut(each.result))}"
            case GuardEvent():
                yield f"**A guard acted** ({words(each.action)}): {words(each.reason)}"
            case AnswerEvent(value=str(ref)):
                question, answer = history.values.get(ref)
                yield f"**It asked a person:**\n\n{fields({'asked': question, 'answer': answer})}"


def _call(call: CallRecord) -> Iterator[str]:
    said = reply_of(call.request, call.response)
    prompt = "\n\n".join(f"{m.get('role')}: {text_of(m)}" for m in messages_of(call.request))
    asked = [f"calls {called(each.name, each.arguments)}" for each in said.tool_calls]
    yield folded("The prompt that it sent", block(cut(prompt, LONGEST_PROMPT)))
    reply = "\n".join(filter(None, [call.error or said.text or call.reply, *asked]))
    yield f"**The model {code(call.model)} replied:**\n\n{block(cut(reply))}"


def _question(edges: list[Edge]) -> str:
    targets = list(dict.fromkeys(each.target for each in edges if each.target))
    choices = f": {names(targets, 'or')}" if len(targets) > 1 else ""
    return f"**Where does the run go next{choices}? Why?**"


def _answer(*parts: str) -> str:
    return folded("Check your answer", *parts)


def _reason(route: Route, edges: list[Edge]) -> Iterator[str]:
    router = code(route.router)
    if route.read is None:
        yield f"To {names(route.to)}. Why is not known: {router} did not decide the same again."
        return
    labels = [each.label for each in edges if each.label and each.target in route.to]
    edge = f", by the edge {names(labels, 'or')}" if labels else ""
    read = f"read:\n\n{fields(route.read)}" if route.read else "read no field."
    yield f"To {names(route.to)}{edge}. {router} {read}"


def _summary(doc: str) -> str:
    return words(doc.partition("\n\n")[0])


def _asides(history: History, step: int) -> Iterator[str]:
    """What changed in a step that no node wrote, and the notes on it."""
    records = history.executions(with_start=True, step=step)
    before, after = history.refs(max(step - 1, 0)), history.refs(min(step, history.step))
    written = {name for each in records for name in each.writes}
    altered = {
        name: ref
        for name, ref in after.items()
        if name not in written and before.get(name, ref) != ref
    }
    if altered:
        how = "though no node wrote it, as when a node or a router alters a list in place"
        yield f"**This changed too,** {how}:\n\n{fields(history.read(altered))}"
    for edit in (each for each in records if each.node == EDIT and each.writes):
        yield f"**A person then edited the state:**\n\n{fields(history.read(edit.writes))}"
    for note in history.events(NoteEvent, step=step):
        yield f"> **Note:** {words(note.text)}"
