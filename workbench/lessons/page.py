"""A run as a page of its own: the walk of its lesson, beside a diagram that follows the reader."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.engine.forks.observation import Observed, Observer
from workbench.experiments.results import phrases
from workbench.lessons import walk
from workbench.lessons.page_blocks import PageBlocks
from workbench.run import Run
from workbench.views import markup
from workbench.views.debugger import activity, blackboard, data_flow, replays, source
from workbench.views.debugger.panels import Panels
from workbench.views.diagram import column_width
from workbench.views.document import document
from workbench.views.markup import card, join, tag

_HERE = Path(__file__).parent
_PAGE = Markup("""<div class="muted">{about}</div>
<header><p>{headline} {ending}</p>{switch}</header>{notices}
<div class="wb-columns" style="--left:{width}">
<nav><label><input type="range" aria-label="Step" min="0" max="{end}" value="{end}"></label>
<div class="muted" id="place"></div><div class="wb-diagram">{diagram}</div></nav>
<main>{findings}{walk}<section id="end"><h2>The last state</h2>{state}</section>
{unvisited}<h2>Flow of data</h2>{flow}<h2>Tokens</h2>{tokens}</main></div>""")


def run_page(run: Run) -> str:
    panels = Panels(run)
    history, blocks = panels.history, PageBlocks(panels)
    observed, replay = _observed(panels)
    cells = [
        walk.opening(history, blocks),
        *walk.steps(history, observed, panels.driver.graph, blocks),
    ]
    diagram, ids = panels.layout.painted({}), panels.layout.ids
    panels.room = sys.maxsize  # The last state leaves nothing out.
    body = _PAGE.format(
        about=_about(panels),
        headline=panels.headline(panels.last),
        ending=markup.button("Go to the last state", "go", panels.last + 2),
        switch=markup.markdown_switch(False),
        notices=_notices(panels),
        findings=tag("h2", "Findings") + panels.findings() if panels.found else "",
        width=column_width(diagram),
        end=panels.last + 1,
        diagram=diagram,
        walk=join(map(blocks.rendered, cells)),
        state=blocks.shared(blackboard.fields(panels, panels.last)),
        unvisited=_unvisited(panels, {each.execution.node for each in observed}),
        flow=data_flow.html(panels, replay),
        tokens=activity.tokens(panels, panels.last),
    )
    looks = [{ids[key]: it for key, it in each.items() if key in ids} for each in panels.looks()]
    body += markup.json_script("data", {**blocks.data(), "looks": looks})
    title = history.origin.name or f"Graph {_graph_name(panels)}"
    script, style = ((_HERE / f"page.{it}").read_text(encoding="utf-8") for it in ("js", "css"))
    return document(title, body, script, style)


def _observed(panels: Panels) -> tuple[list[Observed], replays.Replay]:
    """Every execution. Only so many steps are replayed, first those that are not folded."""
    steps = range(panels.last + 2)
    every = [seen for step in steps for seen in Observer(panels.history, step).seen.values()]
    folded = walk.repeats(panels.history, every)
    ranked = sorted(every, key=lambda each: each.execution.id in folded)
    has_ended = panels.last + (panels.status == "failed")
    wanted = dict.fromkeys(it.execution.step for it in ranked if it.execution.step <= has_ended)
    replay = replays.Replay(excuse="not known while the run is under way")
    if panels.status != "running":
        replay = replays.replayed(panels.run, *sorted(list(wanted)[: replays.MOST_REPLAYS]))
    seen = {each.execution.id: each for each in replay.seen}
    excuse = "not on this page, for which this step was not replayed" if seen else replay.excuse
    unseen = (walk.Unseen(each.execution, excuse=excuse) for each in every)
    return [seen.get(each.execution.id, each) for each in unseen], replay


def _graph_name(panels: Panels) -> str:
    """One that was compiled with no name goes by the file of its first node or tool."""
    structure, graph = panels.history.structure, panels.driver.graph
    if structure.name != "LangGraph" or graph is None:
        return structure.name
    functions = (it for node in structure.nodes for it in source.code_of(graph, NodePath(node)))
    modules = (getattr(each, "__module__", None) for each in functions)
    own = (
        it
        for it in modules
        if it and not it.startswith(("__", "langchain", "langgraph", "workbench.agents"))
    )
    return next((f"with code in {it.replace('.', '/')}.py" for it in own), structure.name)


def _about(panels: Panels) -> str:
    """What graph, which models and when."""
    history = panels.history
    models = ", ".join(dict.fromkeys(call.model for call in panels.calls_until(panels.last)))
    began = datetime.fromtimestamp(history.origin.created, UTC)
    size = phrases.count(len(history.structure.nodes), "node")
    parts = [
        f"Graph {_graph_name(panels)}, of {size}",
        f"model {models}" if models else "no model called",
        f"{began.day} {began:%B %Y, %H:%M} UTC",
        f"run {history.id}",
    ]
    return " · ".join(parts)


def _notices(panels: Panels) -> Markup:
    run = panels.run
    variant = tag("pre", repr(run.variant)) if run.variant.overrides() else ""
    asked = [card(tag("b", "The graph asks"), markup.value(each.value)) for each in run.interrupts]
    return join([variant, panels.trouble(), *asked])


def _unvisited(panels: Panels, visited: set[str]) -> Markup:
    folds = [
        tag("div", markup.fold(tag("code", node), source.of_node(panels, node)), data_node=node)
        for node in panels.described
        if node not in visited and panels.driver.graph
    ]
    return join([tag("h2", "Nodes that did not run"), *folds]) if folds else Markup()
