"""The default scenario of `agent_team`: a report from documents and a database."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import Toolbox, ToolError, note, sql_tool
from workbench.agents.text import numbers, terms
from workbench.pipelines import plans, reports, roles
from workbench.pipelines.facts import Fact, text_of, verified
from workbench.pipelines.graphs import State
from workbench.pipelines.plans import Finding, Subtask
from workbench.pipelines.scenario import Rejection, Scenario
from workbench.pipelines.topics import Topic, best_facts, topic_of

MOST_ROWS = 5
author = roles.Writer("write", prompt="write", tokens=400)


class Task(TypedDict):
    task: str


class Query(BaseModel):
    sql: str = Field(min_length=1, max_length=300)


def write(task: str, results: list[Finding], facts: list[Fact], feedback: list[str]) -> State:
    if not facts:
        note(f"Nothing was found on {task!r}. No report was written.")
        return {}
    return {"report": reports.report(task, author.write(task, facts, feedback=feedback), facts)}


def review(task: str, product: State, facts: list[Fact]) -> list[Rejection]:
    if not facts:
        return []
    text = reports.without_sources(product["report"]) + "\n\n"
    if invented := numbers(text) - numbers(text_of(facts)):
        return [Rejection(to="executor", reason=f"No source has the figure {invented.pop()}.")]
    rejections = []
    for fix in roles.must_fix(task, text):
        # A fault in a sentence is for the executors. One with no place in the text is in the plan.
        in_text = fix["quote"] and fix["quote"] in text
        reason = roles.as_feedback(fix)
        rejections.append(Rejection(to="executor" if in_text else "planner", reason=reason))
    return rejections


def facts_in(rows: list[dict[str, Any]], query: str, source: str) -> list[Fact]:
    """A fact for each row, without the figures that are the model's and not the database's."""
    if "from" not in query.lower():
        return []
    selected = " ".join(re.findall(r"(?is)\bselect\b(.*?)(?:\bfrom\b|$)", query))
    # The number in a condition, or in ROUND(x, 2), does not reach the result.
    spelt_out = numbers(re.sub(r"[=<>] *'?[\d.]+|, *\d+\)", "", selected))
    facts = []
    for row in rows[:MOST_ROWS]:
        cells = [
            f"{column.replace('_', ' ')}: {value}"
            for column, value in row.items()
            if not numbers(column) and not numbers(str(value)) & spelt_out
        ]
        if line := ", ".join(cells):
            facts.append(Fact(id=0, claim=line, source=source, quote=line))
    return facts


def daily_report(corpus: roles.Folder, database: str | Path | None) -> Scenario:
    documents, library = roles.library(corpus)
    tables = Toolbox([sql_tool(database)] if database else [])

    def one_search(values: State) -> list[Subtask]:
        return [Subtask(id=1, goal=values["task"], tool="search", format="facts", depends_on=[])]

    def looked_up(query: Query, values: object = None) -> Finding:
        """Raises ValueError for a query that fails, so that the model is told why."""
        try:
            rows = tables.use("sql", query=query.sql)
        except ToolError as error:
            raise ValueError(str(error)) from None
        file = Path(database or "").name
        facts = facts_in(rows, query.sql, file)
        return Finding(content=facts, source=f"{file}: {query.sql}", confidence=float(bool(facts)))

    planner = roles.Role(
        "planner",
        prompt="team_plan",
        tokens=300,
        reads=["task", "tables", "feedback"],
        output=plans.plan_schema(
            "tool", ["search", *tables.tools], format=(Literal["facts", "table"], ...)
        ),
        check=plans.checked,
        fallback=one_search,
    )
    querier = roles.Role(
        "executor",
        prompt="sql",
        tokens=120,
        reads=["goal", "tables", "feedback"],
        output=Query,
        check=looked_up,
    )

    def plan(task: str, feedback: list[str]) -> list[Subtask]:
        names_a_column = set(terms(task)) & set(terms(tables.describe()))
        topic = Topic(documents, task) if names_a_column else topic_of(documents, task)
        if not names_a_column:
            if not topic.is_covered:
                note(topic.why_not())
                return []
            topic.note_gaps()
        subtasks = planner.ask(task=task, tables=tables.describe(), feedback=feedback)
        return plans.about(topic.text, task, plans.as_subtasks(subtasks))

    def search(task: str, subtask: Subtask) -> Finding:
        topic, goal = Topic(documents, subtask.get("subject", task)), subtask["goal"]
        have = [fact for given in subtask["inputs"] for fact in given["content"] or ()]
        passages = library.use("search", query=f"{topic.text} {goal}") if topic.is_covered else []
        angle = " ".join([goal, *subtask["feedback"]])
        facts = verified(documents, best_facts(topic, passages, have, 4, angle))
        sources = ", ".join(dict.fromkeys(fact["source"] for fact in facts))
        return Finding(content=facts, source=sources, confidence=round(topic.coverage(facts), 2))

    def sql(task: str, subtask: Subtask) -> Finding:
        answer: Query | Finding = querier.ask(
            goal=subtask["goal"], tables=tables.describe(), feedback=subtask["feedback"]
        )
        # With contracts switched off, the query has not been run yet.
        return looked_up(answer) if isinstance(answer, Query) else answer

    tools = {"search": search, "sql": sql}
    return Scenario("agent_team", Task, reports.Report, plan, tools, write, review)
