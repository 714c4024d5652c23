"""Views that need no kernel: a page of its own, or a still in a saved notebook."""

import hashlib
import json
from base64 import b64encode
from pathlib import Path

from workbench.run import Run
from workbench.views import activity, markup
from workbench.views.diagram import as_image, column_width
from workbench.views.markup import tag, text
from workbench.views.panels import Panels

_HERE = Path(__file__).parent
_PAGE_STYLE = """
:root { color-scheme: light dark; }
@media (prefers-color-scheme: dark) {
  :root { --jp-ui-font-color1: #e8ecf2; --jp-ui-font-color2: #a3adbb; --jp-layout-color1: #16191e;
          --jp-brand-color1: #6aa9f4; }
  img.plot { filter: invert(0.9) hue-rotate(180deg); }
}
body { max-width: 1100px; margin: 24px auto; padding: 0 16px; background: var(--paper); }
.wb-right { padding: 0 12px; } input { width: 100%; } h2 { font-size: 15px; }
"""
_STILL_STYLE = (
    "<style>.next path{stroke:#1f6fd0;stroke-width:2.5}.visited path{fill:#d9f0e0}</style>"
)


def document(title: str, body: str, script: str = "") -> str:
    """A page that can load nothing, and run no script but ours."""
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    policy += f"script-src 'sha256-{digest}'"
    style = (_HERE / "style.css").read_text(encoding="utf-8") + _PAGE_STYLE
    return (
        f'<!doctype html><html><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" '
        f'content="{policy}"><meta name="viewport" content="width=device-width">'
        f'<title>{text(title)}</title><style>{style}</style><body class="wb"><h1>{text(title)}</h1>'
        f"{body}<script>{script}</script></body></html>"
    )


def run_page(run: Run) -> str:
    panels, pieces = Panels(run), dict[str, int]()
    steps = [
        {
            place: [pieces.setdefault(piece, len(pieces)) for piece in parts]
            for place, parts in {
                "headline": [panels.headline(at)],
                "timeline": [panels.timeline(at)],
                "diagram": [panels.diagram(at)],
                "blackboard": panels.blackboard(at),
                "calls": [activity.calls(panels, at)],
            }.items()
        }
        for at in range(panels.last + 1)
    ]
    data = json.dumps({"pieces": list(pieces), "steps": steps}).replace("<", "\\u003c")
    variant = tag("pre", text(repr(run.variant))) if run.variant.overrides() else ""
    asked = "".join(
        markup.card(tag("b", "The graph asks"), markup.value(each.value)) for each in run.interrupts
    )
    width = column_width(panels.diagram(panels.last))
    body = f"""<p id="headline"></p>{variant}{panels.trouble()}{asked}
<h2>Findings</h2>{panels.findings()}<h2>Steps</h2>
<input type="range" aria-label="Step" max="{panels.last}" value="{panels.last}">
<div id="timeline"></div>
<div class="wb-columns"><div class="wb-left scroll" style="flex-basis:{width}" id="diagram"></div>
<div class="wb-right">
<h2>Blackboard</h2><div id="blackboard"></div><h2>Model calls</h2><div id="calls"></div></div></div>
<h2>Tokens</h2>{activity.tokens(panels)}
<script type="application/json" id="data">{data}</script>"""
    title = f"{run._history.origin.name or run._history.structure.name}: run {run.id}"
    return document(title, body, (_HERE / "page.js").read_text(encoding="utf-8"))


def still(run: Run) -> str:
    """Plain enough to survive in an untrusted notebook, which drops styles and scripts."""
    panels = Panels(run)
    picture = panels.diagram(panels.last).replace("<g ", f"{_STILL_STYLE}<g ", 1)
    rows = [[text(name), markup.value(value, depth=1)] for name, value in run.state.items()]
    found = "".join(tag("p", f"⚠ {text(each['message'])}") for each in panels.found)
    return "".join(
        [
            tag("p", panels.headline(panels.last)),
            as_image(picture, "The graph, with the nodes that have run"),
            markup.fold("Blackboard", markup.table(["field", "value"], rows)),
            markup.fold(f"Findings ({len(panels.found)})", found) if found else "",
        ]
    )
