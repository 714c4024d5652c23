"""An Improvement in the notebook: the verdict, the candidates, and the ways to ship it."""

from pathlib import Path

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.improve.proof import IMPROVED
from workbench.improve.search import Improvement
from workbench.views import markup, widgets
from workbench.views.markup import button, join, muted, notice, tag

BASELINE = Path("baseline.json")
APPLY = "shipped = better.variant.apply(graph)\nshipped.invoke(...)"
EXPORT = f'better.experiment.export("{BASELINE}", variant="{IMPROVED}")'


class ImprovementView:
    def __init__(self, improvement: Improvement) -> None:
        self.improvement = improvement
        self.tabs = {"Verdict": self.overview}
        if improvement.proven:
            self.tabs |= {"Patch": self._patch, "Apply": self._apply, "Gate": self._gate}
        self._notice = ""
        self.widget = widgets.Panel(self, kind="wb-frame")
        self.on_tab("Verdict")

    def on_tab(self, chosen: str) -> None:
        tabs = [
            button(name, "tab", name, "tab current" if name == chosen else "tab")
            for name in self.tabs
        ]
        pane = tag("div", [self._notice, self.tabs[chosen]()], "wb-pane")
        self.widget.html, self._notice = tag("div", tabs, "wb-tabs") + pane, ""

    def on_save(self, _: str) -> None:
        try:
            if BASELINE.exists():
                raise WorkbenchError(f"{BASELINE} is there already. To replace it: {EXPORT}")
            self.improvement.experiment.export(BASELINE, variant=IMPROVED)
            self._notice = notice(f"Wrote {BASELINE}.", "finished")
        except WorkbenchError as error:
            self._notice = notice(error, "failed")
        self.on_tab("Gate")

    def overview(self) -> Markup:
        improvement = self.improvement
        candidates = improvement.candidates.drop(columns="overrides")
        parts = [tag("p", improvement.verdict)]
        parts += map(notice, improvement.experiment.warnings if improvement.proven else ())
        parts += [markup.frame(candidates), muted("Scores are on the searched cases.")]
        if improvement.proven:
            overrides = markup.value(improvement.variant.overrides(), markdown=False)
            parts.append(markup.fold("The change", overrides))
        return join(parts)

    def _patch(self) -> Markup:
        try:
            diff = self.improvement.variant.patch(self.improvement.graph)
        except WorkbenchError as error:
            return notice(error)
        return _code("From better.variant.patch(graph). Nothing has been written.", diff)

    def _apply(self) -> Markup:
        return _code("A graph for your own app, which needs no Bench and no store:", APPLY)

    def _gate(self) -> Markup:
        about = f'Commit this baseline, and check later changes with gate("{BASELINE}"):'
        return _code(about, EXPORT) + button(f"Write {BASELINE}", "save", kind="chip")


def show(improvement: Improvement) -> None:
    view = ImprovementView(improvement)
    widgets.present(view.widget, tag("div", view.overview(), "wb"), improvement.verdict)


def _code(about: str, code: str) -> Markup:
    return tag("p", about) + tag("div", tag("pre", code), "scroll")
