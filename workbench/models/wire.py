"""The old home of these names."""

from typing import Any

from workbench.models.connection import is_local
from workbench.models.failures import Busy, Refused, TimedOut, Unreachable
from workbench.models.servers import full_name, list_models

__all__ = ["Busy", "Refused", "TimedOut", "Unreachable", "full_name", "is_local"]


class Wire:
    def __init__(self, client: Any, timeout: float) -> None:
        self.digests = lambda: list_models(timeout)
