"""A run in words, step by step, as Markdown. A notebook and a page both show it."""

import inspect
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from langgraph.constants import END, START

from workbench.common.node_path import NodePath
from workbench.engine.forks.observation import Observed, Route
from workbench.experiments.results.phrases import count
from workbench.history import failures
from workbench.history.findings import findings_of
from workbench.history.history import EDIT, History
from workbench.history.structure import Edge, Graph
from workbench.lessons.markdown import Blocks, called, code, folded, names, words
from workbench.store.events import AnswerEvent, GuardEvent, NoteEvent, ToolEvent
from workbench.store.records import CallRecord, StepRecord
from workbench.views.debugger.source import code_of

VISITS_SHOWN = 2  # of a node, beside its last. Those between are folded.


@dataclass
class Unseen(Observed):
    """An execution that was not replayed."""

    excuse: str = ""  # ends the sentence "What it read is …"


def opening(history: History, blocks: Blocks) -> str:
    given = history.setup("input")
    parts = [
        "This follows one real run of a graph. Its *nodes* are functions that share one state: "
        "each reads some of the state's fields, and writes others. In the diagram, a solid edge is "
        "always taken. Among dashed edges, a function called a *router* chooses.",
        f"{_outcome(history)}It began with:",
        blocks.fields(given if isinstance(given, Mapping) else {"input": given}),
    ]
    return "\n\n".join([*parts, *_asides(history, 0, blocks)])


def _outcome(history: History) -> str:
    if history.status() == "failed":
        return f"**The run failed** in step {history.step + 1}. "
    verb = "took" if history.status() == "finished" else "has so far taken"
    return f"The run {verb} {count(history.step, 'step')}. "


def steps(
    history: History, observed: list[Observed], graph: Graph | None, blocks: Blocks
) -> Iterator[str]:
    """The cells: the nodes, and then each step, or stretch of a long loop."""
    walk, usual = _Walk(history, graph, blocks), repeats(history, observed)
    yield walk.overview(observed)
    cells = []
    for step, group in groupby(observed, lambda each: each.execution.step):
        executions, parts = list(group), list[str]()
        is_folded = all(each.execution.id in usual for each in executions)
        for is_usual, stretch in groupby(executions, lambda each: each.execution.id in usual):
            texts = [blocks.execution(it.execution, _joined(walk.execution(it))) for it in stretch]
            title = f"{len(texts)} more runs of the same nodes"
            parts += [folded(title, *texts)] if is_usual and not is_folded and texts[1:] else texts
        parts += _asides(history, step, blocks) if step else ()  # The opening has those of step 0.
        cells.append((is_folded, step, blocks.step(step, _joined(parts))))
    for is_folded, run in groupby(cells, lambda cell: cell[0]):
        _, numbers, told = zip(*run, strict=True)
        title = f"Steps {numbers[0]} to {numbers[-1]} go round the same loop"
        yield from [folded(title, *told)] if is_folded and told[1:] else filter(None, told)


def repeats(history: History, observed: list[Observed]) -> set[int]:
    """The ids of the executions to fold: those amid a loop that show nothing new."""
    executions = [each.execution for each in observed]
    total, visits = Counter(each.node for each in executions), Counter[str]()
    touched = {each.step for each in (*history.events(NoteEvent), *history.executions(node=EDIT))}
    found, ways = set(), set()
    for each in executions:
        visits[each.node] += 1
        way = each.node, each.status, *each.routes
        is_amid = VISITS_SHOWN < visits[each.node] < total[each.node]
        if is_amid and way in ways and each.step not in touched:
            found.add(each.id)
        ways.add(way)
    return found


def warnings(history: History) -> Iterator[str]:
    """A cell, if there is any finding."""
    if found := findings_of(history):
        lines = (f"- In step {each.step}: {words(each.message)}" for each in found)
        more = "These are found by rule, so the run may have other faults."
        yield "\n\n".join(["## What the run's record warns of", "\n".join(lines), more])


def ending(history: History, observed: list[Observed], graph: Graph, blocks: Blocks) -> str:
    """The last state, and the code of the nodes that did not run."""
    ran = {each.execution.node for each in observed}
    idle = [NodePath(path) for path, _ in history.structure.walk() if path not in ran]
    functions = (each for path in idle for each in code_of(graph, path))
    listing = blocks.source(list(dict.fromkeys(filter(None, map(_source_of, functions)))))
    state = folded("The whole state", blocks.fields(history.state()))
    unrun = listing and folded("The code of the nodes that did not run", listing)
    return _joined(["## At the end", state, unrun])


