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
body .wb-right { padding: 0 12px; } input { width: 100%; } h2 { font-size: 15px; }
body .wb-diagram { max-height: 80vh; display: block; text-align: center; }
body .wb-diagram svg { height: auto; max-height: none; } body .timeline { flex-wrap: wrap; }
h1 { margin: 0; overflow-wrap: anywhere; } input { margin-inline: 0; }
body .wb-right > .switch { float: right; margin-top: 10px; }
body .field .head, body .field.short { padding-right: 0; } body .field .body { min-width: 0; }
@media (max-width: 700px) {
  body .wb-columns { display: block; } body .wb-right { padding: 0; border: 0; }
  body .wb-diagram { max-height: 45vh; }
}
"""


def document(title: str, body: Markup, script: str = "") -> str:
    """A page that can load nothing, and run no script but ours."""
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    policy += f"script-src 'sha256-{digest}'"
    style = (_HERE.parent / "style.css").read_text(encoding="utf-8") + _PAGE_STYLE
    title, body = secrets.without_known(title), Markup(secrets.without_known(str(body)))
    page = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", Markup(style)),
        tag("body", [tag("h1", title), body, tag("script", Markup(script))], "wb"),
    ]
    return f"<!doctype html>{tag('html', page)}"
