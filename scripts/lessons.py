"""Record the lessons' missing replies from the real models, and save their outputs.

python -m scripts.lessons [NUMBER ...] [--outputs-only]

--outputs-only records nothing, and so needs no model.
"""

import argparse
import re
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import workbench as wb
from workbench.cli.setup import copy_course
from workbench.models.servers import launcher
from workbench.views.widgets import WIDGET_VIEW

ROOT = Path(__file__).parent.parent
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
HIDING_STYLE = re.compile(r"wb-still-\w+ (.*?)<style>.*?</style>")
HOW_TO_REOPEN = re.compile(r"This is the last picture of the run\..*?(?=</p>)")
HOW_TO_RUN = "This is a saved picture. Run the cells up to here for the live debugger."


def execute(lesson: Path, folder: Path) -> nbformat.NotebookNode:
    """In a fresh copy of the course, with a store of its own."""
    copy_course(folder)
    notebook = nbformat.read(lesson, 4)
    place = {"metadata": {"path": folder / "notebooks"}}
    NotebookClient(
        notebook, resources=place, record_timing=False, store_widget_state=False
    ).execute()
    return notebook


def is_live(output: nbformat.NotebookNode) -> bool:
    """A widget or a progress bar, which means nothing once its kernel is gone."""
    data = output.get("data")
    return data == {} or WIDGET_VIEW in (data or ()) or "\r" in output.get("text", "")


def tidy(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """A widget needs its kernel, so only the still picture beside it is kept.

    The picture loses the style that hides the widget, and the id of a run that no reader has.
    """
    notebook.metadata.pop("language_info", None)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [out for out in cell.outputs if not is_live(out)]
        for data in (out.data for out in cell.get("outputs", ()) if "data" in out):
            if "text/html" in data:
                html = HIDING_STYLE.sub(r"\1", data["text/html"], count=1)
                data["text/html"] = HOW_TO_REOPEN.sub(HOW_TO_RUN, html)
    return notebook


def record(lesson: Path) -> None:
    """Ask the models for the replies that are missing, and keep those that the lesson uses."""
    with tempfile.TemporaryDirectory() as folder:
        execute(lesson, Path(folder))
        with wb.Bench(Path(folder, "notebooks/.workbench/bench.db")) as bench:
            if bench.runs.tokens.any():
                bench.record(ROOT / "fixtures/recordings" / f"{lesson.stem}.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int)
    parser.add_argument("--outputs-only", action="store_true")
    arguments = parser.parse_args()
    numbers = arguments.numbers
    chosen = [each for each in LESSONS if not numbers or int(each.name[:2]) in numbers]
    if not arguments.outputs_only:
        with launcher.running():
            for lesson in chosen:
                record(lesson)
    for lesson in chosen:  # In a run of its own, to show the replies as recorded.
        with tempfile.TemporaryDirectory() as folder:
            nbformat.write(tidy(execute(lesson, Path(folder))), lesson)
        print(lesson.name, flush=True)


if __name__ == "__main__":
    main()
