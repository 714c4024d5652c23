"""Real JupyterLab in real Chromium."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support.live import free_port
from tests.support.needs import eventually

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
SETTINGS = {
    "notebook-extension/tracker": '{"windowingMode": "none"}',
}
expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM) as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(90_000)
        yield page


class Lab:
    def __init__(self, page, url, folder):
        self.page, self.url, self.folder = page, url, folder

    def open(self, name, *cells):
        if cells:
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            code = [nbformat.v4.new_code_cell(cell) for cell in cells]
            nbformat.write(
                nbformat.v4.new_notebook(cells=code, metadata=kernel), self.folder / name
            )
        self.page.goto(f"{self.url}/lab/tree/{name}?token=test&reset")
        self.page.wait_for_function(
            """name => { const open = window.jupyterapp?.shell.currentWidget;
            return open?.context?.path === name
                && open.sessionContext?.session?.kernel?.status === "idle" }""",
            arg=name,
        )

    def show(self, code):
        """Run `code` in place of the one cell of a shared notebook. Returns the view it shows."""
        if "shared.ipynb" not in self.page.url:
            self.open("shared.ipynb", "")
        self.write(0, code)
        self.run(0)
        view = self.page.locator(".wb-frame").first
        expect(view).to_be_visible()
        return view

    def write(self, cell, code):
        self.page.evaluate(
            """([n, code]) => { const cell = jupyterapp.shell.currentWidget.content.widgets[n];
            cell.model.sharedModel.setSource(code); cell.inputHidden = true }""",
            [cell, code],
        )

    def answer_prompt(self, words):
        """Of `input()`, or of pdb."""
        box = self.page.locator(".jp-Stdin-input").last
        box.fill(words)
        box.press("Enter")

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments]
        )

    def run(self, cell, wait=True):
        self.page.evaluate(
            "n => { jupyterapp.shell.currentWidget.content.activeCellIndex = n }", cell
        )
        if wait:
            self.command("notebook:run-cell")
        else:
            self.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell') }")


@contextmanager
def jupyterlab(folder: Path, environment=os.environ):
    """Through `workbench lab`, as a user starts it."""
    for name, value in SETTINGS.items():
        file = folder / f".settings/@jupyterlab/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(value)
    private = {
        f"JUPYTERLAB_{n.upper()}_DIR": str(folder / f".{n}") for n in ("settings", "workspaces")
    }
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = [
        "--no-browser",
        f"--port={port}",
        "--IdentityProvider.token=test",
        "--expose-app-in-browser",
    ]
    command = [sys.executable, "-m", "workbench", "lab", "--no-model", "--", *options]

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/api", trust_env=False).is_success

    environment = {**environment, **private}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
    ) as server:
        try:
            eventually(answers, 120)
            with chromium() as page:
                yield Lab(page, url, folder)
        finally:
            server.terminate()
