"""An Improvement in the notebook: its gain and its cost, the change, and the ways to ship it."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from markupsafe import Markup

from workbench.common.properties import cached_property
from workbench.errors import WorkbenchError
from workbench.experiments.results import verdict
from workbench.experiments.results.phrases import count
from workbench.improve.proof import IMPROVED
from workbench.improve.search import Improvement
from workbench.variant.record import each_override
from workbench.views import markup, snippets, widgets
from workbench.views.experiment import answer, reports
from workbench.views.experiment.variant_cards import VariantCards
from workbench.views.improve import candidates
from workbench.views.markup import banner, button, join, muted, notice, tag

BASELINE, DIFF = Path("baseline.json"), Path("better.diff")
MAKE_A_PATCH = join(
    [
        button("Make it a patch", "tab", "Patch", "primary"),
        tag("small", "That shows a diff of your source, and edits no file.", "muted"),
    ]
)


class ImprovementView:
    def __init__(self, improvement: Improvement) -> None:
        self.improvement = improvement
        self.analysis = improvement.experiment.evidence.analysis()
        self.aim = next(iter(self.analysis.design.scorers))
        self.tabs: dict[str, Callable[[], Markup]] = {"Result": lambda: self.overview}
        if improvement.proven:
            self.tabs |= {"Patch": self._patch, "In your app": self._apply, "Gate": self._gate}
        self._told = Markup()  # of the last click
        self.widget = widgets.Panel(self, kind="wb-frame")
        self.on_tab("Result")

    def on_tab(self, chosen: str) -> None:
        tabs = [
            button(name, "tab", name, "current" if name == chosen else "") for name in self.tabs
        ]

        def draw(body: Markup) -> None:
            parts = [reports.STYLE, tag("div", tabs, "pages"), tag("div", body, "wb-pane")]
            self.widget.html = tag("div", parts, "experiment")

        if chosen == "Patch" and "_diff" not in vars(self):
            draw(muted("Checking the patch on a copy of your project…"))
        try:
            draw(self._told + self.tabs[chosen]())
        except Exception as error:  # A click would show it nowhere.
            draw(notice(error))
        self._told = Markup()

    @cached_property
    def overview(self) -> Markup:
        improvement, analysis = self.improvement, self.analysis
        parts = [self._headline()]
        parts += map(notice, improvement.experiment.warnings if improvement.proven else ())
        cards = VariantCards(improvement.experiment.evidence, analysis, markup.ROOM)
        if analysis.design.variants[IMPROVED]:
            title = (
                ["What changes", MAKE_A_PATCH]
                if improvement.proven
                else "What the best candidate would change"
            )
            parts += [tag("h2", title), tag("div", cards.changes(IMPROVED), "change")]
        table = improvement.candidates[list(candidates.Row._fields)]
        rows = [candidates.Row(*row) for row in table.itertuples(index=False, name=None)]
        parts += [
            tag("p", improvement.verdict),
            tag("h2", "Candidates, on the cases that were searched"),
            candidates.table(rows, self.aim, analysis.is_rate(self.aim)),
        ]
        return join(parts)

    def _headline(self) -> Markup:
        improvement, analysis = self.improvement, self.analysis
        test = next((it for it in analysis.tests if it.metric == self.aim and it.cases), None)
        tiles = []
        if test and analysis.design.variants[IMPROVED]:
            tiles = [answer.score_tile(analysis, test), answer.tokens_tile(analysis, IMPROVED)]
        if not (improvement.proven and test):
            why = improvement.verdict.partition(": ")[2].partition(". ")[0].rstrip(".")
            return banner("Nothing is proven", f"{why[:1].upper()}{why[1:]}.", tiles, "warning")
        gain = f"No worse on “{self.aim}”"
        if test.winner == IMPROVED:
            gain = f"{verdict.change(analysis, self.aim, test.difference)} on “{self.aim}”"
        change = improvement.candidates.query("best").candidate.iloc[0]
        nodes = {each.node for each in each_override(improvement.variant.overrides())} - {None}
        where = f" for “{nodes.pop()}”" if len(nodes) == 1 else ""
        unseen = f"{count(test.cases, 'case')} that the search never saw"
        words = join(["The change: ", tag("b", change), f"{where}. Proven on {unseen}."])
        return banner(gain + answer.cost(analysis, IMPROVED), words, tiles, "finished")

    @cached_property
    def _diff(self) -> str:
        """It loads a copy of the project, and so waits to be asked for."""
        return self.improvement.variant.patch(self.improvement.graph)

    def _patch(self) -> Markup:
        if not self._diff:
            return notice("Your source has this change already.", "finished")
        save = button(f"Save as {DIFF}", "save_diff", kind="primary")
        about = muted("A patched copy sends the same requests. Your files are not changed.")
        actions = tag("div", [save, snippets.copy_button(self._diff), about], "choices pinned")
        return actions + snippets.coloured(self._diff)

    def on_save_diff(self, _: str) -> None:
        def write() -> None:
            DIFF.write_text(self._diff, encoding="utf-8", newline="")

        is_saved = DIFF.is_file() and DIFF.read_bytes() == self._diff.encode()
        if self._save(DIFF, write, may_replace=is_saved) and (line := _applying(self._diff)):
            self._told += tag("div", "To apply it:") + snippets.code(line)
        self.on_tab("Patch")

    def _apply(self) -> Markup:
        parts = [tag("p", "The change as a Variant:")]
        parts.append(snippets.variant("variant", self.improvement.variant))
        if name := snippets.name_of(self.improvement):
            about = tag("p", "A graph for your own app, which needs no Bench and no store:")
            parts[:0] = about, snippets.code(f"shipped = {name}.variant.apply({name}.graph)")
        return join(parts)

    def _gate(self) -> Markup:
        about = f"Commit {BASELINE}. An experiment's gate then checks later changes against it."
        parts = [tag("p", about), button(f"Write {BASELINE}", "save_baseline", kind="primary")]
        if name := snippets.name_of(self.improvement):
            line = f'{name}.experiment.export("{BASELINE}", variant="{IMPROVED}")'
            parts += [tag("p", "Or, in a cell:"), snippets.code(line)]
        return join(parts)

    def on_save_baseline(self, _: str) -> None:
        self._save(BASELINE, lambda: self.improvement.experiment.export(BASELINE, variant=IMPROVED))
        self.on_tab("Gate")

    def _save(self, file: Path, write: Callable[[], object], may_replace: bool = False) -> bool:
        try:
            if file.exists() and not may_replace:
                raise WorkbenchError(f"{file} is there already. Move it, and try again.")
            write()
        except (WorkbenchError, OSError) as error:
            self._told = notice(error, "failed")
            return False
        self._told = notice(f"Wrote {file}.", "finished")
        return True


def _applying(diff: str) -> str | None:
    """Git silently skips files above its working folder. It cannot change a notebook's cell."""
    here = Path.cwd().resolve()
    files = re.findall(r"^--- a/(.+?)\s*$", diff, re.MULTILINE)
    for root in (here, *here.parents):
        if all((root / name).is_file() for name in files):
            if root == here:
                return f"!git apply {DIFF}"
            return f"!git -C {shlex.quote(str(root))} apply {shlex.quote(str(here / DIFF))}"
    return None


def show(improvement: Improvement) -> None:
    view = ImprovementView(improvement)
    still = tag("div", [reports.STYLE, view.overview.replace(MAKE_A_PATCH, "")], "experiment")
    widgets.present(view.widget, tag("div", still, "wb"), improvement.verdict)
