"""The debugger. Buttons hand their work to a thread and return, so the page never waits."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.history.history import EDIT
from workbench.project.loader import has_changed
from workbench.run import Run, fork_before, run_of
from workbench.store.records import RunRecord
from workbench.views import markup, widgets
from workbench.views.debugger import controls, saved_picture
from workbench.views.debugger.branches import SIDE_BY_SIDE, Side
from workbench.views.debugger.editing import chat, holds
from workbench.views.debugger.editing.forms import (
    FieldForm,
    Form,
    InnerFieldForm,
    PayloadForm,
    Shown,
)
from workbench.views.debugger.editing.keep import KeepForm
from workbench.views.debugger.painter import PAINTER
from workbench.views.debugger.panels import Panels
from workbench.views.debugger.slots import Showing, Slots, explained
from workbench.views.widgets import Panel

POLL = 0.4  # seconds between looks at whether the code has changed
# For each tab that is about the whole run, the one that a click on a step leads to
_ABOUT_A_STEP = {"Findings": "Model calls", "Blame": "Blackboard", SIDE_BY_SIDE: "Blackboard"}


class Debugger:
    """One widget, whose buttons call the methods named `on_`.

    It opens at step `at`. A run among `sides` is never changed, and nor is one that an experiment
    scored: what would change it goes to a fork. `blame` is `Markup` for a tab of its own.
    """

    def __init__(
        self, run: Run, at: int | None = None, *, sides: Sequence[Side] = (), blame: str = ""
    ) -> None:
        self._sides = {side.newest.id: side for side in sides}
        newest = next((side.newest for side in sides if side.turn is run), None)
        newest = newest or run_of(run._registry, _newest_turn(run))
        self.showing = Showing(run, newest, _if_past(run, at), blame=blame)
        self.widget = Panel(self, controls.FRAME, "wb-frame", controls.SLOTS)
        self.widget.when_gone = self.close
        self.widget.when_shown = threading.Thread(target=self._watch_code, daemon=True).start
        self._closed = threading.Event()
        self._is_stepping = False  # whether the run was last moved by Step
        self._slots = Slots(self.showing, self.widget.model_id, sides)
        self._form: Form | None = None
        self._replace_still: Callable[[Markup, str], None] | None = None
        self._still_of: tuple[str, int] | None = None  # a run, and its revision
        self._job, self._painting = threading.Lock(), threading.RLock()
        self._watch(run)
        self._watch(newest)
        self.paint()

    def display(self) -> None:
        self._replace_still = widgets.present(
            self.widget, saved_picture.html(Panels(self.run)), repr(self.run)
        )

    def close(self) -> None:
        """Stop following the runs, and let go of the widget."""
        self._closed.set()
        watched, self.showing.watched = self.showing.watched, {}
        for run in watched.values():
            run._driver.listeners.remove(self._changed)
        widgets.close(self.widget)

    @property
    def run(self) -> Run:
        return self.showing.run

    @property
    def is_busy(self) -> bool:
        return self._job.locked() or self.showing.replayer.is_busy

    @property
    def _is_protected(self) -> bool:
        is_a_side = any(self.run in (side.turn, side.newest) for side in self._sides.values())
        return is_a_side or self.run._history.is_trial

    def _watch(self, run: Run) -> None:
        """Follow `run`'s streaming replies, and let Stop reach it."""
        self.showing.watched = {**self.showing.watched, run.id: run}
        run._driver.listeners.add(self._changed)

    def _watch_code(self) -> None:
        while not self._closed.wait(POLL):
            with suppress(Exception):  # A file may be half saved. The next look will tell.
                self.check_code()

    def check_code(self) -> None:
        """Have Reload appear if the code has changed, and go if it has not."""
        program = self.showing.newest._driver.program
        is_outdated = bool(program.graph and not program.successor and has_changed(program.graph))
        if is_outdated != self.showing.is_outdated:
            self.showing.is_outdated = is_outdated
            self._changed()

    def _look_at(self, turn: Run) -> None:
        self._watch(turn)
        self.showing.run, self.showing.looking_at, self.showing.task = turn, None, ""

    def _find_newest(self) -> None:
        """A cell or another view may have sent a turn. A view at the end of its chat follows."""
        showing, known = self.showing, self.showing.newest
        newest = _newest_turn(known)
        if newest != known.id:
            showing.newest = run_of(known._registry, newest)
            self._watch(showing.newest)
            if showing.run is known and showing.looking_at is None:
                self._look_at(showing.newest)

    def _switch(self, run: Run) -> None:
        with self._painting:
            self._look_at(run)
            self.showing.newest = run
        self.check_code()
        self._changed()

    def _here(self) -> Run:
        """The run to change. From a past step, or from a protected run, that is a fork."""
        if self.showing.looking_at is not None or self._is_protected:
            self._switch(self.run.fork(self.showing.looking_at))
        return self.run

    def _go_on(self) -> None:
        """In the manner in which the user last moved the run."""
        if self._is_stepping:
            self.run.step()
        else:
            self.run.resume()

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
        self._is_stepping = True
        self._start(lambda: self._here().step(into=bool(into)))

    def on_resume(self, _: str) -> None:
        self._is_stepping = False
        self._start(lambda: self._here().resume())

    def on_send(self, box: str) -> None:
        def send() -> None:
            words = self.widget.typed.get(box, "")
            if box == self.showing.box and words.strip():  # If not, it has been sent.
                self._switch(self.showing.newest)
                self._switch(self._here().send(words))
                self.showing.sent += 1
                self._is_stepping = False
                self._go_on()

        self._start(send)

    def on_reload(self, _: str) -> None:
        def reload() -> None:
            self._switch(self.showing.newest)
            had_failed = self.run.status == "failed"
            self._switch(self._here().reload())
            if had_failed:
                self._go_on()

        self._start(reload)

    def on_stop(self, _: str) -> None:
        for run in self.showing.running:
            run._driver.interrupt()

    def on_fork(self, _: str) -> None:
        self._start(lambda: self._switch(self.run.fork(self.showing.looking_at)))

    def on_ask_again(self, _: str) -> None:
        at = Panels(self.run).before_middleware(self.showing.at)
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
                if self._here().answer(given.value, given.question_id).status != "waiting":
                    self._go_on()

        self._start(answer)

    def on_decide(self, button: str) -> None:
        def decide() -> None:
            decision = holds.decision(self.run, button, self.widget.typed)
            self.showing.looking_at = None
            self._here()._driver.decide(*decision)
            self._go_on()

        self._start(decide)

    def on_try_prompt(self, _: str) -> None:
        def attempt() -> None:
            tried = self.showing.prompt.fork(self.widget.typed)
            self._watch(tried.fork)
            tried.run()

        self._start(attempt)

    # Editing

    def on_edit(self, field: str) -> None:
        self._open(lambda: FieldForm(self.run, self.showing.at, field))

    def on_keep(self, _: str) -> None:
        self._open(lambda: KeepForm(self.run))

    def on_edit_task(self, task: str) -> None:
        self._open(lambda: PayloadForm(self.run, task))

    def on_edit_inside(self, task_and_field: str) -> None:
        self._open(lambda: InnerFieldForm(self.run, *task_and_field.split(" ", 1)))

    def on_edit_message(self, position: str) -> None:
        field = chat.field_of(self.run._history) or ""
        self._open(lambda: chat.MessageForm(self.run, self.showing.at, field, int(position)))

    @property
    def _shown(self) -> Shown:
        """A finished run is never rewritten."""
        return Shown(self.run, self._is_protected or self.run.status == "finished")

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
        self._with_form(lambda form, value: form.preview(self._shown, value))

    def on_apply(self, _: str) -> None:
        def apply(form: Form, value: Any) -> str:
            self._switch(form.apply(self._shown, value))
            self.showing.notice = form.done
            self.on_cancel("")
            if form.goes_on:
                self._is_stepping = False
                self._start(self._go_on, queue=True)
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

    def on_note(self, opens: str) -> None:
        self.showing.note_box = f"note {uuid4()}" if opens else ""
        self.paint()

    def on_save_note(self, box: str) -> None:
        if box == self.showing.note_box and (words := self.widget.typed.get(box, "").strip()):
            self.run.note(self.showing.at, words)
            self.on_note("")

    # Looking around

    def on_branch(self, id: str) -> None:
        self.showing.notice, self.showing.error = "", None
        with self._painting:
            self._switch(run_of(self.run._registry, id))
            if side := self._sides.get(id):
                self._look_at(side.turn)
                self.showing.looking_at = _if_past(side.turn, side.mark.step if side.mark else None)
        self.paint()

    def on_left(self, id: str) -> None:
        """To choose the branch that is on the right swaps the two."""
        if id == self.showing.beside:
            self.showing.beside = self.showing.newest.id
        self.on_branch(id)

    def on_right(self, id: str) -> None:
        self.showing.beside = id
        self.paint()

    def on_turn(self, id: str) -> None:
        self._look_at(run_of(self.run._registry, id))
        self.paint()

    def on_go_inside(self, task: str) -> None:
        self.showing.task = "" if task == self.showing.task else task
        self.on_tab("Blackboard")

    def on_go(self, step: str) -> None:
        self.showing.looking_at, self.showing.task = _if_past(self.run, int(step)), ""
        tab = self.showing.tab or ("Blame" if self.showing.blame else "")
        self.on_tab(_ABOUT_A_STEP.get(tab, tab))

    def on_tab(self, name: str) -> None:
        self.showing.tab, self.showing.room = name, markup.ROOM
        self.paint()

    def on_select(self, node: str) -> None:
        self.showing.selected = "" if node == self.showing.selected else node
        if self.showing.tab != "Prompt":  # That tab is about the selected node too.
            self.showing.tab = "Source" if self.showing.selected else ""
        self.paint()

    def on_route(self, edge: str) -> None:
        """Why an edge was taken is told with the node that it leaves."""
        self.showing.selected = json.loads(edge)[0]
        self.on_tab("Source")

    def on_flow(self, _: str) -> None:
        self.showing.shows_flow = True
        self.on_tab("Source")

    def on_widen(self, _: str) -> None:
        self.showing.wide = not self.showing.wide
        self.paint()

    def on_markdown(self, _: str) -> None:
        self.showing.renders_markdown = not self.showing.renders_markdown
        self.paint()

    def on_origin(self, field: str) -> None:
        self.showing.tab, self.showing.traced = "Blackboard", field
        self.showing.tracings += 1
        self.paint()

    def on_more(self, _: str) -> None:
        self.showing.room *= 8
        self.paint()

    def on_choose_call(self, id: str) -> None:
        self.showing.prompt.chosen = int(id)
        self.paint()

    def on_redraft(self, draft: str) -> None:
        self.showing.prompt.draft = int(draft)
        self.paint()

    # Painting

    def _changed(self) -> None:
        PAINTER.request(self.paint)

    def paint(self) -> None:
        with self._painting:
            if not self.showing.watched:  # It has been closed.
                return
            try:
                self._find_newest()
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
                panels = Panels(run, earlier=self._slots.panels)
                self._replace_still(saved_picture.html(panels), repr(run))


def _newest_turn(run: Run) -> str:
    """The id of the last run of its branch."""

    def branch(record: RunRecord) -> tuple[str, str | None]:
        return record.setup.get("branch", "0"), record.owner

    newest = {branch(each.run): each.run.id for each in run._history.branches()}
    return newest.get(branch(run._history.origin), run.id)


def _if_past(run: Run, step: int | None) -> int | None:
    return step if step is not None and step < run._history.step else None


def show(run: Run) -> None:
    Debugger(run).display()
