"""What each variant is: its settings, and how its prompts differed from the baseline's."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from markupsafe import Markup

from workbench.experiments.evidence import Evidence
from workbench.experiments.records import Trial
from workbench.experiments.results.analysis import Analysis
from workbench.history.frames import overrides_used
from workbench.history.structure import GraphStructure
from workbench.models.request import messages_of
from workbench.store.events import PromptEvent
from workbench.store.records import CallRecord
from workbench.variant.record import OverrideKey
from workbench.views import markup, word_diff
from workbench.views.marks import as_words
from workbench.views.markup import muted, pill, tag

IN_PROMPTS = ("replace", "prompts", "system", "examples", "tools")  # overrides that a diff shows


class VariantCards:
    def __init__(self, evidence: Evidence, analysis: Analysis, room: int) -> None:
        self.evidence, self.analysis, self.room = evidence, analysis, room

    def html(self) -> Markup:
        node = self.analysis.design.node
        only = tag("p", ["Only the node ", tag("b", node), " ran."]) if node else Markup()
        return only + tag("div", map(self._card, self.analysis.variants), "sides variants")

    def changes(self, variant: str) -> list[Markup]:
        """The body of its card."""
        is_baseline = variant == self.analysis.baseline
        prompts = list(self._baseline_prompts() if is_baseline else self._changed_prompts(variant))
        overrides = self.analysis.design.variants[variant]
        texts = {name: item for name, item in overrides.items() if prompts and name in IN_PROMPTS}
        settings = {name: item for name, item in overrides.items() if name not in texts}
        body = [*self._another_graph(variant), self._table(settings), *prompts]
        if texts:
            body.append(markup.fold(muted("Its overrides"), self._table(texts)))
        return body if any(body) else [muted("The graph as it is.")]

    def _card(self, variant: str) -> Markup:
        models = {part.model for result in self.analysis.of(variant) for part in result.usage}
        role = pill("baseline") if variant == self.analysis.baseline else ""
        title = markup.spaced(tag("b", variant), role, muted(", ".join(sorted(models))))
        return markup.card(title, self.changes(variant))

    def _table(self, overrides: dict[str, Any]) -> Markup:
        renderer = markup.Renderer(self.room, markdown=False)
        rows = [(what, renderer.value(item)) for what, item in override_rows(overrides)]
        return pairs(rows) if rows else Markup()

    def _another_graph(self, variant: str) -> Iterator[Markup]:
        ours, baseline = self._structure(variant), self._structure(self.analysis.baseline)
        if ours and baseline and (differences := baseline.differences(ours)):
            yield tag("div", f"Another graph: {'; '.join(differences)}.")

    def _structure(self, variant: str) -> GraphStructure | None:
        trial = next((each for each in self.analysis.trials if each.variant == variant), None)
        return self.evidence.turns(trial)[-1].structure if trial else None

    def _calls(self, trial: Trial) -> dict[tuple[str, int], CallRecord]:
        """By their node, and how many that node had sent before."""
        calls, sent = {}, Counter[str]()
        for turn in self.evidence.turns(trial):
            for call in turn.calls():
                calls[call.node, sent[call.node]] = call
                sent[call.node] += 1
        return calls

    def _baseline_prompts(self) -> Iterator[Markup]:
        """The first of each node, on one case."""
        own = (each for each in self.analysis.trials if each.variant == self.analysis.baseline)
        if (trial := next((each for each in own if each.result.usage), None)) is None:
            return
        firsts = (call for (_, number), call in self._calls(trial).items() if not number)
        for position, call in enumerate(firsts):
            title = muted(f"What “{call.node}” sent, in case {trial.case}")
            text = markup.Renderer(self.room).prose("\n".join(_messages(call)), markdown=False)
            prompt = tag("div", text, "prompt")
            yield markup.fold(title, prompt) if position else title + prompt

    def _changed_prompts(self, variant: str) -> Iterator[Markup]:
        """The first that differs, and then the first of each override and new system message.

        Any other may differ only because an earlier reply did.
        """
        shown: set[OverrideKey] = set()
        has_differed = False
        for ours, theirs in self.analysis.rivals(variant).values():
            is_same = ours.result.requests_key == theirs.result.requests_key
            if is_same or (has_differed and shown.issuperset(ours.result.used)):
                continue
            before, turns = self._calls(theirs), self.evidence.turns(ours)
            events = [event for turn in turns for event in turn.events(PromptEvent)]
            for key, call in self._calls(ours).items():
                rival = before.get(key)
                causes = overrides_used([call], (each for each in events if each.task == call.task))
                if rival and _system(rival) != _system(call):
                    causes.add(("system", call.node))
                if (has_differed and causes <= shown) or (rival and rival.request == call.request):
                    continue
                has_differed, shown = True, shown | causes
                old, new = _messages(rival) if rival else [], _messages(call)
                if old != new:
                    title = muted(f"What “{call.node}” sent differently, in case {ours.case}")
                    yield title + tag("div", word_diff.by_message(old, new), "prompt")
            shown.update(ours.result.used)


def _system(call: CallRecord) -> list[str]:
    return [as_words(each) for each in messages_of(call.request) if each["role"] == "system"]


def _messages(call: CallRecord) -> list[str]:
    """All the words of a request: its messages, and what it says of its tools."""
    request = call.request
    lines = [as_words(message) for message in messages_of(request)]
    for tool in request.get("tools") or ():
        about = tool.get("function", tool)
        lines.append(f"tool {about.get('name', '')}: {about.get('description', '')}")
    return lines


def override_rows(overrides: dict[Any, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    """Each override of a variant with its place, such as "system > write"."""
    for name, item in overrides.items():
        place = f"{within} > {name}" if within else str(name)
        if place == "replace":
            for node, swaps in item.items():
                for old, new in swaps.items():
                    yield f"replace > {node}", {"old": old, "new": new}
        elif isinstance(item, dict) and item:
            yield from override_rows(item, place)
        else:
            yield place, item


def pairs(rows: list[tuple[str, Markup]]) -> Markup:
    """Every row, however many there are."""
    cells = (tag("tr", [tag("th", name), tag("td", item)]) for name, item in rows)
    return tag("table", cells, "pairs")
