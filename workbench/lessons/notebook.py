"""The notebook of a lesson, and the file of its run beside it."""

import os
import pprint
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from workbench.common.files import write_atomically
from workbench.errors import WorkbenchError
from workbench.lessons import claims, walk
from workbench.lessons.markdown import Blocks, code
from workbench.run import Run
from workbench.store.encoding.secrets import without_known
from workbench.views.diagram import draw

_SETUP = """\
import workbench as wb
from workbench.testing import check_lesson

graph = wb.load_graph({graph!r})
bench = wb.Bench()
run = bench.load({file!r}, graph)
wb.draw(graph)"""
_YOUR_TURN = """\
## Your turn

This is a fork of the run, paused before its first node. Step through it, edit a field, and see
where it goes. It acts on nothing unasked. Only a new prompt needs a model server."""
_CHECK = """\
## Is this lesson still true?

The last cell runs each node again on its input, and names the first step that has changed. It
does not say that the graph is right."""


def write(run: Run, path: Path, graph: str) -> Path:
    if run.status not in ("finished", "failed"):
        raise WorkbenchError(f"Run {run.id} is {run.status}. Let it finish, then make its lesson.")
    observed, file = run._observed(), path.with_suffix(".run.db")
    picture = new_output("display_data", {"image/svg+xml": draw(run._driver.code).svg})
    setup = _SETUP.format(graph=_seen_from(path.parent, graph), file=file.name)
    claimed = pprint.pformat(claims.of(observed), width=100, sort_dicts=False)
    cells = [
        new_markdown_cell(f"# A tour of {code(graph)}\n\n{walk.opening(run._history, Blocks())}"),
        new_code_cell(setup, outputs=[picture]),
        *map(new_markdown_cell, walk.steps(run._history, observed, run._driver.code, Blocks())),
        new_markdown_cell(walk.ending(run._history, observed, run._driver.code, Blocks())),
        *map(new_markdown_cell, walk.warnings(run._history)),
        new_markdown_cell(_YOUR_TURN),
        new_code_cell("run.fork(at=0)"),
        new_markdown_cell(_CHECK),
        new_code_cell(f"claims = {claimed}", metadata={"jupyter": {"source_hidden": True}}),
        new_code_cell('check_lesson(run, claims)\nprint("The code still does what is shown.")'),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    text = nbformat.writes(new_notebook(cells=cells, metadata={"kernelspec": kernel}))
    run.export(file)
    with write_atomically(path) as draft:
        draft.write_text(without_known(text), encoding="utf-8", errors="replace")
    return path


def _seen_from(folder: Path, graph: str) -> str:
    """A notebook runs in its own folder, so a file's path must start there."""
    place, colon, name = graph.rpartition(":") if ":" in graph[2:] else (graph, "", "")
    for candidate in (place, f"{place}.py"):
        if Path(candidate).exists():
            return f"{Path(os.path.relpath(candidate, folder)).as_posix()}{colon}{name}"
    return graph
