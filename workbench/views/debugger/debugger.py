"""The debugger. Buttons hand their work to a thread and return, so the page never waits."""

import threading
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.history.history import EDIT
from workbench.run import Run, fork_before, run_of
from workbench.views import markup, widgets
from workbench.views.debugger import controls, holds, page
from workbench.views.debugger.forms import FieldForm, Form, PayloadForm
from workbench.views.debugger.painter import PAINTER
from workbench.views.debugger.panels import Mark
from workbench.views.debugger.slots import Showing, Slots, explained
from workbench.views.widgets import Panel


class Debugger:
    """One widget, whose buttons call the methods named `on_`.

    It opens at step `at`. A `protected` run is never changed, and nor is one that an experiment
    scored: what would change it goes to a fork. `mark` is a step and a node to point out, and
    `aside` is `Markup` to show beside the diagram.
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
        self.showing = Showing(run, _if_past(run, at))
        self.widget = Panel(self, controls.FRAME, "wb-frame", controls.SLOTS)
        self.widget.when_gone = self.close
        self._slots = Slots(self.showing, self.widget.model_id, mark, aside)
        self._protected = run if protected else None
        self._form: Form | None = None
        self._replace_still: Callable[[Markup, str], None] | None = None
        self._still_of: tuple[str, int] | None = None  # a run, and its revision
        self._job, self._painting = threading.Lock(), threading.RLock()
        self._watch(run)
        self.paint()

    def display(self) -> None:
        self._replace_still = widgets.present(self.widget, page.still(self.run), repr(self.run))

    def close(self) -> None:
        """Stop following the runs, and let go of the widget."""
        watched, self.showing.watched = self.showing.watched, {}
        for run in watched.values():
            run._driver.listeners.remove(self._changed)
        widgets.close(self.widget)

    @property
    def run(self) -> Run:
        return self.showing.run

    @property
    def is_busy(self) -> bool:
        return self._job.locked()

    @property
    def _is_protected(self) -> bool:
        return self.run is self._protected or self.run._history.is_trial

    def _watch(self, run: Run) -> None:
        """Follow `run`'s streaming replies, and let Stop reach it."""
        self.showing.watched = {**self.showing.watched, run.id: run}
        run._driver.listeners.add(self._changed)

    def _switch(self, run: Run) -> None:
        self._watch(run)
        self.showing.run, self.showing.looking_at = run, None
        self._changed()

    def _here(self) -> Run:
        """The run to change. From a past step, or from a protected run, that is a fork."""
        if self.showing.looking_at is not None or self._is_protected:
            self._switch(self.run.fork(self.showing.looking_at))
        return self.run

    def _start(self, work: Callable[[], object], queue: bool = False) -> None:
        """A click that comes while other work is under way is stale, and is dropped."""
        acquired = self._job.acquire(blocking=False)
        if not acquired and not queue:
            return

        def job() -> None:
            if not acquired:
                self._job.acquire()
            self.showing.notice, self.showing.error = "", None
            try:
                work()
            except Exception as error:  # In a thread it would appear nowhere.
                self.showing.error = error
            finally:
                if not queue:  # A form's check changes nothing, and its edit moves the run.
                    self.showing.jobs += 1
                self._changed()
                self._job.release()

        threading.Thread(target=job, daemon=True).start()

    # Moving the run

    def on_step(self, into: str) -> None:
        self._start(lambda: self._here().step(into=bool(into)))

    def on_resume(self, _: str) -> None:
        self._start(lambda: self._here().resume())

    def on_stop(self, _: str) -> None:
        for run in self.showing.running:
            run._driver.interrupt()

    def on_fork(self, _: str) -> None:
        self._start(lambda: self._switch(self.run.fork(self.showing.looking_at)))

    def on_ask_again(self, _: str) -> None:
        at = self.showing.at
        self._start(lambda: self._repeat(at, self.run.fork(at - 1)))

    def on_rerun(self, task: str) -> None:
        def rerun() -> None:
            step = self.run._history.executions(task=task)[0].step
            self._repeat(step, fork_before(self.run, task, step))

        self._start(rerun)

    def _repeat(self, step: int, fork: Run) -> None:
        """Take `step` again on a fork, which lacks the edits that were made after that step."""
        edits = self.run._history.executions(step=step, node=EDIT)
        if names := ", ".join(dict.fromkeys(repr(name) for row in edits for name in row.writes)):
            self.showing.notice = (
                f"Your edit of {names} came after step {step}, so this fork does not have it. "
                "The branch that you came from keeps it."
            )
        self._switch(fork)
        fork.step(fresh=True)

    def on_toggle_break(self, node: str) -> None:
        if node in self.run._driver.breakpoints:
            self.run.clear_break(node)
        else:
            self.run.break_at(node)

    def on_answer(self, button: str) -> None:
        def answer() -> None:
            if given := self.showing.questions.answer(self.run, button, self.widget.typed):
                self.showing.looking_at = None
                self._here().answer(given.value, given.question_id)

        self._start(answer)

    def on_decide(self, button: str) -> None:
        def decide() -> None:
            decision = holds.decision(self.run, button, self.widget.typed)
            self.showing.looking_at = None
            run = self._here()
            run._driver.decide(*decision)
            run.step()

        self._start(decide)

    def on_try_prompt(self, _: str) -> None:
        def attempt() -> None:
            tried = self.showing.prompt.fork(self.widget.typed)
            self._watch(tried.fork)
            tried.run()

        self._start(attempt)

    # Editing

    def on_edit(self, field: str) -> None:
        self._open(lambda: FieldForm(self.run, self.showing.at, field, self._is_protected))

    def on_edit_task(self, task: str) -> None:
        self._open(lambda: PayloadForm(self.run, task, self._is_protected))

    def _open(self, make: Callable[[], Form]) -> None:
        try:
            form = make()
            self.widget.fill(form=form.html(), verdict="")
            self._form, self.showing.error = form, None
        except Exception as error:
            self.showing.error = error
        self.paint()

    def on_editor(self, button: str) -> None:
        form = self._form
        try:
            for editor in self.showing.questions.editors:
                editor.act(button, self.widget.typed)
            if form:
                form.editor.act(button, self.widget.typed)
                self.widget.fill(form=form.html())
                self.on_check("")
            self.showing.error = None
        except WorkbenchError as error:
            self.showing.error = error
        self.paint()

    def on_check(self, _: str) -> None:
        self._with_form(lambda form, value: form.preview(value))

    def on_apply(self, _: str) -> None:
        def apply(form: Form, value: Any) -> str:
            self._switch(form.apply(value))
            self.on_cancel("")
            return ""

        self._with_form(apply)

    def _with_form(self, work: Callable[[Form, Any], str]) -> None:
        form = self._form

        def attempt() -> None:
            if form is None or form is not self._form:  # It was closed while this waited.
                return
            try:
                verdict = markup.muted(work(form, form.editor.read(self.widget.typed)))
            except WorkbenchError as error:
                verdict = explained(error)
            self.widget.fill(verdict=verdict)

        self._start(attempt, queue=True)

    def on_cancel(self, _: str) -> None:
        self._form = None
        self.widget.fill(form="")

    # Looking around

    def on_branch(self, id: str) -> None:
        self.showing.notice, self.showing.error = "", None
        self._switch(run_of(self.run._registry, id))
        self.paint()

    def on_go(self, step: str) -> None:
        self.showing.looking_at = _if_past(self.run, int(step))
        self.on_tab("Model calls" if self.showing.tab == "Findings" else self.showing.tab)

    def on_tab(self, name: str) -> None:
        self.showing.tab, self.showing.room = name, markup.ROOM
        self.paint()

    def on_select(self, node: str) -> None:
        self.showing.selected = "" if node == self.showing.selected else node
        self.paint()

    def on_widen(self, _: str) -> None:
        self.showing.wide = not self.showing.wide
        self.paint()

    def on_origin(self, field: str) -> None:
        self.showing.traced = field
        self.showing.tracings += 1
        self.paint()

    def on_more(self, _: str) -> None:
        self.showing.room *= 8
        self.paint()

    def on_choose_call(self, id: str) -> None:
        self.showing.prompt.chosen = int(id)
        self.paint()

    # Painting

    def _changed(self) -> None:
        PAINTER.request(self.paint)

    def paint(self) -> None:
        with self._painting:
            if not self.showing.watched:  # It has been closed.
                return
            try:
                self.widget.fill(**self._slots.changed())
                self._update_still()
            except Exception as error:
                self._slots.forget()
                self.widget.fill(notices=explained(error))

    def _update_still(self) -> None:
        """So that a saved notebook has the last picture. With no browser, a cell keeps its own."""
        run = self.run
        now = run.id, run._history.row().revision
        if now != self._still_of and run.status != "running":
            self._still_of = now
            if self._replace_still and self.widget.was_shown:
                self._replace_still(page.still(run), repr(run))


def _if_past(run: Run, step: int | None) -> int | None:
    return step if step is not None and step < run._history.step else None


def show(run: Run) -> None:
    Debugger(run).display()
