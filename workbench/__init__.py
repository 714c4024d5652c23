"""Step, edit, fork and compare LangGraph pipelines in Jupyter, on a local Ollama model."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Agent": "agents",
    "Bench": "bench",
    "Experiment": "experiments.experiment",
    "ModelError": "errors",
    "Run": "runs.run",
    "RunBusyError": "errors",
    "StoreError": "errors",
    "Variant": "variant",
    "WorkbenchError": "errors",
    "WorkbenchWarning": "errors",
    "chat_model": "models.chat",
    "draw": "views.diagram",
    "isolate": "runs.isolate",
    "prompt": "models.prompts",
    "read_cases": "experiments.cases",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_HOMES[name]}"), name)
