"""The manual's examples run as they are written."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.graphs import writer
from tests.support.learners import learner, write_project
from tests.support.needs import ROOT
from tests.support.scripted import competent
from workbench.cli import app
from workbench.cli.setup import copy_course

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_page_has_working_links_and_examples(page, ollama, monkeypatch):
    text, names, plain = page.read_text(encoding="utf-8"), {"graph": writer()}, ollama.script

    def script(request):
        if "<document>" in str(request) or request.get("format"):
            return competent(request)
        return learner(request) if "Sort this." in str(request) else plain(request)

    ollama.script = script
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "app", raising=False)
    copy_course(Path.cwd())
    write_project()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    for command in re.findall(r"^workbench ((?:run|compare|improve) .*)", text, re.MULTILINE):
        assert not app(shlex.split(command), standalone_mode=False)
    for opened in (names.get("bench"), getattr(names.get("monitor"), "_store", None)):
        if opened:
            opened.close()