def _joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


class _Walk:
    def __init__(self, history: History, graph: Graph | None, blocks: Blocks) -> None:
        self._history, self._graph, self._blocks = history, graph, blocks
        self._nodes = dict(history.structure.walk())
        self._text_of = cache(_source_of)
        self._changed: dict[int, dict[str, str]] = {}  # by execution
        self._edges = defaultdict[str, list[Edge]](list)  # by the node that they leave
        inner = ((path, node.subgraph) for path, node in self._nodes.items() if node.subgraph)
        for around, structure in (("", history.structure), *inner):
            for edge in structure.edges:
                self._edges[NodePath(around).child(edge.source)].append(edge)

    def overview(self, observed: list[Observed]) -> str:
        lines, by_node = [], defaultdict(list)
        for seen in observed:
            by_node[seen.execution.node].append(seen)
        for path in self._nodes:
            own = by_node[path]
            read = [name for each in own for name in each.reading.values]
            changed = [name for each in own for name in self._changes(each.execution)]
            reads = names(read) if read else "no field"
            reads = "the whole state" if any(each.reading.is_whole for each in own) else reads
            did = "It" if all(isinstance(it, Unseen) for it in own) else f"It read {reads}, and"
            did += f" changed {names(changed) if changed else 'nothing'}."
            about = filter(None, [self._purpose(path), did if own else "It did not run this time."])
            lines.append(f"- {code(path)}: {' '.join(about)}")
        return "## The nodes\n\n" + "\n".join(lines)

    def execution(self, seen: Observed) -> Iterator[str]:
        execution, path = seen.execution, NodePath(seen.execution.node)
        if path.name != START:
            yield f"## Step {execution.step}: {code(path)}"
            if path in self._nodes:
                yield self._purpose(path)
                yield from self._source("Its code", self._code(path))
            yield _reading(seen, self._blocks)
            yield from _happenings(self._history, execution, self._blocks)
            yield from self._writing(seen)
        if execution.status == "finished":
            yield from self._ways(seen)

    def _code(self, path: str) -> list[Any]:
        return list(code_of(self._graph, NodePath(path))) if self._graph else []

    def _purpose(self, path: str) -> str:
        """A library's docstring is written for those who work on that library."""
        is_borrowed = any(map(_is_langchains, self._code(path)))
        return "LangChain supplies it." if is_borrowed else _summary(self._nodes[path].doc)

    def _source(self, title: str, functions: Iterable[Any]) -> Iterator[str]:
        texts = filter(None, map(self._text_of, filter(inspect.isroutine, functions)))
        if listing := self._blocks.source(list(texts)):
            yield folded(title, listing)

    def _changes(self, execution: StepRecord) -> dict[str, str]:
        """Its writes, but for those that put back what was there."""
        if execution.id in self._changed:
            return self._changed[execution.id]
        before, after = self._history.input_refs(execution), self._history.refs(execution.step)
        merged = self._history.structure.merged
        self._changed[execution.id] = {
            name: ref
            for name, ref in execution.writes.items()
            if before.get(name) != ref or (name in merged and after.get(name) != ref)
        }
        return self._changed[execution.id]

    def _writing(self, seen: Observed) -> Iterator[str]:
        execution, changes = seen.execution, self._changes(seen.execution)
        if execution.error:
            yield f"**It failed:**\n\n{self._blocks.text(failures.in_words(execution.error))}"
        elif execution.status != "finished":
            yield f"**It has not finished:** it is {execution.status}."
        elif changes:
            yield f"**It wrote:**\n\n{self._blocks.fields(self._history.read(changes))}"
        elif not execution.writes:
            yield "**It changed** nothing."
        for name in (each for each in changes if each in self._history.structure.merged):
            yield f"A reducer merged that into {code(name)}{self._growth(seen, name)}."
        if same := [name for name in execution.writes if name not in changes]:
            yield f"It wrote {names(same)} with no change."

    def _growth(self, seen: Observed, name: str) -> str:
        """Counting reads the whole list, so it is done only where a replay has read it anyway."""
        history, step = self._history, seen.execution.step
        is_inner = NodePath(seen.execution.node).is_nested
        if isinstance(seen, Unseen) or is_inner or step > history.step:
            return ""
        refs = (history.refs(at).get(name) for at in (step - 1, step))
        before, after = (len(history.values.items(ref) or ()) if ref else 0 for ref in refs)
        return f", which in this step went from {before} to {count(after, 'item')}" if after else ""

    def _ways(self, seen: Observed) -> Iterator[str]:
        execution, path = seen.execution, NodePath(seen.execution.node)
        edges = self._edges[path]
        if execution.gotos:
            chosen = names(execution.routes[: execution.gotos])
            yield _question([each for each in edges if each.kind == "goto"])
            yield _answer(f"To {chosen}. The node chose that itself, with a `Command`.")
        choices = [each for each in edges if each.kind == "conditional"]
        for route in seen.routes:
            yield _question(choices)
            yield f"The router {code(route.router)} decides. {_summary(route.doc)}".strip()
            yield from self._source("The router's code", [route.code])
            yield _answer(*_reason(route, choices, self._blocks))
        fixed = [each.target for each in edges if each.kind in ("plain", "join") and each.target]
        if choices and isinstance(seen, Unseen):
            taken = [each for each in execution.routes[execution.gotos :] if each not in fixed]
            yield _question(choices)
            yield _answer(f"To {names(taken or [END])}. The reason is {words(seen.excuse)}.")
        if fixed and path.name != START:
            yield f"A fixed edge leads on to {names(fixed)}."


