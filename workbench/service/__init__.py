"""The optional service: an HTTP API, queue workers and monitoring. A request is a Run."""

from workbench.service.monitor import Monitor
from workbench.service.queue import Workers

__all__ = ["Monitor", "Workers"]
