"""Step, edit, fork and compare LangGraph pipelines in Jupyter, on a local Ollama model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.errors import (
    HeldError,
    ModelError,
    ModelUnavailableError,
    RunBusyError,
    StoreError,
    WorkbenchError,
    WorkbenchWarning,
)

if TYPE_CHECKING:
    from workbench.agents import Agent
    from workbench.bench import Bench
    from workbench.cases.case import add_case, read_cases
    from workbench.engine.tasks.isolation import isolate
    from workbench.experiments import scorers
    from workbench.experiments.experiment import Experiment
    from workbench.models.chat import chat_model
    from workbench.models.prompts import prompt
    from workbench.project.loader import load_graph
    from workbench.run import Run
    from workbench.variant.record import Variant
    from workbench.views.diagram import draw

__all__ = [
    "Agent",
    "Bench",
    "Experiment",
    "HeldError",
    "ModelError",
    "ModelUnavailableError",
    "Run",
    "RunBusyError",
    "StoreError",
    "Variant",
    "WorkbenchError",
    "WorkbenchWarning",
    "add_case",
    "chat_model",
    "draw",
    "isolate",
    "load_graph",
    "prompt",
    "read_cases",
    "scorers",
]
# Each is imported when it is first used, so that a program loads only what it needs.
_HOMES = {
    "Agent": "agents",
    "Bench": "bench",
    "Experiment": "experiments.experiment",
    "Run": "run",
    "Variant": "variant.record",
    "add_case": "cases.case",
    "chat_model": "models.chat",
    "draw": "views.diagram",
    "isolate": "engine.tasks.isolation",
    "load_graph": "project.loader",
    "prompt": "models.prompts",
    "read_cases": "cases.case",
}


def __getattr__(name: str) -> Any:
    if name == "scorers":
        return import_module("workbench.experiments.scorers")
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
