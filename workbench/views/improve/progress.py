"""A search while it runs: the candidates, the best so far, and Stop."""

from collections.abc import Callable
from typing import Self

from IPython.display import DisplayHandle
from markupsafe import Markup

from workbench.blame.budget import Meter
from workbench.experiments.results.phrases import count
from workbench.improve.trials import Trials
from workbench.views import widgets
from workbench.views.improve import candidates
from workbench.views.markup import banner, join, muted, tag, tile

# A kernel answers no click while its cell runs, so the page interrupts it.
STOP = tag("button", "Stop", "plain stop", data_interrupt="")
METHOD = (
    "A candidate can be the best once it has run on all its cases. "
    "The best is then tested on cases that the search has not seen."
)
GO_ON = "Nothing is proven yet. Run the cell again to go on: the replies so far are in the cache."


class Progress(Meter):
    """It goes when the search returns, and stays as a picture if the search ends otherwise."""

    def __init__(self, budget: int | None, trials: Callable[[], Trials]) -> None:
        super().__init__(budget, "Improve")
        self._trials, self._output = trials, DisplayHandle()  # type: ignore[no-untyped-call]
        self._has_begun = False
        self.panel = widgets.Panel(kind="wb-frame")

    def __enter__(self) -> Self:
        self.panel.html = tag("div", banner("Searching…", "", tone="info"), "wb-pane")
        self._output.display(widgets.bundle_of(self.panel), raw=True)  # type: ignore[no-untyped-call]
        return self

    def show(self, words: str) -> None:
        self._has_begun = True
        doing = f"Now {words.partition(';')[0]}."
        self.panel.html = tag("div", [STOP, self._html("Searching…", doing, "info")], "wb-pane")

    def __exit__(self, *raised: object) -> None:
        error, left = raised[1], {}
        if error is not None and self._has_begun:
            is_stop = isinstance(error, KeyboardInterrupt)
            html = self._html("The search was stopped", GO_ON, "warning")
            left = {
                "text/html": str(tag("div", [widgets.STYLE_TAG, html], "wb")),
                "text/plain": GO_ON,
            }
            if is_stop:  # IPython prints this in place of the traceback.
                vars(error)["_render_traceback_"] = lambda: ["The search was stopped."]
        self._output.update(left, raw=True)  # type: ignore[no-untyped-call]
        widgets.close(self.panel)

    def _html(self, title: str, words: str, tone: str) -> Markup:
        trials = self._trials()
        aim, current, best = trials.aim, trials.current, trials.best
        if not current.outcomes:
            return banner(title, words, tone=tone)
        scores = (each.result.scores.get(aim) for each in current.outcomes.values())
        is_rate = not any(type(score) is float for score in scores)
        figures = [candidates.figure(each.score(aim), is_rate) for each in (current, best)]
        of_budget = f"of a budget of {self.budget:,}" if self.budget is not None else ""
        tiles = [
            tile(f"{aim}: now → best so far", " → ".join(figures), best.about),
            tile("tried", count(len(trials.tried) - 1, "candidate")),
            tile("spent", count(self.spent.tokens, "token"), of_budget),
        ]
        rows = [
            candidates.Row(
                each.about, len(each.outcomes), each.score(aim), each.tokens, each is best
            )
            for each in trials.tried
        ]
        note = muted(METHOD)
        return join([banner(title, words, tiles, tone), candidates.table(rows, aim, is_rate), note])
