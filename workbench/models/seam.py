"""The old name of `transport`."""

from workbench.models.transport import AGENT, install

__all__ = ["AGENT", "install"]