def _source_of(function: Any) -> str:
    """Not that of LangChain or LangGraph."""
    with suppress(OSError, TypeError):
        if inspect.isroutine(function) and not _is_langchains(function):
            lines, first = inspect.getsourcelines(function)
            place = f"{Path(inspect.getfile(function)).name}, line {first}"
            return f"# {place}\n{textwrap.dedent(''.join(lines)).rstrip()}"
    return ""


def _is_langchains(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith(("langchain.", "langgraph."))


def _reading(seen: Observed, blocks: Blocks) -> str:
    if isinstance(seen, Unseen):
        return f"What it read is {words(seen.excuse)}."
    more = "" if seen.is_complete else "\n\nIt may read more: only part of it could be replayed."
    if seen.reading.is_whole:
        return f"**It takes in the whole state.**{more}"
    if not seen.reading.values:
        return f"**It read** no field.{more}"
    return f"**It read:**\n\n{blocks.fields(seen.reading.values)}{more}"


def _happenings(history: History, execution: StepRecord, blocks: Blocks) -> Iterator[str]:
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
                yield folded("The prompt that it sent", blocks.prompt(each))
                yield f"**The model {code(each.model)} replied:**\n\n{blocks.reply(each)}"
            case ToolEvent() if each.status != "waiting":
                given = code(called(each.tool, each.arguments))
                yield f"**It called** {given}, and got:\n\n{blocks.text(each.result)}"
            case GuardEvent():
                yield f"**A guard acted** ({words(each.action)}): {words(each.reason)}"
            case AnswerEvent(value=str(ref)):
                question, answer = history.values.get(ref)
                yield "**It asked a person:**"
                yield blocks.fields({"asked": question.value, "answer": answer})


def _question(edges: list[Edge]) -> str:
    targets = list(dict.fromkeys(each.target for each in edges if each.target))
    choices = f": {names(targets, 'or')}" if len(targets) > 1 else ""
    return f"**Where does the run go next{choices}? Why?**"


def _answer(*parts: str) -> str:
    return folded("Check your answer", *parts)


def _reason(route: Route, edges: list[Edge], blocks: Blocks) -> Iterator[str]:
    router = code(route.router)
    if route.read is None:
        yield f"To {names(route.to)}. Why is not known: {router} did not decide the same again."
        return
    labels = [each.label for each in edges if each.label and each.target in route.to]
    edge = f", by the edge {names(labels, 'or')}" if labels else ""
    read = f"read:\n\n{blocks.fields(route.read)}" if route.read else "read no field."
    yield f"To {names(route.to)}{edge}. {router} {read}"


def _summary(doc: str) -> str:
    return words(doc.partition("\n\n")[0])


def _asides(history: History, step: int, blocks: Blocks) -> Iterator[str]:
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
        yield f"**This changed too,** {how}:\n\n{blocks.fields(history.read(altered))}"
    for edit in (each for each in records if each.node == EDIT and each.writes):
        yield f"**A person then edited the state:**\n\n{blocks.fields(history.read(edit.writes))}"
    for note in history.events(NoteEvent, step=step):
        yield f"> **Note:** {words(note.text)}"
