"""The picture of a run that stays in a saved notebook."""

from markupsafe import Markup

from workbench.run import Run
from workbench.store.encoding import secrets
from workbench.views import markup, snippets
from workbench.views.debugger.panels import Panels
from workbench.views.markup import join, spaced, tag

_STILL_STYLE = (
    "<style>.next path{stroke:#1f6fd0;stroke-width:2.5}.visited path{fill:#d9f0e0}</style>"
)


def how_to_reopen(run: Run) -> Markup:
    code = tag("code", snippets.opening(run))
    return spaced("This is the last picture of the run. To go on, run", code, "in a cell.")


def html(panels: Panels) -> Markup:
    """Plain enough to survive in an untrusted notebook, which drops styles and scripts."""
    picture = str(panels.diagram(panels.last)).replace("<g ", f"{_STILL_STYLE}<g ", 1)
    rows = [
        [name, markup.Renderer(room=0).value(panels.read(ref).value, depth=1)]
        for name, ref in panels.history.refs(panels.last).items()
    ]
    found = join(tag("p", f"⚠ {each.message}") for each in panels.found)
    whole = join(
        [
            tag("p", panels.headline(panels.last)),
            markup.image(
                picture.encode(), "image/svg+xml", "The graph, with the nodes that have run"
            ),
            markup.fold("Blackboard", markup.table(["field", "value"], rows)),
            markup.fold(f"Findings ({len(panels.found)})", found) if found else "",
            tag("p", how_to_reopen(panels.run)),
        ]
    )
    return Markup(secrets.without_known(str(whole)))
