"""The lessons run as they are written, from their recordings."""

import re

import pytest

from scripts.lessons import LESSONS, execute
from tests.support.needs import ROOT


def stem(lesson):
    return lesson.stem


@pytest.mark.parametrize("lesson", LESSONS[1:], ids=stem)
def test_a_lesson_runs_with_no_server_whatever_model_is_set(lesson, ollama, tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODEL", "qwen2.5:14b")
    ollama.close()
    outputs = [out for cell in execute(lesson, tmp_path).cells for out in cell.get("outputs", ())]
    assert not [out for out in outputs if out.get("name") == "stderr"]
    printed = "".join(out.get("text", "") for out in outputs)
    assert "needs a live model" not in printed
    if "_your_own_project" in lesson.name:  # Of its three orders, only the real run's ships.
        assert re.findall(r"The mill ships (\d+)", printed) == ["5"]
    if "_case_" in lesson.name:  # Run All must leave it unsolved.
        assert re.findall("(?m)^(Solved|Not yet)", printed) == ["Not yet"]


@pytest.mark.parametrize("lesson", LESSONS[1:], ids=stem)
def test_a_saved_lesson_is_small_has_outputs_and_needs_no_kernel(lesson):
    saved = lesson.read_text(encoding="utf-8")
    assert len(saved.encode()) < 200_000
    assert "output_type" in saved and "vnd.jupyter.widget" not in saved
    assert not re.search(r"bench\.open\(\S+[0-9a-f]{12}", saved)
    assert lesson.name in LESSONS[0].read_text(encoding="utf-8")


@pytest.mark.parametrize("lesson", LESSONS, ids=stem)
def test_a_lessons_links_lead_to_lessons(lesson):
    for link in re.findall(r"\]\((\w+\.ipynb)\)", lesson.read_text(encoding="utf-8")):
        assert (ROOT / "notebooks" / link).exists(), link
