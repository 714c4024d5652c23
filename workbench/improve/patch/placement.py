"""Tries places for each override in turn, and keeps the first at which the check passes."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.common.node_path import NodePath
from workbench.errors import WorkbenchError
from workbench.history.structure import Graph, GraphStructure
from workbench.improve.patch import arguments, literals, messages, saved
from workbench.improve.patch.applied import lacking, without
from workbench.improve.patch.check import Check, Replay, is_made_again, stored_runs
from workbench.improve.patch.project import Project
from workbench.improve.patch.sightings import Sightings
from workbench.improve.patch.sources import CannotPatch, Edit, Texts, edited
from workbench.models.overrides import system_position
from workbench.models.request import messages_of, text_of
from workbench.variant.application import check_nodes
from workbench.variant.examples import messages_in
from workbench.variant.record import Override, Variant, each_override

MOST_PLACES_TRIED = 20  # for one override
# As a Variant applies them, so that those which are left still act on what they acted on.
_ORDER = ("prompts", "model", "options", "think", "replace", "system", "examples", "tools")
Places = Iterator[list[Edit]]


def patch(variant: Variant, graph: Graph) -> str:
    GraphStructure.of(graph)  # It refuses what is no graph.
    check_nodes(graph, {each.node for each in each_override(variant.overrides()) if each.node})
    if not variant.overrides():
        return ""
    try:
        runs = stored_runs(graph, variant)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            project = Project(graph, Path(scratch))
            # What the graph prints would come again for each place that is tried.
            with closing(Check(project, runs)) as check, redirect_stdout(io.StringIO()):
                return _diff(project, check, graph, variant)
    except CannotPatch as reason:
        raise WorkbenchError(
            f"Cannot write these overrides as a diff. {reason} variant.apply(graph) ships them "
            "with no change to the source."
        ) from None


def _diff(project: Project, check: Check, graph: Graph, variant: Variant) -> str:
    """The files may have been patched, before or after the graph was loaded from them."""
    used, files = check.used, check.replay({}, Variant())
    left = lacking(variant, files.graph, files.calls, used) if files.graph else variant
    if not left.overrides():
        return ""
    check.take_as_reference(graph, lacking(variant, graph, check.own_calls(graph), used))
    return Patch(project, check, left).diff()


class Patch:
    """At each moment, `texts` under the overrides that are `left` send what the variant does."""

    def __init__(self, project: Project, check: Check, variant: Variant) -> None:
        self._project, self._check = project, check
        self._texts: Texts = {}
        self._left = variant.overrides()
        self._now = check.replay({}, variant)
        if self._now.difference:
            raise CannotPatch(
                f"In a copy of {project.root} as it is now, {self._now.difference}. If its files "
                "have changed, load the graph again."
            )
        # An output with the time in it is never the same twice.
        self._outputs = self._now.outputs if self._now.outputs == check.outputs else None

    def diff(self) -> str:
        overrides = sorted(each_override(self._left), key=lambda each: _ORDER.index(each.key[0]))
        for override in overrides:
            if override.key not in self._check.used:
                raise CannotPatch(
                    f"The override {override.words} reaches no call of the stored runs, so it "
                    "cannot be checked. Unless it is applied already, run the graph on an input "
                    "that needs it."
                )
        for override in overrides:
            self._place(override)
        remark = self._save_the_rest() if self._left else ""
        return remark + self._project.diff(self._texts)

    def _place(self, override: Override) -> None:
        calls, key = self._check.used[override.key], override.key
        if not all(map(is_made_again, calls)):
            return
        if key[0] == "examples" and key[1] in self._left.get("nearest", {}):
            return
        left = without(self._left, key)
        unchanged = self._check.replay(self._texts, Variant(**left))
        if self._passes(unchanged, override):  # The source says so already.
            self._left = left
            return
        places = self._places(override, {call.node for call in calls}, unchanged)
        self._keep_first(places, left, override)

    def _places(self, override: Override, nodes: set[str], unchanged: Replay) -> Places:
        """`unchanged` shows what the node sends without the override."""
        field, *names = override.key
        value: Any = self._left[field]
        for name in names:
            value = value[name]
        written = literals.literals_in(self._project.sources(self._texts))
        requests = [call.request for call in unchanged.calls if call.node in nodes]
        keeps_placeholders = False
        for old, new, before, after in _changed_texts(override, value, requests, unchanged):
            yield from literals.swaps(written, old, new)
            for edit, keeps in literals.rewrites(written, before, after):
                keeps_placeholders |= keeps
                yield [edit]
        if field in ("model", "options", "think"):
            values = {"reasoning" if field == "think" else field: value}
            if field == "options":
                values = {k: v for k, v in value.items() if not isinstance(v, dict)}
            yield from arguments.settings(self._sightings(), nodes, values)
        elif field == "examples":
            added = messages.Addition(list(messages_in(value)))
            yield from messages.additions(self._sightings(), nodes, added)
        elif field == "system" and not keeps_placeholders:
            added = messages.Addition([{"role": "system", "content": value}])
            yield from messages.additions(self._sightings(), nodes, added)

    def _sightings(self) -> Sightings:
        seen = Sightings(self._project.sources(self._texts))
        with seen.watching():
            self._check.replay({**self._texts, **seen.texts}, Variant(**self._left))
        return seen

    def _keep_first(self, places: Places, left: dict[str, Any], override: Override | None) -> bool:
        for texts in islice(_distinct(map(edited, places)), MOST_PLACES_TRIED):
            replay = self._check.replay({**self._texts, **texts}, Variant(**left))
            if self._passes(replay, override):
                self._texts, self._left, self._now = {**self._texts, **texts}, left, replay
                return True
        return False

    def _passes(self, replay: Replay, override: Override | None) -> bool:
        if replay.difference or self._outputs not in (None, replay.outputs):
            return False
        return override is None or all(
            self._is_right_unseen(NodePath(node), replay, override)
            for node in replay.reach.keys() - self._check.nodes_seen_whole
        )

    def _is_right_unseen(self, node: NodePath, replay: Replay, override: Override) -> bool:
        """Code that no stored run ran must change if the override is for it, and only then."""
        now, then = self._now.reach.get(node), replay.reach[node]
        if override.key[0] in ("tools", "prompts"):
            return True
        if override.node is not None and override.node not in node.aliases:
            return now == then
        was_asked = any(call.node == node for call in self._check.used[override.key])
        return was_asked or now != then or not then.has_model

    def _save_the_rest(self) -> str:
        rest, graph = Variant(**self._left), self._now.graph
        assert graph is not None
        if not self._keep_first(saved.applications(self._sightings(), graph, rest), {}, None):
            raise CannotPatch(f"No change to the source was seen to do what {rest!r:.200} does.")
        names = " and ".join(f"`{name}`" for name in rest.overrides())
        return (
            f"# No place in the source was found for {names}.\n"
            "# So this diff saves that as a file, and applies it where the graph is made.\n"
        )


def _changed_texts(
    override: Override, value: Any, requests: list[dict[str, Any]], unchanged: Replay
) -> list[tuple[str, str, str, str]]:
    """Each text that is swapped and what for, and the whole that holds it, before and after."""
    field, name = override.key[0], override.key[-1]
    sent = [messages_of(request) for request in requests]
    if field == "replace":
        texts = dict.fromkeys(text_of(message) for each in sent for message in each)
        return [(name, value, text, text.replace(name, value)) for text in texts if name in text]
    olds: list[str] = []
    if field == "system":
        olds = [text_of(each[n]) for each in sent if (n := system_position(each)) is not None]
    elif field == "tools":
        tools = [tool["function"] for request in requests for tool in request.get("tools") or ()]
        olds = [tool.get("description") for tool in tools if tool["name"] == name]
    elif field == "prompts":
        olds = [each.template for each in unchanged.prompts if each.name == name]
    elif field == "model":
        olds = [request.get("model", "") for request in requests]
    return [(old, value, old, value) for old in dict.fromkeys(olds) if old]


def _distinct(changes: Iterable[Texts]) -> Iterator[Texts]:
    seen: list[Texts] = [{}]
    for texts in changes:
        if texts not in seen:
            seen.append(texts)
            yield texts
