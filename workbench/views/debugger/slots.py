"""What a debugger is showing, and the HTML of each part of its frame."""

from dataclasses import dataclass, field

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.run import Run
from workbench.views import markup
from workbench.views.debugger import activity, blackboard, controls, holds, page
from workbench.views.debugger.panels import Mark, Panels
from workbench.views.debugger.prompt_tab import PromptTab
from workbench.views.debugger.questions import Questions
from workbench.views.markup import join, tag


@dataclass
class Showing:
    """Clicks change this, and `Slots` draws it."""

    run: Run
    looking_at: int | None  # a past step, or None to follow the run
    watched: dict[str, Run] = field(default_factory=dict)  # every branch that has been shown
    tab: str = controls.TABS[0]
    selected: str = ""  # a node
    traced: str = ""  # the field whose history is open
    tracings: int = 0  # how often a history was asked for, since each is scrolled to anew
    room: int = markup.ROOM
    wide: bool = False
    notice: str = ""  # about the last click
    error: Exception | None = None  # of the last click
    jobs: int = 0  # that have ended, and may have changed a run
    prompt: PromptTab = field(default_factory=PromptTab)
    questions: Questions = field(default_factory=Questions)

    @property
    def at(self) -> int:
        return self.run._history.step if self.looking_at is None else self.looking_at

    @property
    def running(self) -> list[Run]:
        return [run for run in self.watched.values() if run.status == "running"]


class Slots:
    """`mark` belongs to the run that is shown first."""

    def __init__(self, showing: Showing, widget: str, mark: Mark | None, aside: str) -> None:
        self._showing, self._widget, self._aside = showing, widget, aside
        self._marks = {showing.run.id: mark}
        self._drawn: dict[str, object] = {}  # what each part was last drawn from

    def forget(self) -> None:
        self._drawn.clear()

    def _is_new(self, part: str, *key: object) -> bool:
        new = self._drawn.get(part) != key
        self._drawn[part] = key
        return new

    def changed(self) -> dict[str, str]:
        """The parts that may have changed. While a reply streams, those are few and small."""
        showing, run = self._showing, self._showing.run
        driver, running = run._driver, showing.running
        revision = run._history.row().revision
        moved = (run, revision, driver.running_tasks, len(driver.streaming), showing.jobs)
        if self._is_new("run", moved):
            self._panels = Panels(run, buttons=True, mark=self._marks.get(run.id))
        panels = self._panels
        at, panels.room = min(showing.at, panels.last), showing.room
        streams = (
            activity.streaming(each._driver.streaming, elsewhere=each is not run)
            for each in running
        )
        slots: dict[str, str] = {
            "buttons": controls.buttons(panels, at, bool(running)),
            "branches": controls.branches(panels.history),
            "live": join(streams),
            "questions": showing.questions.html(run) + holds.card(run),
        }
        looking = (at, showing.tab, showing.selected, showing.prompt.chosen, showing.tracings)
        looks = (showing.room, showing.wide, list(driver.breakpoints))
        if self._is_new("view", moved, looking, looks):
            slots |= self._view(panels, at)
        if self._is_new("notices", moved, showing.notice, showing.error, driver.graph):
            slots["notices"] = self._notices(panels)
        if self._is_new("tried", moved, looking, showing.prompt.tried):
            slots["tried"] = showing.prompt.result()
        return slots

    def _notices(self, panels: Panels) -> Markup:
        notice, error = self._showing.notice, self._showing.error
        notices = [markup.notice(notice) if notice else "", panels.trouble()]
        is_the_runs_own = panels.status == "failed" and str(error) in str(panels.position.message)
        if error and not is_the_runs_own:
            notices.insert(0, explained(error))
        return join(notices)

    def _view(self, panels: Panels, at: int) -> dict[str, str]:
        showing = self._showing
        diagram = panels.diagram(at, showing.selected)
        return {
            "headline": panels.headline(at),
            "diagram": diagram,
            "width": controls.width(self._widget, diagram, showing.wide),
            "about": panels.node(showing.selected),
            "tabs": controls.tabs(showing.tab, len(panels.found)),
            "aside": self._aside if showing.tab == controls.TABS[0] else "",
            "content": self._content(panels, at),
            "timeline": panels.timeline(at),
            "dead": page.how_to_reopen(panels.run),
        }

    def _content(self, panels: Panels, at: int) -> Markup:
        showing = self._showing
        match showing.tab:
            case "Model calls":
                return activity.calls(panels, at)
            case "Tasks":
                return activity.tasks(panels, at)
            case "Prompt":
                return showing.prompt.html(panels, at, showing.selected)
            case "Tokens":
                return activity.tokens(panels, at)
            case "Findings":
                return panels.findings()
        parts = []
        if showing.traced in panels.history.structure.fields:
            origin = blackboard.origin(panels, showing.traced)
            parts.append(tag("div", origin, data_reveal=f"origin {showing.tracings}"))
        if at == panels.last:
            parts.append(blackboard.inside(panels))
        return join([*parts, blackboard.fields(panels, at)])


def explained(error: Exception) -> Markup:
    is_ours = isinstance(error, WorkbenchError)
    return markup.notice(error if is_ours else f"{type(error).__name__}: {error}", "failed")
