"""The default scenario of `agent_team`: a report from documents and a database."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import sql_tool
from workbench.agents.node import State
from workbench.agents.text import terms
from workbench.agents.toolbox import Toolbox, ToolError
from workbench.agents.work import note
from workbench.figures import numbers, without_sources
from workbench.pipelines import plans, prose, roles
from workbench.pipelines._agent_team import Scenario
from workbench.pipelines.facts import Fact, Topic, candidates, in_source, subject
from workbench.pipelines.plans import Subtask

author = roles.writer("write")


class Task(TypedDict):
    task: str


class Query(BaseModel):
    sql: str = Field(min_length=1, max_length=300)


def write(
    task: str, results: list[dict[str, Any]], facts: list[Fact], feedback: list[str]
) -> State:
    if not facts:
        note(f"Nothing was found on {task!r}. No report was written.")
        return {}
    body = author.ask(topic=task, facts=facts, themes=[], feedback=feedback, may_answer=False)
    return {"report": prose.report(task, body, facts)}


def review(task: str, product: State, facts: list[Fact]) -> list[dict[str, str]]:
    text = without_sources(product["report"])
    if invented := numbers(text) - numbers(" ".join(f"{f['claim']} {f['quote']}" for f in facts)):
        return [{"to": "executor", "reason": f"No source has the figure {invented.pop()}."}]
    fixes = roles.must_fix(task, text)
    # A fault in a sentence is for the executors. One with no place in the text is in the plan.
    return [
        {"to": "executor" if fix["quote"] and fix["quote"] in text else "planner", "reason": reason}
        for fix, reason in zip(fixes, roles.as_feedback(fixes), strict=True)
    ]


def daily_report(corpus: roles.Folder, database: str | Path | None) -> Scenario:
    documents, library = roles.library(corpus)
    tables = Toolbox([sql_tool(database)] if database else [])
    schema = plans.plan_schema(
        "tool", ["search", *tables.tools], format=(Literal["facts", "table"], ...)
    )
    planner = roles.role(
        *("planner", "team_plan", 300),
        reads=["task", "tables", "feedback"],
        output=schema,
        check=plans.checked,
        fallback=lambda v: [
            {"id": 1, "goal": v["task"], "tool": "search", "format": "facts", "depends_on": []}
        ],
    )

    def rows_of(query: Query, values: State) -> dict[str, Any]:
        try:
            return {"query": query.sql, "rows": tables.use("sql", query=query.sql)}
        except ToolError as error:
            raise ValueError(str(error)) from None

    querier = roles.role(
        "executor", "sql", 120, reads=["goal", "tables", "feedback"], output=Query, check=rows_of
    )

    def plan(task: str, feedback: list[str]) -> list[Subtask]:
        topic = Topic(documents, task)
        if not topic.is_covered and not set(subject(task)) & set(terms(tables.describe())):
            note(topic.why_not())
            return []
        if not database:
            topic.note_gaps()
        return plans.as_subtasks(
            planner.ask(task=task, tables=tables.describe(), feedback=feedback)
        )

    def search(task: str, subtask: Subtask) -> dict[str, Any]:
        topic, angle = Topic(documents, task), " ".join([subtask["goal"], *subtask["feedback"]])
        have = [f for given in subtask["inputs"] for f in given["content"] or ()]
        passages = (
            library.use("search", query=f"{task} {subtask['goal']}") if topic.is_covered else []
        )
        facts = [f for f in candidates(topic, passages, have, 4, angle) if in_source(documents, f)]
        sources = ", ".join(dict.fromkeys(fact["source"] for fact in facts))
        return {"content": facts, "source": sources, "confidence": round(topic.coverage(facts), 2)}

    def sql(task: str, subtask: Subtask) -> dict[str, Any]:
        found = querier.ask(
            goal=subtask["goal"], tables=tables.describe(), feedback=subtask["feedback"]
        )
        found = rows_of(found, {}) if isinstance(found, Query) else found
        source = Path(database or "").name
        # A figure that the query itself spells out would be the model's, and not the database's.
        selected = " ".join(re.findall(r"(?is)\bselect\b(.*?)(?:\bfrom\b|$)", found["query"]))
        spelt = numbers(re.sub(r"[=<>] *'?[\d.]+|, *\d+\)", "", selected))  # but for conditions
        rows = [
            {k: v for k, v in row.items() if not numbers(k) and not numbers(str(v)) & spelt}
            for row in found["rows"][:5]
        ]
        rows = rows if "from" in found["query"].lower() else []
        lines = [", ".join(f"{k.replace('_', ' ')}: {v}" for k, v in row.items()) for row in rows]
        facts = [Fact(id=0, claim=line, source=source, quote=line) for line in lines if line]
        return {
            "content": facts,
            "source": f"{source}: {found['query']}",
            "confidence": float(bool(facts)),
        }

    return Scenario(
        "agent_team", Task, roles.Report, plan, {"search": search, "sql": sql}, write, review
    )
