"""How quickly the debugger answers a click in JupyterLab, while a stand-in model streams."""

import os
import statistics
import tempfile
from pathlib import Path

from tests.support.browser import jupyterlab
from tests.support.ollama import Reply, StandIn

CELL = """
import workbench as wb
from tests.support.graphs import writer
wb.Bench().debug(writer(), {"topic": "kelp", "report": "x" * 5_000_000, "facts": ["a"] * 10_000})"""
# From the click to the first frame in which the page shows its result.
CLICK = """async ([name, shows]) => {
    const view = document.querySelector(".wb-frame"), started = performance.now();
    [...view.querySelectorAll("button")].find((each) => each.textContent.trim() === name).click();
    do await new Promise(requestAnimationFrame); while (!view.textContent.includes(shows));
    return performance.now() - started;
}"""

if __name__ == "__main__":
    ollama = StandIn(lambda request: Reply("word " * 99_999, pace=0.02))
    os.environ |= {
        "OLLAMA_BASE_URL": ollama.url,
        "OLLAMA_MODEL": "stand-in",
        "PYTHONPATH": str(Path.cwd()),
    }
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab:
        lab.open("speed.ipynb", CELL)
        lab.run(0)
        lab.page.get_by_text("10,000 items").wait_for()
        tabs = [["Findings", "Nothing looks wrong"], ["Blackboard", "10,000 items"]] * 10
        idle = [lab.page.evaluate(CLICK, tab) for tab in tabs]
        lab.page.evaluate(CLICK, ["Step", "word word"])
        tabs = [["Findings", "checked when it pauses"], ["Blackboard", "10,000 items"]] * 10
        streaming = [lab.page.evaluate(CLICK, tab) for tab in tabs]
        stop = lab.page.evaluate(CLICK, ["Stop", "Stopped."])
    for name, times in (("idle", idle), ("streaming", streaming)):
        print(
            f"Click to paint, {name}: median {statistics.median(times):.0f} ms, "
            f"most {max(times):.0f} ms"
        )
    print(f"Stop: {stop:.0f} ms")
