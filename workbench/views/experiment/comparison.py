"""An experiment in the notebook: its verdict, its cases, and blind choice and rating."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from markupsafe import Markup

from workbench.blame.losses import Loss, losses_of
from workbench.blame.search import Blame
from workbench.common.node_path import NodePath
from workbench.common.properties import cached_property
from workbench.experiments.experiment import Experiment
from workbench.experiments.records import Trial
from workbench.run import run_of
from workbench.views import markup, side_by_side
from workbench.views.blame.finding import BlameView
from workbench.views.debugger.branches import Side
from workbench.views.debugger.debugger import Debugger
from workbench.views.debugger.panels import Mark
from workbench.views.experiment import choices, reports
from workbench.views.experiment.case_blame import BlameJob
from workbench.views.experiment.case_filters import ALL
from workbench.views.experiment.reports import Report
from workbench.views.markup import button, join, muted, notice, tag
from workbench.views.widgets import Panel, box, present

TABS = ("Verdict", "Cases", "Choose blind", "Rate blind")
PAGE = 5  # cases


class Comparison:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.report = experiment, Report(experiment)
        self.tab, self.filter, self.first, self.markdown = TABS[0], ALL, 0, False
        self.rated: list[Trial] = []
        self.rate_again: Trial | None = None
        self.chosen: list[choices.Pair] = []
        self.debugger: Debugger | None = None
        self.blaming: BlameJob | None = None
        self.heading = Markup()  # above either of those
        self.place: int | None = None  # the case that was last opened or marked
        self._drawings = 0
        self._lock = threading.RLock()  # A blame paints from its own thread.
        self.content, self.opened = Panel(self), box("")
        self.content.when_gone = self._close_case
        self.widget = box("wb-frame", [self.content, self.opened])
        self.on_tab(self.tab)

    @contextmanager
    def _painting(self) -> Iterator[None]:
        """Draw the view after a change, or else the error, which a click would show nowhere."""
        with self._lock:
            try:
                yield
                body = self._body()
            except Exception as error:
                body = tag("div", notice(error, "failed"), "wb-pane")
            self._draw(body)

    def _draw(self, body: Markup) -> None:
        has_rivals = len(self.report.analysis.variants) > 1
        names = (name for name in TABS if has_rivals or name != "Choose blind")
        tabs = (button(name, "tab", name, "current" if name == self.tab else "") for name in names)
        self.content.html = tag(
            "div", [reports.STYLE, tag("div", tabs, "pages"), body], "experiment"
        )
        self.opened.children = [self.debugger.widget] if self.debugger else []

    def _body(self) -> Markup:
        if self.debugger:
            back = button("← Back to the cases", "tab", "Cases")
            return tag("div", [back, self.heading], "event")
        if self.blaming:
            progress = ["Blaming ", self.heading, ": ", muted(self.blaming.progress)]
            return tag("div", [*progress, button("Stop", "tab", "Cases")], "wb-pane")
        if self.tab == "Verdict":
            return tag("div", self.report.overview, "wb-pane")
        if self.tab == "Choose blind":
            pair = choices.html(self.report, can_undo=bool(self.chosen))
            return tag("div", pair, "wb-pane")
        return tag("div", self._cases() if self.tab == "Cases" else self._rating(), "wb-pane")

    def _cases(self) -> Markup:
        filters = self.report.filters
        if self.filter not in filters.by_key:  # A new judgement has emptied it.
            self.filter, self.first = ALL, 0
        cases, end = filters.in_order(self.filter), self.first + PAGE
        shown = f"{self.first + 1} to {min(end, len(cases))} of {len(cases)}" if cases else "none"
        pager = [muted(f"{filters.by_key[self.filter].title}: {shown}")]
        if self.first > 0:
            pager.append(button("Previous", "page", self.first - PAGE))
        if end < len(cases):
            pager.append(button("Next", "page", end))
        pager.append(markup.markdown_switch(self.markdown))
        self._drawings += 1
        visits = {self.place: f"visit {self._drawings}"}
        self.place = None
        page = cases[self.first : end]
        cards = [self.report.case(case, self._actions, visits.get(case, "")) for case in page]
        return join([filters.bar(self.filter), tag("div", pager, "choices"), *cards])

    def _actions(self, trial: Trial) -> Markup:
        actions = Markup()
        for words, is_right in (("✓ Right", True), ("✗ Wrong", False)):
            kind = "chip once current" if trial.marked_right is is_right else "chip once"
            actions += button(words, "mark", f"{trial.run} {is_right:d}", kind) + " "
        actions += button("Open in the debugger", "open", trial.run)
        if trial.run in self._losses:
            actions += button("Blame", "blame", trial.run)
        return actions

    @cached_property
    def _losses(self) -> dict[str, Loss]:
        """By the run that lost."""
        return {loss.lost.run: loss for loss in losses_of(self.experiment)}

    def _rating(self) -> Markup:
        """Case by case, so that ratings pair up, and in an order that hides the variant."""
        report, keys = self.report, self.report.analysis.design.input_keys
        left = {  # Equal outputs for equal inputs share one rating.
            (keys[trial.case], trial.result.output_key): trial
            for trial in report.analysis.trials
            if not trial.rating
        }
        back = button("Rate the last one again", "back", kind="link once") if self.rated else ""
        if not left and not self.rate_again:
            return muted("Every output is rated. The verdict now compares the ratings too.") + back
        trial = self.rate_again or min(
            left.values(), key=lambda each: (each.case, random.Random(each.run).random())
        )
        scale = [button(n, "rate", f"{trial.run} {n}", "chip once") for n in range(1, 6)]
        ask = ["How good is this output?", muted("poor"), *scale, muted(f"good · {len(left)} left")]
        ask += [back, markup.markdown_switch(self.markdown)]
        sides = [report.expected(trial.case), tag("div", report.output(trial), "card")]
        case = tag("div", [report.given(trial.case), tag("div", sides, "sides")], "card")
        return tag("div", ask, "choices") + case

    def _trial(self, run_id: str) -> Trial:
        return next(trial for trial in self.report.analysis.trials if trial.run == run_id)

    def _close_case(self) -> None:
        if self.blaming:
            self.blaming.stop()
            self.blaming = None
        if debugger := self.debugger:
            self.debugger = None
            debugger.close()

    def _refresh(self) -> None:
        """A person may have judged outputs, here or in a cell."""
        fresh = Report(self.experiment)
        new, old = fresh.analysis, self.report.analysis
        if (new.trials, new.choices) != (old.trials, old.choices):
            self.report = fresh

    def on_tab(self, name: str) -> None:
        with self._painting():
            self.tab = name
            self._close_case()
            self._refresh()

    def on_filter(self, key: str) -> None:
        self.filter, self.first = key, 0
        self.on_tab("Cases")

    def on_page(self, first: str) -> None:
        with self._painting():
            self.first = int(first)

    def on_markdown(self, _: str) -> None:
        with self._painting():
            self.markdown = not self.markdown

    def on_rate(self, choice: str) -> None:
        with self._painting():
            run_id, rating = choice.split()
            trial = self._trial(run_id)
            self.experiment.rate(trial.variant, trial.case, int(rating), trial.repeat)
            self.rated = [*(each for each in self.rated if each.run != run_id), trial]
            self.rate_again = None
            self._refresh()

    def on_mark(self, choice: str) -> None:
        """A second click on a mark takes it back."""
        with self._painting():
            run_id, right = choice.split()
            trial, is_right = self._trial(run_id), right == "1"
            self.place = trial.case
            mark = None if trial.marked_right is is_right else is_right
            self.experiment.mark(trial.variant, trial.case, mark, trial.repeat)
            self._refresh()

    def on_choose(self, sides_and_choice: str) -> None:
        with self._painting():
            *runs, choice = sides_and_choice.split()
            left, right = pair = self._trial(runs[0]), self._trial(runs[1])
            self.experiment.evidence.choose(left.key, right.key, int(choice))
            if not self.chosen or self.chosen[-1] != pair:
                self.chosen.append(pair)
            self._refresh()

    def on_undo(self, _: str) -> None:
        with self._painting():
            if self.chosen:
                left, right = self.chosen.pop()
                self.experiment.evidence.choose(left.key, right.key, None)
            self._refresh()

    def on_back(self, _: str) -> None:
        with self._painting():
            self.rate_again = self.rated.pop() if self.rated else None

    def on_open(self, run_id: str) -> None:
        """Whatever is done to the run there is done to a fork."""
        with self._painting():
            trial = self._open_case(run_id)
            rival, turns = self.report.rival(trial), self.report.evidence.turns
            visits = side_by_side.visits(turns(trial), turns(rival)) if rival else ()
            found = next((each for each in visits if each.differs and each.ours.execution), None)
            if rival and found:
                self._open_at(found, trial, rival)
            else:
                sides = [self._side(each) for each in (trial, rival) if each]
                self.debugger = Debugger(sides[0].turn, sides=sides)

    def _open_at(self, visit: side_by_side.Visit, trial: Trial, rival: Trial) -> None:
        is_red = self.report.is_behind(trial, rival)
        ours = self._side(trial, visit.ours, is_red)
        theirs = self._side(rival, visit.theirs, not is_red)
        turn = f"turn {visit.turn}, " if len(ours.newest.turns) > 1 else ""
        place = [tag("b", visit.node), f", {turn}step {visit.step}"]
        wrote = side_by_side.row(*visit.cells(is_red))
        table = side_by_side.table([side_by_side.titles(ours.name, theirs.name), wrote])
        self.heading += join(
            [f" parts from {theirs.name} at ", *place, tag("div", table, "parting")]
        )
        self.debugger = Debugger(ours.turn, visit.step, sides=[ours, theirs])
        if visit.ours.execution and NodePath(visit.node).is_nested:
            self.debugger.on_go_inside(visit.ours.execution.task)

    def _side(
        self, trial: Trial, half: side_by_side.Half | None = None, is_red: bool = True
    ) -> Side:
        run = self.experiment.run(*trial.key)
        if half is None:
            return Side(trial.variant, run, run)
        did, kind = half.execution, "marked" if is_red else "corrected"
        mark = Mark(did.step, did.node, kind=kind) if did else None
        return Side(trial.variant, run, run_of(run._registry, half.turn), mark)

    def on_blame(self, run_id: str) -> None:
        with self._painting():
            self._open_case(run_id)
            self.blaming = BlameJob(self.experiment, self._losses[run_id], self._blame_changed)
            self.blaming.thread.start()

    def _blame_changed(self, job: BlameJob) -> None:
        with self._lock:
            if job is not self.blaming:  # It was stopped.
                return
            with self._painting():
                if isinstance(job.result, Exception):
                    self.blaming = None
                    raise job.result
                if isinstance(job.result, Blame):
                    self.blaming, self.debugger = None, BlameView(job.result)

    def _open_case(self, run_id: str) -> Trial:
        trial = self._trial(run_id)
        self._close_case()
        self.place = trial.case
        self.heading = tag("b", trial.variant) + f" on case {trial.case}"
        return trial


def show(experiment: Experiment) -> None:
    view = Comparison(experiment)
    still = tag("div", [reports.STYLE, view.report.overview], "experiment")
    present(view.widget, tag("div", still, "wb"), experiment.verdict)
