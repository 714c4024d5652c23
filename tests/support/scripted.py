"""A scripted model that does the pipelines' tasks well, unless a test makes it misbehave."""

import json
import re

from tests.support.needs import FIXTURES
from tests.support.ollama import prompt_of
from workbench import pipelines

CORPUS = FIXTURES / "corpus/en"
ARTICLE = (FIXTURES / "articles/new-mill.txt").read_text(encoding="utf-8")
CATEGORIES = ["delivery", "billing", "quality", "account"]


def job(name, corpus=CORPUS, text=None):
    """A shipped pipeline and an input for it."""
    watch = [FIXTURES / "competitors" / each for each in ("before", "after")]
    sources, field, usual = {
        "research": ([corpus], "topic", "Kelp fibre prices"),
        "industry_report": ([corpus], "topic", "Sales of kelp fibre"),
        "agent_team": ([corpus, FIXTURES / "sales.db"], "task", "Kelp fibre producers"),
        "orchestrator": ([corpus], "request", "Kelp fibre exports"),
        "content": ([], "text", ARTICLE),
        "triage": ([CATEGORIES], "text", "The courier lost my box."),
        "competitor_watch": (watch, "topic", "Tidewell Mills"),
    }[name]
    return getattr(pipelines, name)(*sources), {field: text or usual}


def wanted(request):
    """The first field of the JSON that is asked for, or "prose"."""
    schema = request.get("format") or {}
    return next(iter(schema.get("properties", ["prose"])))


def plan(request, needs=((), (), (1, 2))):
    team = "tool" in request["format"]["$defs"]["Subtask"]["properties"]
    sql = "sql" in json.dumps(request["format"])
    kinds = [{"capability": each} for each in ("research", "research", "summarise")]
    tools = [
        {"tool": t, "format": "facts"} for t in ("search", "sql" if sql else "search", "search")
    ]
    goals = ["Kelp fibre exports", "Kelp fibre tariff", "In short"]
    parts = zip(goals, tools if team else kinds, needs, strict=True)
    return [{"id": n, "goal": g, **k, "depends_on": d} for n, (g, k, d) in enumerate(parts, 1)]


def subject(prompt):
    """The request without the ways of asking that the tests use."""
    request = re.split("Request: |请求：", prompt)[1].splitlines()[0]
    return re.sub("Outline |Tell me about |帮我分析一下|走势怎么样", "", request)


def competent(request):
    prompt, asked = prompt_of(request), wanted(request)
    document = "".join(re.findall(r"(?s)<document>(.*?)</document>", prompt))
    if asked == "prose":
        claims = re.findall(r"(?m)^\[\d+\] (.*)", document)
        return " ".join(claim if claim[-1] in ".。" else f"{claim}." for claim in claims)
    points = [each.strip() for each in re.findall(r"[^.。\n]*\d[^.。\n]*[.。]", document)][:3]
    answers = {
        "keep": lambda: {"keep": [1, 2, 3]},
        "themes": lambda: {"themes": ["prices"]},
        "aspects": lambda: {"aspects": ["demand"]},
        "heading": lambda: {"heading": "Findings"},
        "title": lambda: {"title": "Kelp", "first": 1, "points": points},
        "approved": lambda: {"approved": True},
        "must_fix": lambda: {
            "must_fix": [{"level": "major", "quote": "", "suggestion": "Add zest."}]
        },
        "subtasks": lambda: {"subtasks": plan(request)},
        "subject": lambda: {"subject": subject(prompt)},
        "sql": lambda: {"sql": "SELECT * FROM sales LIMIT 2"},
        "topic": lambda: {"topic": request["format"]["properties"]["topic"]["enum"][0]},
    }
    return json.dumps(answers[asked]())


def but(asked, reply):
    """Competent, except when asked for `asked`."""
    return lambda request: reply(request) if wanted(request) == asked else competent(request)
