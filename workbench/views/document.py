"""The frame of an exported page."""

import hashlib
from base64 import b64encode
from pathlib import Path

from markupsafe import Markup

from workbench.store.encoding import secrets
from workbench.views.markup import tag

_HERE = Path(__file__).parent
_PAGE_STYLE = """
:root { color-scheme: light dark; }
@media (prefers-color-scheme: dark) {
  :root { --jp-ui-font-color1: #e8ecf2; --jp-ui-font-color2: #a3adbb; --jp-layout-color1: #16191e;
          --jp-brand-color1: #6aa9f4; }
  img.plot { filter: invert(0.9) hue-rotate(180deg); }
}
body { max-width: 1100px; margin: 24px auto; padding: 0 16px; background: var(--paper); }
h1 { margin: 0; overflow-wrap: anywhere; } h2 { font-size: 15px; }
input { width: 100%; margin-inline: 0; }
"""


def document(title: str, body: Markup, script: str = "", style: str = "") -> str:
    """A page that can load nothing, and run no script but ours."""
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    policy += f"script-src 'sha256-{digest}'"
    shared = (_HERE / "style.css").read_text(encoding="utf-8") + _PAGE_STYLE
    title, body = secrets.without_known(title), Markup(secrets.without_known(str(body)))
    page = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", Markup(shared + style)),
        tag("body", [tag("h1", title), body, tag("script", Markup(script))], "wb"),
    ]
    return f"<!doctype html>{tag('html', page)}"
