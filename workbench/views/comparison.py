"""An experiment in the notebook: its verdict, its cases, and blind rating."""

import random

from workbench.experiments.experiment import Experiment
from workbench.views.debugger import Debugger
from workbench.views.markup import button, muted, notice, tag, text
from workbench.views.reports import Report
from workbench.views.widgets import Panel, Tabs, box, present, press

PAGE = 5  # cases


class Comparison:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.first = experiment, 0
        self.rated, self.again = list[str](), ""  # runs
        self.tabs = Tabs(("Verdict", "Cases", "Rate blind"), self.paint)
        self.content, self.opened = Panel(self), box("")
        self.pane = box("wb-pane", [self.content])
        self.pane.layout.max_height = "720px"
        self.widget = box("wb-frame", [self.tabs.widget, self.opened, self.pane])
        self.paint()

    def paint(self) -> None:
        self.opened.children, self.pane.layout.display = [], None
        try:
            report = Report(self.experiment)
            views = {"Verdict": Report.overview, "Cases": self._cases, "Rate blind": self._rating}
            self.content.html = views[self.tabs.current](report)
        except Exception as error:  # In a click's handler it would appear nowhere.
            self.content.html = notice(error, "failed")

    def _cases(self, report: Report) -> str:
        order, end = report.by_disagreement(), self.first + PAGE
        pager = [
            muted(f"{self.first + 1} to {min(end, len(order))} of {len(order)}, by disagreement")
        ]
        pager += [button("Previous", "page", self.first - PAGE)] * (self.first > 0)
        pager += [button("Next", "page", end)] * (end < len(order))
        return tag("div", pager) + report.cases(order[self.first : end], buttons=True)

    def _rating(self, report: Report) -> str:
        """Case by case, so that ratings pair up, and in an order that hides the variant."""
        left = [row for row in report.analysis.trials if not row.rating]
        back = button("Rate the last one again", "back") * bool(self.rated)
        if not left and not self.again:
            return muted("Every output is rated. The verdict now compares the ratings too.") + back
        again = [row for row in report.analysis.trials if row.run == self.again]
        row = min(again or left, key=lambda each: (each.case, random.Random(each.run).random()))
        stars = " ".join(button(n, "rate", f"{row.run} {n}", "chip") for n in range(1, 6))
        ask = tag(
            "p",
            f"How good is this output? {muted('poor')} {stars} {muted(f'good · {len(left)} left')}",
        )
        output = report.output(row.variant, row.case, row.repeat)
        return ask + report.case(row.case) + tag("div", output, "card") + back

    def on_page(self, first: str) -> None:
        self.first = int(first)
        self.paint()

    def on_rate(self, choice: str) -> None:
        run, rating = choice.split()
        row = next(row for row in self.experiment.evidence.analysis().trials if row.run == run)
        self.experiment.rate(row.variant, row.case, int(rating), row.repeat)
        self.rated, self.again = [*self.rated, run], ""
        self.paint()

    def on_back(self, _: str) -> None:
        self.again = self.rated.pop() if self.rated else ""
        self.paint()

    def on_open(self, run_id: str) -> None:
        """At the step where this run parts from its rival on the same case."""
        trials = self.experiment.evidence.analysis().trials
        row = next(row for row in trials if row.run == run_id)
        run, at = self.experiment.run(row.variant, row.case, row.repeat), None
        rivals = [
            t for t in trials if (t.case, t.repeat) == (row.case, row.repeat) and t is not row
        ]
        if rivals:
            difference = run.diff(self.experiment.run(rivals[0].variant, row.case, row.repeat))
            steps = difference.step[difference.differs].dropna()
            at = int(steps.iloc[0]) if len(steps) and steps.iloc[0] < run._history.step else None
        which = Panel(html=f"{tag('b', text(row.variant))} on case {row.case}")
        back = box("wb-bar", [press("Back to the cases", self.paint, "arrow-left"), which], True)
        self.opened.children, self.pane.layout.display = [back, Debugger(run, at).widget], "none"


def show(experiment: Experiment) -> None:
    view = Comparison(experiment)
    present(view.widget, view.content.html, experiment.verdict)
