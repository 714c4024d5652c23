"""`workbench lab`, `workbench model` and `workbench doctor`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from dotenv import dotenv_values

from workbench.cli.run import say
from workbench.errors import WorkbenchError
from workbench.models.servers import hub, launcher
from workbench.models.servers.directory import full_name
from workbench.settings import settings
from workbench.store.database import Store

_PACKAGE = Path(__file__).parents[1]
FIRST_LESSON = "notebooks/01_first_run.ipynb"
# JupyterLab would otherwise ask the internet for news, updates and extensions.
_OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
_NO_NEWS = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
model_app = typer.Typer(help="Get models.", no_args_is_help=True)


def copy_course(target: Path) -> None:
    """Adds what is missing, and never replaces a file."""
    source = _PACKAGE / "course" if (_PACKAGE / "course").is_dir() else _PACKAGE.parent
    for folder in ("notebooks", "fixtures"):
        for file in (source / folder).rglob("*"):
            inside = file.relative_to(source)
            hidden = any(part.startswith((".", "__")) for part in inside.parts)
            if file.is_file() and not hidden and not (target / inside).exists():
                (target / inside).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target / inside)


def _fetch(name: str) -> None:
    try:
        if full_name(name) not in (launcher.models() or {}):
            say(f"Fetching {name}. Meanwhile the lessons work from recordings.")
            say(f"The model {hub.get(name)} is ready.")
    except WorkbenchError as error:
        say(f"{error} The lessons still work from recordings.")


def _without_news(folder: Path, environment: dict[str, str]) -> dict[str, str]:
    """Only a file turns off the question about news, and the user's own files are left alone."""
    (folder / "labconfig").mkdir()
    (folder / "labconfig/page_config.json").write_text(json.dumps(_NO_NEWS), encoding="utf-8")
    folders = filter(None, [environment.get("JUPYTER_CONFIG_PATH"), str(folder)])
    return {**environment, "JUPYTER_CONFIG_PATH": os.pathsep.join(folders)}


def lab(
    jupyter: Annotated[list[str] | None, typer.Argument(help="After --, for JupyterLab.")] = None,
    model: Annotated[bool, typer.Option(help="Fetch the model if it is missing.")] = True,
) -> None:
    """Copy the course here, start Ollama if none answers, and open JupyterLab."""
    copy_course(Path.cwd())
    # Kernels start in the notebook's folder, where they would miss this folder's .env.
    chosen = {
        "OLLAMA_BASE_URL": settings().address.get_secret_value(),
        "OLLAMA_MODEL": settings().model,
    }
    environment = {
        **{k: v for k, v in dotenv_values(".env", encoding="utf-8-sig").items() if v},
        **os.environ,
        **chosen,
    }
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        try:
            stack.enter_context(launcher.running())
            if model:
                threading.Thread(target=_fetch, args=[settings().model], daemon=True).start()
        except WorkbenchError as error:
            say(f"{error} The lessons still work from recordings.")
        start = [f"--LabApp.default_url=/lab/tree/{FIRST_LESSON}", *_OFFLINE]
        start += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        command = [sys.executable, "-m", "jupyterlab", *start, *(jupyter or ())]
        environment = _without_news(Path(stack.enter_context(TemporaryDirectory())), environment)
        process = stack.enter_context(subprocess.Popen(command, env=environment))
        stack.callback(process.terminate)
        raise typer.Exit(process.wait())


@model_app.command()
def get(name: Annotated[str, typer.Argument(help="An Ollama name or a Hugging Face id.")]) -> None:
    """Download a model into Ollama."""
    with launcher.running():
        typer.echo(f"Ready. Use it with OLLAMA_MODEL={hub.get(name)}")


def doctor() -> None:
    """Check the set-up, and say what to do about anything that is wrong."""
    current, models = settings(), launcher.models()
    packages = ("langgraph-workbench", "langgraph", "langchain-ollama", "ollama", "jupyterlab")
    typer.echo(", ".join(f"{name} {version(name)}" for name in packages))
    problems = {f"Ollama at {current.base_url}": _server_problem() if models is None else ""}
    if models is not None:
        problems[f"Model {current.model}"] = _model_problem(current.model, models)
    try:
        with closing(Store(current.store)) as store:
            problems[f"Store {store}"] = ""
    except WorkbenchError as error:
        problems["Store"] = str(error)
    for what, problem in problems.items():
        typer.echo(f"{what}: {problem or 'ok'}")
    if any(problems.values()):
        raise typer.Exit(1)


def _server_problem() -> str:
    if launcher.ollama_program():
        return "No answer. Run `ollama serve`."
    return "No answer. Install it: https://ollama.com"


def _model_problem(name: str, models: Collection[str]) -> str:
    if full_name(name) in models:
        return ""
    if hub.is_downloading(name):
        return "Downloading. Meanwhile the lessons work from recordings."
    return f"Missing. Run `workbench model get {name}`."
