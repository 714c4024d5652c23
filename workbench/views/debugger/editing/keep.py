"""The form that keeps the run on screen as a case, with what it should have done."""

import ast
from contextlib import suppress
from keyword import iskeyword
from typing import Any

from workbench.cases.case import add_case
from workbench.errors import WorkbenchError
from workbench.experiments import tool_calls
from workbench.experiments.contents import is_chat, last_reply
from workbench.run import Run
from workbench.views.debugger.editing.editors import Editor
from workbench.views.debugger.editing.forms import Form, Shown
from workbench.views.markup import muted, spaced, tag
from workbench.views.values import plain

FILE = "cases.jsonl"
_HINT = (
    "Correct it to what should have happened. Cut the reply down to the words that it must hold, "
    "and give each call a line, as in refund(order=7)."
)


class KeepForm(Form):
    """Its columns are those that `contains`, `tool_calls` and `exact_label` read by default."""

    action = "Keep"

    def __init__(self, run: Run) -> None:
        self.run = run
        title = spaced(tag("b", "Keep as a case"), muted(_HINT))
        super().__init__(title, Editor({**_done_by(run), "file": FILE}, "case"))

    def preview(self, shown: Shown, value: Any) -> str:
        return f"This will add a case to {_read(value)[0]}."

    def apply(self, shown: Shown, value: Any) -> Run:
        file, columns = _read(value)
        self.done = f"Kept in {add_case(file, self.run, **columns).absolute()}."
        return shown.run


def _done_by(run: Run) -> dict[str, Any]:
    history, state = run._history, run.state
    calls = "\n".join(map(_line, tool_calls.made_in(history.turns())))
    if chat := next(filter(is_chat, state.values()), None):
        return {"reply": last_reply(chat), "calls": calls}
    written = {name for row in history.executions() for name in row.writes}
    names = run.output if isinstance(run.output, dict) else state
    outputs = {name: plain(state[name]) for name in names if name in written & state.keys()}
    return {"outputs": outputs, **({"calls": calls} if calls else {})}


def _read(value: Any) -> tuple[str, dict[str, Any]]:
    """The file, and the case's columns."""
    columns = dict(value) if isinstance(value, dict) else {}
    file = columns.pop("file", None)
    if not isinstance(file, str) or not file.strip():
        raise WorkbenchError(f'The case needs a "file" to go in, such as "{FILE}".')
    if isinstance(lines := columns.get("calls"), str):
        columns["calls"] = [_call_in(line) for line in lines.split("\n") if line.strip()]
    return file.strip(), columns


def _line(call: tool_calls.Call) -> str:
    args = plain(call.args)
    if isinstance(args, dict) and all(n.isidentifier() and not iskeyword(n) for n in args):
        return f"{call.name}({', '.join(f'{name}={arg!r}' for name, arg in args.items())})"
    return f"{call.name}({args!r})"


def _call_in(line: str) -> dict[str, Any]:
    name, bracket, rest = line.strip().partition("(")
    with suppress(SyntaxError, ValueError, TypeError):
        match ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body:
            case ast.Call(ast.Name(), [], named) if name and all(each.arg for each in named):
                args = {each.arg: ast.literal_eval(each.value) for each in named}
                return {"name": name.strip(), "args": args}
            case ast.Call(ast.Name(), [whole], []) if name:
                return {"name": name.strip(), "args": ast.literal_eval(whole)}
    raise WorkbenchError(f'Cannot read {line!r:.60}. Write a call as refund(order=7, why="late").')
