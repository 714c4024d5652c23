from workbench.agents.execution import EXECUTION as WORK
from workbench.agents.execution import note
from workbench.agents.guards import GuardError, setting
from workbench.agents.guards import record_guard as guarded

__all__ = ["WORK", "GuardError", "guarded", "note", "setting"]
