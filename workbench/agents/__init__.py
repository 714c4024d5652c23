"""A short way to write a safe node, and the tools that it can be given."""

from workbench.agents.agent import Agent
from workbench.agents.corpus import Corpus, Passage
from workbench.agents.execution import is_degraded, note
from workbench.agents.guarded_node import node
from workbench.agents.guards import GuardError, record_guard, setting
from workbench.agents.products import report_outcome
from workbench.agents.toolbox import Toolbox, ToolError
from workbench.agents.tools import calculator, sql_tool
from workbench.agents.web import web_search
from workbench.rehearsal.marks import read_only, side_effect

__all__ = [
    "Agent",
    "Corpus",
    "GuardError",
    "Passage",
    "ToolError",
    "Toolbox",
    "calculator",
    "is_degraded",
    "node",
    "note",
    "read_only",
    "record_guard",
    "report_outcome",
    "setting",
    "side_effect",
    "sql_tool",
    "web_search",
]
