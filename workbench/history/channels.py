"""Kinds of channel, for `isinstance`. One that the installed LangGraph lacks matches nothing."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from langgraph.channels import BinaryOperatorAggregate, Topic


def _if_installed(module: str, name: str) -> tuple[type, ...]:
    return (getattr(import_module(module), name),) if find_spec(module) else ()


DELTA = _if_installed("langgraph.channels.delta", "DeltaChannel")
TRANSCRIPT = _if_installed("langgraph.channels.transcript", "TranscriptChannel")
MERGING = (BinaryOperatorAggregate, Topic, *DELTA, *TRANSCRIPT)


def field_value(stored: Any) -> Any:
    """Now and then a DeltaChannel stores its value in a wrapper."""
    return stored.value if type(stored).__name__ == "_DeltaSnapshot" else stored
