"""A short way to write a safe node, and the tools that it can be given."""

from workbench.agents.agent import Agent
from workbench.agents.corpus import Corpus, Passage
from workbench.agents.toolbox import side_effect
from workbench.agents.tools import calculator, sql_tool
from workbench.agents.web import web_search
from workbench.agents.work import GuardError

__all__ = [
    "Agent",
    "Corpus",
    "GuardError",
    "Passage",
    "calculator",
    "side_effect",
    "sql_tool",
    "web_search",
]
