"""A run as a page of its own."""

import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from langgraph.constants import START
from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.experiments.results import phrases
from workbench.run import Run
from workbench.store.encoding import secrets
from workbench.variant.record import restored
from workbench.views import markup
from workbench.views.debugger import activity, blackboard, data_flow, explanation, source, timeline
from workbench.views.debugger.panels import Panels, transitions
from workbench.views.debugger.replays import Replay, replayed, telling_steps
from workbench.views.diagram import column_width
from workbench.views.markup import card, join, spaced, tag
from workbench.views.page.document import document

_LEFT_OUT = Replay(excuse="left out of this page: see run.reads")
_HERE = Path(__file__).parent
_RUN_PAGE = Markup("""<div class="muted">{about}</div><p id="headline"></p>
{notices}<h2>Findings</h2>{findings}<h2>Steps</h2>
<input type="range" aria-label="Step" max="{last}" value="{last}"><div id="timeline"></div>
<div class="wb-columns" style="--left:{width}">
<div class="wb-left"><div class="wb-diagram" id="diagram">{diagram}</div></div>
<div class="wb-right">{switch}<h2>What happened</h2>{unvisited}<div id="story"></div>
<h2>Blackboard</h2><div id="blackboard">{fields}</div>
<h2>Model calls</h2><div id="calls"></div></div></div>
<h2>Flow of data</h2>{flow}<h2>Tokens</h2>{tokens}{data}""")
# HTML is cut around each long text and before each row, since those recur from step to step.
_PIECE = re.compile(
    r'(<span class="text">[^<]{100,})|(?=<(?:div class="message|tr|li|button|details)\b)'
)


def run_page(run: Run) -> str:
    """A step holds only what differs from the last, and each piece of HTML is there once."""
    panels, pieces = Panels(run), dict[str, int]()
    names = blackboard.in_order(panels, panels.history.refs(panels.last))
    places = {name: f"field{n}" for n, name in enumerate(names)}

    def packed(html: str) -> list[int]:
        return [pieces.setdefault(piece, len(pieces)) for piece in _PIECE.split(html) if piece]

    ids, story = panels.layout.ids, _Story(panels)
    steps = [
        {
            "html": {place: packed(html) for place, html in changed.items()},
            "looks": {ids[key]: look for key, look in looks.items() if key in ids},
        }
        for changed, looks in zip(_changes(panels, places, story), panels.looks(), strict=True)
    ]
    overrides = secrets.with_settings(run.variant.overrides(), secrets.without_secrets)
    variant = tag("pre", repr(restored(overrides))) if overrides else ""
    asked = [card(tag("b", "The graph asks"), markup.value(each.value)) for each in run.interrupts]
    diagram, visits = panels.layout.painted({}), _visits(panels)
    body = _RUN_PAGE.format(
        about=_about(panels),
        switch=markup.markdown_switch(False),
        notices=join([variant, panels.trouble(), *asked]),
        findings=panels.findings(),
        last=panels.last,
        width=column_width(diagram),
        diagram=diagram,
        fields=join(tag("div", id=place) for place in places.values()),
        flow=story.data_flow(),
        tokens=activity.tokens(panels, panels.last),
        unvisited=join(_unvisited(panels, node) for node in panels.described if node not in visits),
        data=markup.json_script("data", {"pieces": list(pieces), "steps": steps, "visits": visits}),
    )
    title = panels.history.origin.name or panels.history.structure.name
    return document(title, body, (_HERE / "run_page.js").read_text(encoding="utf-8"))


def _about(panels: Panels) -> str:
    """What graph, which models and when."""
    history = panels.history
    models = ", ".join(dict.fromkeys(call.model for call in panels.calls_until(panels.last)))
    began = datetime.fromtimestamp(history.origin.created, UTC)
    size = phrases.count(len(history.structure.nodes), "node")
    parts = [
        f"Graph {history.structure.name}, of {size}",
        f"on {models}" if models else "no model called",
        f"{began.day} {began:%B %Y, %H:%M} UTC",
        f"run {history.id}",
    ]
    return " · ".join(parts)


def _visits(panels: Panels) -> dict[str, list[tuple[int, list[str]]]]:
    """By node, the steps of the slider at which it is told of, and where the run went from it."""
    visits: dict[str, list[tuple[int, list[str]]]] = {}
    for step in range(panels.last + 2):
        for row in explanation.visits(panels, step):
            goals = [goal for _, goal in transitions(row)]
            visits.setdefault(row.node, []).append((min(step, panels.last), goals))
    return visits


def _unvisited(panels: Panels, node: str) -> Markup:
    title = spaced(tag("b", node), markup.muted("did not run"))
    body = [explanation.purpose(panels, node), source.of_node(panels, node)]
    return tag("div", card(title, body), data_node=node, hidden="")


class _Story:
    """What each step did."""

    def __init__(self, panels: Panels) -> None:
        self._panels, self._sources = panels, dict[str, Markup]()
        steps = () if panels.status == "running" else telling_steps(panels)
        self._replays = {step: replayed(panels.run, step) for step in steps}

    def data_flow(self) -> Markup:
        replays = self._replays.values()
        whole = next(iter(replays), Replay())._replace(
            seen=[it for each in replays for it in each.seen]
        )
        return data_flow.html(self._panels, whole)

    def html(self, at: int) -> Markup:
        panels = self._panels
        parts = [explanation.notes(panels, at)]
        for step in range(at, panels.reach(at) + 1):
            replay = self._replays.get(step, _LEFT_OUT)
            rows = explanation.visits(panels, step)
            for row in rows[: explanation.MOST_VISITS]:
                parts.append(explanation.card(panels, row, replay, self._source(row.node)))
            parts.append(explanation.left_out(rows))
        return join(parts)

    def _source(self, node: str) -> Markup:
        if node not in self._sources and NodePath(node).name != START:
            code = source.of_node(self._panels, node)
            self._sources[node] = markup.fold(markup.muted("source"), code)
        return self._sources.get(node, Markup())


def _changes(panels: Panels, places: dict[str, str], story: _Story) -> Iterator[dict[str, Markup]]:
    """For each step, the HTML of those places that differ from the step before."""
    before = panels.history.refs(0)
    stale = set(places)  # fields that are shown with a change that is no longer news
    for at in range(panels.last + 1):
        now = panels.history.refs(at)
        changed = {name for name, _ in now.items() ^ before.items()}
        panels.room = sys.maxsize if at == panels.last else markup.ROOM
        html = {
            "headline": panels.headline(at),
            "timeline": timeline.html(panels, at),
            "story": story.html(at),
            "calls": activity.calls(panels, at),
        }
        for name in places if at == panels.last else changed | stale:
            html[places[name]] = blackboard.field(panels, at, name, now.get(name), before.get(name))
        yield html
        before, stale = now, changed
