"""Take the README's picture of the debugger, in real JupyterLab: python -m scripts.screenshot"""

import tempfile
from pathlib import Path

from tests.support.browser import jupyterlab

CELL = """
import workbench as wb
from workbench import pipelines
bench = wb.Bench(recordings="fixtures/recordings")
run = bench.debug(pipelines.research("fixtures/corpus/en"), {"topic": "Kelp fibre exports"})
run.break_at("write").step().step()"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab:
        lab.page.set_viewport_size({"width": 1280, "height": 820})
        lab.open("picture.ipynb", CELL)
        lab.command("application:toggle-left-area")
        lab.run(0)
        lab.page.locator("g[data-arg=analyze]").click()
        lab.page.get_by_text("Set breakpoint").wait_for()
        lab.page.locator(".wb-frame").screenshot(path="docs/debugger.png")
