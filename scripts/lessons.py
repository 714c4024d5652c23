"""Record the lessons' missing replies from the starter model, and save their outputs.

python -m scripts.lessons [NUMBER ...]
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import workbench as wb
from workbench.cli.setup import copy_course
from workbench.models import server
from workbench.settings import STARTER_MODEL
from workbench.views.widgets import WIDGET_VIEW

ROOT = Path(__file__).parent.parent
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def execute(lesson: Path, folder: Path, **settings: str) -> nbformat.NotebookNode:
    """In a fresh copy of the course, with a store of its own."""
    copy_course(folder)
    notebook = nbformat.read(lesson, 4)
    place = {"metadata": {"path": folder / "notebooks"}}
    environment = {**os.environ, "OLLAMA_MODEL": STARTER_MODEL, **settings}
    NotebookClient(
        notebook, resources=place, record_timing=False, store_widget_state=False
    ).execute(env=environment)
    return notebook


def tidy(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """A widget needs its kernel, so only the still picture beside it is kept."""
    notebook.metadata.pop("language_info", None)
    for cell in notebook.cells:
        if "solution" in cell.metadata.get("tags", ()):
            cell.outputs = []
        if "outputs" in cell:
            cell.outputs = [out for out in cell.outputs if WIDGET_VIEW not in out.get("data", ())]
        for data in (out.data for out in cell.get("outputs", ()) if "data" in out):
            if "text/html" in data:  # without the style that would hide the widget
                data["text/html"] = re.sub(
                    r"wb-still-\w+ (.*?)<style>.*?</style>", r"\1", data["text/html"], count=1
                )
    return notebook


def main() -> None:
    os.environ["TQDM_DISABLE"] = "1"
    with server.running():
        for lesson in LESSONS:
            if sys.argv[1:] and lesson.name[:2] not in sys.argv[1:]:
                continue
            with tempfile.TemporaryDirectory() as folder:
                execute(lesson, Path(folder))
                with wb.Bench(Path(folder, "notebooks/.workbench/bench.db")) as bench:
                    if bench.runs.tokens.any():
                        bench.record(ROOT / "fixtures/recordings" / f"{lesson.stem}.json")
            with tempfile.TemporaryDirectory() as folder:  # Again, to show them as recorded.
                nbformat.write(tidy(execute(lesson, Path(folder))), lesson)
            print(lesson.name, flush=True)


if __name__ == "__main__":
    main()
