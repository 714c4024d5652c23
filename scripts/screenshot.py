"""Take the manual's pictures, in real JupyterLab: python -m scripts.screenshot

Every reply in them is a real model's, from the lessons' recordings.
"""

import tempfile
from pathlib import Path

import nbformat

from tests.support.browser import Lab, jupyterlab

RESEARCH = """
import workbench as wb
from workbench import pipelines
bench = wb.Bench(recordings="fixtures/recordings")
run = bench.debug(pipelines.research("fixtures/corpus/en"), {"topic": "Kelp fibre exports"})
run.break_at("write").step().step()"""


def up_to(lesson: str, last_line: str) -> list[str]:
    """A lesson's code, as far as the cell that ends in that line."""
    notebook = nbformat.read(next(Path("notebooks").glob(f"{lesson}_*.ipynb")), 4)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    shown = next(cell for cell in cells if cell.splitlines()[-1] == last_line)
    return [cell.replace("../fixtures", "fixtures") for cell in cells[: cells.index(shown) + 1]]


def take(lab: Lab, name: str, cells: list[str], height: int) -> None:
    lab.page.set_viewport_size({"width": 1150, "height": height})
    for cell in cells:
        lab.write(0, cell)
        lab.run(0)
    view = lab.page.locator(".wb-frame").first
    view.locator(".answer, .field").first.wait_for()
    if name == "blame":
        view.get_by_role("button", name="the run that went wrong").click()
        view.locator("g.marked").wait_for()
        lab.page.mouse.move(0, 0)
    view.screenshot(path=f"docs/{name}.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab:
        lab.open("pictures.ipynb", "")
        lab.command("application:toggle-left-area")
        take(lab, "debugger", [RESEARCH], 780)
        take(lab, "blame", up_to("04", "blame"), 680)
        take(lab, "improve", up_to("05", "better"), 750)
        take(lab, "experiment", ["better.experiment"], 800)
