"""What a debugger is showing, and the HTML of each part of its frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.run import Run
from workbench.store.events import NoteEvent
from workbench.views import markup
from workbench.views.debugger import (
    activity,
    blackboard,
    controls,
    data_flow,
    explanation,
    saved_picture,
    source,
    timeline,
    waterfall,
)
from workbench.views.debugger.branches import SIDE_BY_SIDE, BranchList, Side
from workbench.views.debugger.editing import chat, holds
from workbench.views.debugger.editing.prompt_tab import PromptTab
from workbench.views.debugger.editing.questions import Questions
from workbench.views.debugger.panels import Panels
from workbench.views.debugger.replays import Replay, Replayer, telling_steps
from workbench.views.markup import join, tag


@dataclass
class Showing:
    """Clicks change this, and `Slots` draws it."""

    run: Run  # the turn on screen
    newest: Run  # the last turn of its branch
    looking_at: int | None  # a past step, or None to follow the run
    watched: dict[str, Run] = field(default_factory=dict)  # every branch that has been shown
    tab: str = ""  # by default the first
    blame: str = ""  # `Markup` for a tab of its own, which comes first
    beside: str = ""  # the branch that is shown side by side with this one
    selected: str = ""  # a node
    task: str = ""  # a step inside a subgraph
    traced: str = ""  # the field whose history is open
    tracings: int = 0  # how often a history was asked for, since each is scrolled to anew
    room: int = markup.ROOM
    wide: bool = False
    shows_flow: bool = False  # of data, in the Source tab while no node is selected
    renders_markdown: bool = False
    notice: str = ""  # about the last click
    error: Exception | None = None  # of the last click
    jobs: int = 0  # that have ended, and may have changed a run
    sent: int = 0  # messages, each of which empties the box
    note_box: str = ""  # the name of the box in which a note is being typed
    is_outdated: bool = False  # The code has changed since the run loaded it.
    replayer: Replayer = field(default_factory=Replayer)
    prompt: PromptTab = field(default_factory=PromptTab)
    questions: Questions = field(default_factory=Questions)

    @property
    def at(self) -> int:
        return self.run._history.step if self.looking_at is None else self.looking_at

    @property
    def box(self) -> str:
        """The name of the chat's box."""
        return f"message {self.sent}"

    @property
    def running(self) -> list[Run]:
        return [run for run in self.watched.values() if run.status == "running"]


class Slots:
    def __init__(self, showing: Showing, widget: str, sides: Sequence[Side]) -> None:
        self._showing, self._widget = showing, widget
        self._branches = BranchList(sides)
        self._marks = {side.turn.id: side.mark for side in sides}
        self.panels: Panels | None = None  # as last drawn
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
        notes = len(run._history.events(NoteEvent))
        moved = (run, revision, notes, driver.running_tasks, len(driver.streaming), showing.jobs)
        if self._is_new("run", moved):
            self.panels = Panels(run, True, self._marks.get(run.id), earlier=self.panels)
            self._chat = chat.field_of(self.panels.history)
        panels = self.panels
        assert panels
        at, panels.room = min(showing.at, panels.last), showing.room
        streams = (
            activity.streaming(each._driver.streaming, elsewhere=each is not run)
            for each in running
        )
        slots: dict[str, str] = {
            "buttons": controls.buttons(panels, at, bool(running), showing.is_outdated),
            "branches": self._branches.html(showing.newest._history),
            "sides": self._branches.switch(showing.newest),
            "live": join(streams),
            "questions": showing.questions.html(run) + holds.card(run),
        }
        looking: tuple[object, ...] = (
            at,
            showing.tab,
            showing.selected,
            showing.task,
            showing.tracings,
            showing.renders_markdown,
            showing.note_box,
            showing.shows_flow,
            showing.blame,
            showing.beside,
            self._branches.options if showing.tab == SIDE_BY_SIDE else None,
        )
        looks = (showing.room, showing.wide, showing.is_outdated, list(driver.breakpoints))
        looking += (
            showing.newest,
            showing.newest.status,
            showing.prompt.chosen,
            showing.prompt.draft,
        )
        if self._is_new("view", moved, looking, looks, showing.replayer.count):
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
        tabs = [*(["Blame"] if showing.blame else []), *(["Chat"] if self._chat else [])]
        tabs += [*controls.TABS, *(["Traceback"] if panels.failures else [])]
        tabs += [SIDE_BY_SIDE] if showing.tab == SIDE_BY_SIDE else []
        tab = showing.tab if showing.tab in tabs else tabs[0]
        can_send = tab == "Chat" and panels.driver.graph is not None
        turns = showing.newest._history.turns()
        note_form = explanation.note_form(showing.note_box, at) if showing.note_box else ""
        return {
            "composer": chat.box(showing.box, showing.newest.status) if can_send else "",
            "headline": panels.headline(at),
            "diagram": diagram,
            "width": controls.width(self._widget, diagram, showing.wide),
            "about": panels.node(showing.selected),
            "tabs": controls.tabs(tabs, tab, len(panels.found))
            + markup.markdown_switch(showing.renders_markdown),
            "notes": explanation.notes(panels, at) + note_form,
            "content": self._content(tab, panels, at),
            "timeline": timeline.html(panels, at, turns, showing.task),
            "dead": saved_picture.how_to_reopen(panels.run),
        }

    def _content(self, tab: str, panels: Panels, at: int) -> Markup:
        showing = self._showing
        if tab == SIDE_BY_SIDE:
            return self._branches.side_by_side(showing.newest._history, showing.beside)
        match tab:
            case "Blame":
                return join([showing.blame])
            case "Chat" if self._chat:
                return chat.conversation(panels, at, self._chat)
            case "Source":
                return self._node(panels, at, showing.selected)
            case "Traceback":
                return source.tracebacks(panels)
            case "Time":
                return waterfall.html(panels, at)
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
        parts.append(blackboard.inside(panels, at, showing.task))
        return join([*parts, blackboard.fields(panels, at)])

    def _node(self, panels: Panels, at: int, node: str) -> Markup:
        if not node and self._showing.shows_flow:
            return data_flow.html(
                panels, self._showing.replayer.get(panels.run, *telling_steps(panels))
            )
        if not node:
            return markup.muted("Click a node for its source, and what it read and wrote.")
        step = explanation.last_visit(panels, node, at)
        replay = Replay() if step is None else self._showing.replayer.get(panels.run, step)
        code = source.of_node(panels, node, self._showing.is_outdated)
        return explanation.of_node(panels, node, step, replay) + code


def explained(error: Exception) -> Markup:
    is_ours = isinstance(error, WorkbenchError)
    return markup.notice(error if is_ours else f"{type(error).__name__}: {error}", "failed")
