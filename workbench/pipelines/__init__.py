"""The pipelines that ship with the workbench. Each function returns an ordinary compiled graph."""

from workbench.pipelines._agent_team import agent_team
from workbench.pipelines._content import content
from workbench.pipelines._industry_report import industry_report
from workbench.pipelines._orchestrator import orchestrator
from workbench.pipelines._research import research
from workbench.pipelines._triage import triage
from workbench.pipelines._watch import competitor_watch
from workbench.pipelines.scenario import Scenario

__all__ = [
    "Scenario",
    "agent_team",
    "competitor_watch",
    "content",
    "industry_report",
    "orchestrator",
    "research",
    "triage",
]
