"""What improve shows while it searches, and when it has ended."""

import _thread
from pathlib import Path
from types import SimpleNamespace

import pytest

import workbench as wb
from tests.support.learners import cases, guesser, learner, sorter
from tests.support.views import parsed, words_of
from workbench.views.improve import progress
from workbench.views.improve.result import ImprovementView

RIGHT = {"right": wb.scorers.exact_label("text")}


@pytest.fixture
def outputs(monkeypatch):
    """What a search puts in its cell's output, as if there were a notebook."""
    bundles = []
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(kernel=None, compile=None))
    for method in ("display", "update"):
        monkeypatch.setattr(progress.DisplayHandle, method, lambda _, it, raw: bundles.append(it))
    return bundles


def test_the_result_leads_with_the_gain_and_the_cost_and_shows_the_change(bench, ollama, outputs):
    ollama.script = learner
    better = bench.improve(sorter(), cases(30), scorers=RIGHT)
    assert len(outputs) == 2 and outputs[-1] == {}  # The search's own view has gone.
    view = ImprovementView(better)
    page, (before, after) = parsed(view.widget.html), better.experiment.summary.itertuples()
    gain = f"+{(after.right - before.right) * 100:.0f} points on “right”"
    assert words_of(page, ".title")[0].startswith(f"{gain}, for ")
    assert words_of(page, ".figure")[0] == f"{before.right:.0%} → 100%"
    assert better.variant.examples["sort"][0][0] in " ".join(words_of(page, ".prompt ins"))
    view.on_tab("Patch")
    assert "how to load this graph again" in view.widget.html
    Path("baseline.json").write_text("mine")
    view.on_save_baseline("")
    assert "there already" in view.widget.html and Path("baseline.json").read_text() == "mine"


def test_what_is_not_proven_says_so_first_and_offers_nothing_to_ship(bench, ollama):
    ollama.script = guesser("salt")
    page = parsed(ImprovementView(bench.improve(sorter(), cases(24), scorers=RIGHT)).widget.html)
    assert words_of(page, ".title") == ["Nothing is proven"]
    assert words_of(page, "button") == ["Result"]


def test_an_interrupt_leaves_the_candidates_on_screen(bench, ollama, outputs, monkeypatch):
    ollama.script, show = learner, progress.Progress.show

    def interrupting(self, words):
        show(self, words)
        page = parsed(self.panel.html)
        assert words_of(page, "button") == ["Stop"]
        if "2 candidates" in words_of(page, ".figure"):
            _thread.interrupt_main()

    monkeypatch.setattr(progress.Progress, "show", interrupting)
    with pytest.raises(KeyboardInterrupt):
        bench.improve(sorter(), cases(30), scorers=RIGHT)
    page = parsed(outputs[-1]["text/html"])
    assert words_of(page, ".title") == ["The search was stopped"]
    assert words_of(page, "td:first-child")[0].startswith("no change")
    assert len(page.select(".bar")) >= 3 and len(page.select(".bar.best")) == 1
