"""Blame on a real model, beside two baselines. A fault is planted in one prompt or one tool."""

import json
import re
from dataclasses import dataclass
from itertools import chain as chained

import pandas as pd
from langchain.agents import create_agent
from langchain_core.tools import tool

import workbench as wb
from tests.support.graphs import chain
from tests.support.needs import FIXTURES
from workbench import pipelines
from workbench.agents.text import numbers
from workbench.history.plain import as_text, short
from workbench.store.events import PromptEvent

BROKEN_PROMPT = "Write something about the weather."  # a template that has lost its material
ACCOUNTS = {"Ana": 912, "Bo": 4470, "Chen": 38, "Dev": 1265, "Eli": 703, "Femi": 5821}  # made up
CLERK = "You are a bank clerk. Look up balances with your tool."
TOPICS = ("Kelp fibre exports", "Kelp fibre prices", "Jobs in kelp fibre", "Demand for kelp fibre")
COMPANIES = ("Tidewell Mills", "Brinethread")


@dataclass
class Failure:
    name: str
    run: wb.Run
    scorer: object
    against: object
    node: str  # where the fault was planted


def finished(bench, graph, given, variant=None):
    run = bench.debug(graph, given, variant=variant)
    try:
        run.resume()
    except wb.ModelUnavailableError:
        raise
    except Exception as error:
        print(f"The run failed: {error}")
    return run


def pipeline_failures(bench):
    corpus = FIXTURES / "corpus/en"
    research = pipelines.research(corpus)
    watch = pipelines.competitor_watch(*(FIXTURES / "competitors" / n for n in ("before", "after")))
    jobs = [
        *((research, {"topic": topic}) for topic in (*TOPICS, *COMPANIES)),
        *((pipelines.industry_report(corpus), {"topic": topic}) for topic in TOPICS),
        *((pipelines.agent_team(corpus), {"task": topic}) for topic in TOPICS[:2]),
        *((watch, {"topic": company}) for company in COMPANIES),
        (pipelines.content(), {"text": (FIXTURES / "articles/new-mill.txt").read_text()}),
    ]
    for graph, given in jobs:
        good = finished(bench, graph, given)
        if good.status != "finished":
            continue

        def keeps_the_figures(output, case, healthy=good.output):
            figures = numbers(as_text(healthy)) <= numbers(as_text(output))
            return figures and output["outcome"] == healthy["outcome"]

        prompts = good._history.events(PromptEvent)
        for name, node in {each.name: each.node for each in reversed(prompts)}.items():
            run = finished(bench, graph, given, wb.Variant(prompts={name: BROKEN_PROMPT}))
            about = f"{graph.name} on {short(*given.values(), 20)}: prompt {name}"
            yield Failure(about, run, keeps_the_figures, wb.Variant(), node)


def clerk(system=CLERK, error=0):
    @tool
    def balance(customer: str) -> str:
        """The balance of a customer, by name."""
        return f"{ACCOUNTS.get(customer, 0) + error} euros"

    return create_agent(
        wb.chat_model(temperature=0, num_predict=50), [balance], system_prompt=system
    )


def agent_failures(bench):
    for customer, amount in ACCOUNTS.items():
        given = {"messages": [("user", f"What is the balance of {customer}?")]}

        def tells_the_amount(output, case, amount=amount):
            return amount in numbers(as_text(output))

        good = finished(bench, clerk(), given)
        if not tells_the_amount(good.output, given):
            continue
        wrong_tool = finished(bench, clerk(error=100), given)
        yield Failure(f"agent on {customer}: tool", wrong_tool, tells_the_amount, good, "tools")
        wrong_prompt = finished(bench, clerk("You are a poet. Reply with a poem on rain."), given)
        yield Failure(f"agent on {customer}: prompt", wrong_prompt, tells_the_amount, good, "model")


def read_by_the_model(bench, run):
    """The node that the same model names when it is shown the trace."""
    steps = pd.concat(run.tasks(step) for step in sorted(set(run.steps.step) - {0}))
    llm = wb.chat_model(temperature=0, format={"type": "string", "enum": sorted(set(steps.node))})
    trace = "\n".join(
        f"{t.step}. {t.node} wrote {short(str(t.writes), 300)}" for t in steps.itertuples()
    )
    prompt = f"This run gave a wrong result.\n\n{trace}\n\nWhich node made the first mistake?"
    reader = chain(("read", lambda state: {"report": llm.invoke(state["topic"]).text}))
    return json.loads(bench.debug(reader, {"topic": prompt}).resume().output["report"])


def measure(bench, failure):
    run = failure.run
    if run.status == "finished" and failure.scorer(run.output, None):
        return None
    blame = run.blame(failure.scorer, against=failure.against)
    print(f"{failure.name}, in {failure.node}: {blame.verdict}", flush=True)
    share = re.search(r"([\d.]+) times the run's own", blame.verdict)
    return {
        "blame": blame.node == failure.node,
        "last step": run.steps.node.iloc[-1] == failure.node,
        "model reads the trace": read_by_the_model(bench, run) == failure.node,
        "blame accused another": blame.node not in (None, failure.node),
        "tokens over the run's own": float(share[1]) if share else None,
    }


if __name__ == "__main__":
    with wb.Bench(".workbench/blame.db") as bench:
        failures = chained(agent_failures(bench), pipeline_failures(bench))
        rows = pd.DataFrame(filter(None, (measure(bench, each) for each in failures)))
    print(f"{len(rows)} failures\n{rows.mean().round(2).to_string()}")
