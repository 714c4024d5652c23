"""A short way to write a safe node, and the tools that it can be given."""

from workbench.agents.agent import Agent
from workbench.agents.corpus import Corpus, Passage
from workbench.agents.node import node
from workbench.agents.toolbox import Toolbox, ToolError, side_effect
from workbench.agents.tools import calculator, sql_tool
from workbench.agents.web import web_search
from workbench.agents.work import GuardError, is_degraded, note, record_guard, setting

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
    "record_guard",
    "setting",
    "side_effect",
    "sql_tool",
    "web_search",
]
