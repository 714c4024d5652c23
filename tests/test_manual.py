"""The lessons and the manual's examples run as they are written."""

import re
import shlex
from pathlib import Path

import pytest

from scripts.lessons import LESSONS, execute
from tests.support.graphs import writer
from tests.support.needs import ROOT
from tests.support.scripted import competent
from workbench.cli import app
from workbench.cli.setup import copy_course

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def printed(cell):
    return "".join(output.get("text", "") for output in cell.get("outputs", ()))


@pytest.mark.parametrize("lesson", LESSONS[1:], ids=lambda path: path.stem)
def test_a_lesson_runs_with_no_model_server(lesson, ollama, tmp_path):
    ollama.close()
    cells = execute(lesson, tmp_path).cells
    assert not [
        out for cell in cells for out in cell.get("outputs", ()) if out.get("name") == "stderr"
    ]
    if "case" in lesson.name:
        assert re.findall("^(Solved|Not yet)", "".join(map(printed, cells)), re.M) == [
            "Not yet",
            "Solved",
        ]


@pytest.mark.parametrize("lesson", LESSONS[1:], ids=lambda path: path.stem)
def test_a_saved_lesson_is_small_has_outputs_and_needs_no_kernel(lesson):
    saved = lesson.read_text(encoding="utf-8")
    assert len(saved) < 150_000
    assert "output_type" in saved and "vnd.jupyter.widget" not in saved
    assert lesson.name in LESSONS[0].read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_page_has_working_links_and_examples(page, ollama):
    text, names, plain = page.read_text(encoding="utf-8"), {"graph": writer()}, ollama.script
    ollama.script = lambda request: (
        competent if "<document>" in str(request) or request.get("format") else plain
    )(request)
    copy_course(Path.cwd())
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    for command in re.findall(r"^workbench ((?:run|compare) .*)", text, re.MULTILINE):
        assert not app(shlex.split(command), standalone_mode=False)
    for opened in (names.get("bench"), getattr(names.get("monitor"), "_store", None)):
        if opened:
            opened.close()
