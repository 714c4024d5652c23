"""The debugger. Buttons hand their work to a thread and return, so the page never waits."""

import threading
from collections.abc import Callable
from itertools import count
from typing import Any

from langgraph.types import Interrupt

from workbench.errors import WorkbenchError
from workbench.history.history import EDIT
from workbench.run import Run, driver_of, fork_before, history_of, registry_of, run_of
from workbench.views import activity, blackboard, controls, markup, page, widgets
from workbench.views.forms import FieldForm, Form, PayloadForm
from workbench.views.markup import muted
from workbench.views.painter import PAINTER
from workbench.views.panels import Mark, Panels
from workbench.views.prompting import PromptTab
from workbench.views.questions import Card, card_for
from workbench.views.widgets import Panel

_ids = count()


class Debugger:
    """One widget, whose buttons call the methods named `on_`.

    It opens at step `at`. A `protected` run is never changed: what would change it goes to a fork.
    `mark` is a step and a node to point out, and `aside` is HTML to show beside the diagram.
    """

    def __init__(
        self,
        run: Run,
        at: int | None = None,
        *,
        protected: bool = False,
        mark: Mark | None = None,
        aside: str = "",
    ) -> None:
        self.run = self._first = run
        self.looking_at = at if at is not None and at < history_of(run).step else None
        self.tab, self.selected, self.traced = controls.TABS[0], "", ""
        self.form: Form | None = None
        self.prompt = PromptTab()
        self.when_at_rest: Callable[[Run], object] = lambda run: (
            None
        )  # once a run has come to a stop
        self._protected, self._mark, self._aside = protected, mark, aside
        self._watched: dict[str, Run] = {}
        self._cards: dict[tuple[str, str], Card] = {}
        self._room, self._wide, self._tracing = markup.ROOM, False, next(_ids)
        self._notice = ""  # HTML about the last click
        self._painted: dict[str, object] = {}  # what each part was last painted from
        self._job, self._painting = threading.Lock(), threading.RLock()
        self.widget = Panel(self, controls.FRAME, "wb-frame", controls.SLOTS)
        self.widget.when_gone = self.close
        self._watch(run)
        self.paint()

    def close(self) -> None:
        """Stop following the runs, and let go of the widget."""
        for run in self._watched.values():
            driver_of(run).listeners.remove(self._changed)
        self._watched = {}
        widgets.close(self.widget)

    @property
    def at(self) -> int:
        return history_of(self.run).step if self.looking_at is None else self.looking_at

    @property
    def is_busy(self) -> bool:
        return self._job.locked()

    @property
    def _is_protected(self) -> bool:
        asked = self._protected and self.run is self._first
        return asked or bool(history_of(self.run).store.trials.of_run(self.run.id))

    def _watch(self, run: Run) -> None:
        """Follow `run`'s streaming replies, and let Stop reach it."""
        self._watched = {**self._watched, run.id: run}
        driver_of(run).listeners.add(self._changed)

    def switch(self, run: Run) -> None:
        self._watch(run)
        self.run, self.looking_at = run, None
        self._changed()

    def _here(self) -> Run:
        """The run to change. From a past step, or from a protected run, that is a fork."""
        if self.looking_at is not None or self._is_protected:
            self.switch(self.run.fork(self.looking_at))
        return self.run

    def _start(self, work: Callable[[], object], queue: bool = False) -> None:
        """A click that comes while other work is under way is stale, and is dropped."""
        acquired = self._job.acquire(blocking=False)
        if not acquired and not queue:
            return

        def job() -> None:
            if not acquired:
                self._job.acquire()
            self._notice = ""
            try:
                work()
            except Exception as error:  # In a thread it would appear nowhere.
                if str(error) not in (self.run.message or "") or not str(error):
                    self._notice = _explained(error)
            finally:
                self._changed()
                self._job.release()
                self._changed()

        threading.Thread(target=job, daemon=True).start()

    # Moving the run

    def on_step(self, into: str) -> None:
        self._start(lambda: self._here().step(into=bool(into)))

    def on_resume(self, _: str) -> None:
        self._start(lambda: self._here().resume())

    def on_stop(self, _: str) -> None:
        for run in self._watched.values():
            if run is self.run or run.status == "running":
                driver_of(run).interrupt()

    def on_fork(self, _: str) -> None:
        self._start(lambda: self.switch(self.run.fork(self.looking_at)))

    def on_ask_again(self, _: str) -> None:
        self._start(lambda: self._again(self.at, self.run.fork(self.at - 1)).step(fresh=True))

    def on_rerun(self, task: str) -> None:
        def rerun() -> None:
            step = next(row.step for row in history_of(self.run).executions(task=task))
            self._again(step, fork_before(self.run, task, step)).step(fresh=True)

        self._start(rerun)

    def _again(self, step: int, fork: Run) -> Run:
        """Go to a fork that repeats `step`, and so lacks the edits that were made after it."""
        edits = history_of(self.run).executions(step=step, node=EDIT)
        if names := ", ".join(dict.fromkeys(repr(name) for row in edits for name in row.writes)):
            self._notice = markup.notice(
                f"Your edit of {names} came after step {step}, so this fork does not have it. "
                "The branch that you came from keeps it."
            )
        self.switch(fork)
        return fork

    def on_toggle_break(self, node: str) -> None:
        if node in driver_of(self.run).breakpoints:
            self.run.clear_break(node)
        else:
            self.run.break_at(node)

    def on_answer(self, pressed: str) -> None:
        id, *details = pressed.split()
        card = next((card for card in self._cards.values() if card.id == id), None)

        def answer() -> None:
            if card is None or _key(self.run, card.question) not in self._questions():
                raise WorkbenchError("That question is no longer open. Nothing was answered.")
            for value in card.answer(details, self.widget.typed):
                self.looking_at = None
                self._here().answer(value, card.question.id)

        self._start(answer)

    def on_try_prompt(self, _: str) -> None:
        def attempt() -> None:
            tried = self.prompt.fork(self.widget.typed)
            self._watch(tried.fork)
            tried.run()

        self._start(attempt)

    # Editing

    def on_edit(self, field: str) -> None:
        self._open(lambda: FieldForm(self.run, self.at, field, self._is_protected))

    def on_edit_task(self, task: str) -> None:
        self._open(lambda: PayloadForm(self.run, task, self._is_protected))

    def _open(self, make: Callable[[], Form]) -> None:
        try:
            self.form = make()
        except Exception as error:
            self._notice = _explained(error)
        self.widget.fill(verdict="")
        self.paint()

    def on_editor(self, button: str) -> None:
        editors = [editor for card in self._cards.values() for editor in card.editors]
        try:
            for editor in [*editors, *([self.form.editor] if self.form else [])]:
                editor.act(button, self.widget.typed)
        except WorkbenchError as error:
            self._notice = _explained(error)
        else:
            self._notice = ""
            self.on_check("")
        self.paint()

    def on_check(self, _: str) -> None:
        self._with_form(lambda form, value: form.preview(value))

    def on_apply(self, _: str) -> None:
        def apply(form: Form, value: Any) -> str:
            self.switch(form.apply(value))
            self.form = None
            return ""

        self._with_form(apply)

    def _with_form(self, work: Callable[[Form, Any], str]) -> None:
        form = self.form

        def attempt() -> None:
            if form is None or form is not self.form:
                return
            try:
                verdict = muted(work(form, form.editor.read(self.widget.typed)))
            except WorkbenchError as error:
                verdict = _explained(error)
            self.widget.fill(verdict=verdict)

        if form:
            self._start(attempt, queue=True)

    def on_cancel(self, _: str) -> None:
        self.form = None
        self.paint()

    # Looking around

    def on_branch(self, id: str) -> None:
        self._notice = ""
        self.switch(run_of(registry_of(self.run), id))
        self.paint()

    def on_go(self, step: str) -> None:
        self.looking_at = int(step) if int(step) < history_of(self.run).step else None
        self.on_tab("Model calls" if self.tab == "Findings" else self.tab)

    def on_tab(self, name: str) -> None:
        self.tab, self._room = name, markup.ROOM
        self.paint()

    def on_select(self, node: str) -> None:
        self.selected = "" if node == self.selected else node
        self.paint()

    def on_widen(self, _: str) -> None:
        self._wide = not self._wide
        self.paint()

    def on_origin(self, field: str) -> None:
        self.traced, self._tracing = field, next(_ids)
        self.paint()

    def on_more(self, _: str) -> None:
        self._room *= 8
        self.paint()

    def on_choose_call(self, id: str) -> None:
        self.prompt.chosen = int(id)
        self.paint()

    # Painting

    def _changed(self) -> None:
        PAINTER.request(self.paint)

    def _is_new(self, part: str, *key: object) -> bool:
        new = self._painted.get(part) != key
        self._painted[part] = key
        return new

    def paint(self) -> None:
        with self._painting:
            if not self._watched:  # It has been closed.
                return
            try:
                self.widget.fill(**self._slots())
            except Exception as error:
                self._painted.clear()
                self.widget.fill(notices=_explained(error))

    def _slots(self) -> dict[str, str]:
        """Those that may have changed. While a reply streams, that is only the reply."""
        run, driver = self.run, driver_of(self.run)
        running = [each for each in self._watched.values() if each.status == "running"]
        position = history_of(run).position()
        moved = (run, position.revision, driver.running_tasks, len(driver.streaming), self.is_busy)
        if self._is_new("run", moved):
            mark = self._mark if run is self._first else None
            self._panels = Panels(run, buttons=True, mark=mark)
        panels = self._panels
        at, panels.room = min(self.at, panels.last), self._room
        slots = {
            "buttons": controls.buttons(panels, at, bool(running)),
            "branches": controls.branches(panels.history),
            "live": "".join(
                activity.streaming(
                    driver_of(each).streaming, "" if each is run else "on another branch"
                )
                for each in running
            ),
        }
        looking = (at, self.tab, self.selected, self._tracing, self._room, self._wide)
        if self._is_new("view", moved, looking, self.prompt.chosen, list(driver.breakpoints)):
            slots |= self._view(panels, at)
        if self._is_new("notices", moved, self._notice):
            slots["notices"] = self._notice + panels.trouble()
        if self._is_new("tried", moved, looking, self.prompt.tried, self.prompt.chosen):
            slots["tried"] = self.prompt.result()
        slots["form"] = self.form.html() if self.form else ""
        slots["questions"] = self._paint_questions()
        if not running and not self.is_busy and self._is_new("rest", run, position.revision):
            self.when_at_rest(run)
        return slots

    def _view(self, panels: Panels, at: int) -> dict[str, str]:
        diagram = panels.diagram(at, self.selected)
        return {
            "headline": panels.headline(at),
            "diagram": diagram,
            "width": controls.width(self.widget.model_id, diagram, self._wide),
            "about": panels.node(self.selected),
            "tabs": controls.tabs(self.tab, len(panels.found)),
            "aside": self._aside if self.tab == controls.TABS[0] else "",
            "content": self._content(panels, at),
            "timeline": panels.timeline(at),
            "dead": page.how_to_reopen(self.run),
        }

    def _content(self, panels: Panels, at: int) -> str:
        match self.tab:
            case "Model calls":
                return activity.calls(panels, at)
            case "Tasks":
                return activity.tasks(panels, at)
            case "Prompt":
                return self.prompt.html(panels, at, self.selected)
            case "Tokens":
                return activity.tokens(panels, at)
            case "Findings":
                return panels.findings()
        parts = [
            blackboard.inside(panels) if at == panels.last else "",
            blackboard.fields(panels, at),
        ]
        if self.traced in panels.history.structure.fields:
            origin = blackboard.origin(panels, self.traced)
            parts.insert(0, f'<div data-reveal="origin {self._tracing}">{origin}</div>')
        return "".join(parts)

    def _questions(self) -> dict[tuple[str, str], Interrupt]:
        asked = self.run.interrupts if self.run.status == "waiting" else ()
        return {_key(self.run, question): question for question in asked}

    def _paint_questions(self) -> str:
        """A card is kept for as long as its question is the same, with what was typed in it."""
        self._cards = {
            key: self._cards.get(key) or card_for(question, f"card{next(_ids)}")
            for key, question in self._questions().items()
        }
        return "".join(card.html() for card in self._cards.values())


def _key(run: Run, question: Interrupt) -> tuple[str, str]:
    return run.id, markup.spelt(question)


def _explained(error: Exception) -> str:
    is_ours = isinstance(error, WorkbenchError)
    return markup.notice(error if is_ours else f"{type(error).__name__}: {error}", "failed")


def show(run: Run) -> None:
    view = Debugger(run)
    replace_still = widgets.present(view.widget, page.still(run), repr(run))

    def keep_still_current(shown: Run) -> None:
        if view.widget.was_shown:  # A notebook that is run with no browser keeps each cell's own.
            replace_still(page.still(shown), repr(shown))

    view.when_at_rest = keep_still_current
