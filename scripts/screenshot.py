"""Take the manual's pictures, in real JupyterLab: python -m scripts.screenshot"""

import tempfile
from pathlib import Path

import nbformat

from tests.support.browser import jupyterlab

CELL = """
import workbench as wb
from workbench import pipelines
bench = wb.Bench(recordings="fixtures/recordings")
run = bench.debug(pipelines.research("fixtures/corpus/en"), {"topic": "Kelp fibre exports"})
run.break_at("write").step().step()"""


def up_to_the_blame() -> str:
    """The code of lesson 4, as far as the cell that shows its Blame."""
    lesson = nbformat.read("notebooks/04_find_the_step.ipynb", 4)
    cells = [cell.source for cell in lesson.cells if cell.cell_type == "code"]
    shown = next(cell for cell in cells if cell.endswith("\nblame"))
    return "\n".join(cells[: cells.index(shown) + 1]).replace("../fixtures", "fixtures")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab:
        lab.page.set_viewport_size({"width": 1280, "height": 820})
        lab.open("picture.ipynb", CELL)
        lab.command("application:toggle-left-area")
        lab.run(0)
        lab.page.locator("g[data-arg=analyze]").click()
        lab.page.get_by_text("Set breakpoint").wait_for()
        lab.page.get_by_role("button", name="Blackboard").click()
        lab.page.locator(".field").first.wait_for()
        lab.page.locator(".wb-frame").screenshot(path="docs/debugger.png")
        lab.page.set_viewport_size({"width": 1400, "height": 560})
        view = lab.show(up_to_the_blame())
        view.get_by_text("The proof wrote").wait_for()
        view.screenshot(path="docs/blame.png")
