"""The debugger. Buttons hand their work to a thread and return, so the page never waits."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w

from workbench.errors import WorkbenchError
from workbench.run import Run, driver_of, registry_of, run_of
from workbench.views import activity, diagram, forms, markup, page
from workbench.views.panels import Panels
from workbench.views.prompting import prompt_form
from workbench.views.widgets import Panel, Tabs, box, present, press, visible

TABS = ("Blackboard", "Model calls", "Tasks", "Prompt", "Tokens", "Findings")
PAINT_SECONDS = 0.06  # between updates of a streaming reply


class Debugger:
    def __init__(self, run: Run, at: int | None = None) -> None:
        self.run, self.working, self.runs = run, run, {run.id: run}
        self.looking_at, self.selected, self.traced = at, "", ""
        self._job, self._painting, self._painter = (threading.Lock() for _ in range(3))
        self._dirty = threading.Event()
        self._seen: dict[str, Any] = {}
        self._asked: dict[tuple[str, str], w.Box] = {}
        self._error, self.wide = "", False
        self.tabs = Tabs(TABS, self.paint)
        self.headline, self.notices, self.live, self.content = (Panel(self) for _ in range(4))
        self.about, self.timeline = Panel(self), Panel(self)
        self.picture = Panel(self, kind="wb-diagram")
        self.form, self.questions, self.prompt = box(""), box(""), box("")
        self.branches = w.Dropdown(description="branch", layout={"width": "260px"})
        self.branches.observe(self._choose_branch, "value")
        self.timeline.layout.flex = "1 1 300px"
        self.buttons = self._buttons()
        pane = box("wb-pane", [self.questions, self.form, self.live, self.prompt, self.content])
        self.left = box("wb-left", [self.picture, self.about])
        columns = [self.left, box("wb-right", [self.tabs.widget, pane])]
        self.widget = box(
            "wb-frame",
            [
                box("wb-bar top", [*self.buttons.values(), self.headline], across=True),
                self.notices,
                box("wb-columns", columns, across=True),
                box("wb-bar bottom", [self.timeline, self.branches], across=True),
            ],
        )
        self.watch(run)
        self.paint()

    def _buttons(self) -> dict[str, w.Button]:
        actions: dict[str, tuple[str, str, Callable[[], object]]] = {
            "Step": ("step-forward", "Run the next step", lambda: self._here().step()),
            "Into": ("level-down", "Step into a subgraph", lambda: self._here().step(into=True)),
            "Continue": (
                "forward",
                "Run to the end or a breakpoint",
                lambda: self._here().resume(),
            ),
            "Stop": ("stop", "Cancel the work under way", lambda: self.working._driver.interrupt()),
            "Fork": (
                "code-fork",
                "Branch off here",
                lambda: self.switch(self.run.fork(self.looking_at)),
            ),
            "Ask again": ("refresh", "Repeat this step on a fork, with no cache", self._ask_again),
        }
        made = {
            name: press(
                name, work if name == "Stop" else partial(self.start, work), icon, tooltip=tip
            )
            for name, (icon, tip, work) in actions.items()
        }
        made["Step"].button_style = "primary"
        made["Stop"].add_class("stop")
        return made

    @property
    def at(self) -> int:
        return self.run._history.step if self.looking_at is None else self.looking_at

    def _here(self) -> Run:
        """The run to go on with. From a past step, that is a fork."""
        if self.looking_at is not None:
            self.switch(self.run.fork(self.looking_at))
        return self.run

    def _ask_again(self) -> None:
        self.switch(self.run.fork(self.at - 1))
        self.run.step(fresh=True)

    def start(self, work: Callable[[], object], queue: bool = False) -> None:
        """A click that comes while other work is under way is stale, and is dropped."""
        if not queue and not self._job.acquire(blocking=False):
            return

        def job() -> None:
            if queue:
                self._job.acquire()
            self._error = ""
            try:
                work()
            except Exception as error:  # In a thread it would appear nowhere.
                plain = isinstance(error, WorkbenchError)
                self._error = str(error) if plain else f"{type(error).__name__}: {error}"
            finally:
                self._job.release()
                self._changed()

        threading.Thread(target=job, daemon=True).start()

    def watch(self, run: Run) -> None:
        """Follow `run`'s streaming replies, and let Stop reach it."""
        self.working = self.runs[run.id] = run
        driver_of(run).listeners.add(self._changed)

    def switch(self, run: Run) -> None:
        self.run, self.looking_at = run, None
        self.watch(run)
        self.close_form()
        self._changed()

    def close_form(self) -> None:
        self.form.children = []

    def _choose_branch(self, change: Any) -> None:
        if change.new and change.new != self.run.id and not self._painting.locked():
            self.switch(run_of(registry_of(self.run), change.new, driver_of(self.run).graph))

    def on_go(self, step: str) -> None:
        self.looking_at = int(step) if int(step) < self.run._history.step else None
        self.close_form()
        self.tabs.open("Model calls" if self.tabs.current == "Findings" else self.tabs.current)

    def on_select(self, node: str) -> None:
        self.selected = "" if node == self.selected else node
        self.paint()

    def on_widen(self, _: str) -> None:
        self.wide = not self.wide
        (self.left.add_class if self.wide else self.left.remove_class)("wide")

    def on_toggle_break(self, node: str) -> None:
        (self.run.clear_break if node in self.run._driver.breakpoints else self.run.break_at)(node)
        self.paint()

    def on_origin(self, field: str) -> None:
        self.traced = field
        self.paint()

    def on_edit(self, field: str) -> None:
        self.start(lambda: setattr(self.form, "children", [forms.edit_form(self, field)]))

    def on_edit_task(self, task: str) -> None:
        self.start(lambda: setattr(self.form, "children", [forms.payload_form(self, task)]))

    def on_rerun(self, task: str) -> None:
        self.start(lambda: self.switch(self.run.rerun(task)))

    def _changed(self) -> None:
        """Called for every streamed word, from any thread, so it only sets a flag."""
        self._dirty.set()
        if self._painter.acquire(blocking=False):
            threading.Thread(target=self._keep_painting, daemon=True).start()

    def _keep_painting(self) -> None:
        try:
            while self._dirty.is_set():
                self._dirty.clear()
                started = time.monotonic()
                self.paint()
                time.sleep(max(PAINT_SECONDS, time.monotonic() - started))
        finally:
            self._painter.release()
        if self._dirty.is_set():
            self._changed()

    def _is_new(self, part: str, *key: object) -> bool:
        new, self._seen[part] = self._seen.get(part) != key, key
        return new

    def paint(self) -> None:
        with self._painting:
            try:
                self._paint()
            except Exception as error:
                self.notices.html = markup.notice(error, "failed")

    def _paint(self) -> None:
        run, driver, tab = self.run, self.run._driver, self.tabs.current
        row, busy = run._history.row(), self._job.locked()
        under_way = list(driver.launch.executions) if driver.launch else []
        moved = (run.id, row.revision, under_way, len(driver.scope.streaming), busy)
        if self._is_new("run", moved):
            self.panels = Panels(run, buttons=True)
            self._paint_branches()
        panels, at = self.panels, min(self.at, self.panels.last)
        self.live.html = activity.streaming(self.working)
        shown = (moved, at, self.selected, self.traced, tab, list(driver.breakpoints), self._error)
        if not self._is_new("view", shown):
            return
        self._paint_buttons(at)
        error = "" if self._error in (panels.position.message or "") else self._error
        self.notices.html = panels.trouble() + (markup.notice(error, "failed") if error else "")
        self.headline.html, self.timeline.html = panels.headline(at), panels.timeline(at)
        self.picture.html, self.about.html = (
            panels.diagram(at, self.selected),
            panels.node(self.selected),
        )
        self.left.layout.flex = f"1 1 {diagram.column_width(self.picture.html)}"
        self.content.html = self._tab(tab, at)
        count = len(panels.found)
        self.tabs.buttons["Findings"].description = f"Findings ({count})" if count else "Findings"
        visible(self.prompt, tab == "Prompt")
        if tab == "Prompt" and self._is_new(
            "prompt", run.id, at, self.selected, len(panels.counts)
        ):
            self.prompt.children = [prompt_form(self)]
        questions = run.interrupts if panels.status == "waiting" else ()
        keys = [(run.id, repr(each)) for each in questions]
        self._asked = {  # A form is kept while its question is open, with what was typed in it.
            key: self._asked.get(key) or forms.answer_form(self, each)
            for key, each in zip(keys, questions, strict=True)
        }
        self.questions.children = list(self._asked.values())

    def _tab(self, tab: str, at: int) -> str:
        panels = self.panels
        match tab:
            case "Blackboard":
                traced = (
                    panels.origin(self.traced)
                    if self.traced in panels.history.structure.fields
                    else ""
                )
                return (
                    traced + panels.inside() * (at == panels.last) + "".join(panels.blackboard(at))
                )
            case "Model calls":
                return activity.calls(panels, at)
            case "Tasks":
                return activity.tasks(panels, at)
            case "Tokens":
                return activity.tokens(panels)
            case "Findings":
                return panels.findings()
        return ""

    def _paint_buttons(self, at: int) -> None:
        status, graph = self.panels.status, self.run._driver.graph
        running = status == "running" or self.working.status == "running"
        can_go = graph is not None and (at < self.panels.last or status in ("paused", "failed"))
        enabled = dict.fromkeys(("Step", "Into", "Continue"), can_go)
        enabled |= {"Fork": True, "Ask again": graph is not None and at > 0}
        # A disabled button loses the keyboard's focus, so our own work only dims them.
        ours = running and self._job.locked()
        (self.widget.add_class if ours else self.widget.remove_class)("working")
        for name, made in self.buttons.items():
            usable = running if name == "Stop" else ours or (enabled[name] and not running)
            made.disabled = not usable
        visible(
            self.buttons["Into"],
            any("/" in name for name, _ in self.panels.history.structure.walk()),
        )

    def _paint_branches(self) -> None:
        family = self.run._history.family()
        options = tuple(
            (f"fork {n} · {row.id}" if n else f"main · {row.id}", row.id)
            for n, row in enumerate(family)
        )
        if options != self.branches.options:
            self.branches.options = options
        self.branches.value = self.run.id


def show(run: Run) -> None:
    present(Debugger(run).widget, page.still(run), repr(run))
