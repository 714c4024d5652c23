"""What each guard is worth, with the 360M model. Writes fixtures/guard_worth.csv."""

import os
from pathlib import Path

import pandas as pd

import workbench as wb
from tests.support.graphs import chain
from workbench import pipelines
from workbench.agents import Corpus
from workbench.agents.text import sentences
from workbench.experiments.results.statistics import t_interval

FIXTURES = Path(__file__).parent.parent / "fixtures"
CORPUS = Corpus(FIXTURES / "corpus/en")
TOPICS = wb.read_cases(FIXTURES / "topics.csv")[:6]
PAIRS = [
    "Tidewell Mills and Brinethread",
    "Northloom and Brinethread",
    "Tidewell Mills and Northloom",
]
PAIRS += ["kelp farms and mills", "exports and demand", "prices and wages"]
rows = []


def switch(off: dict, **both) -> dict:
    return {"off": wb.Variant(config={**both, **off}), "on": wb.Variant(config=both)}


def runs_of(experiment: wb.Experiment) -> list[wb.Run]:
    return [experiment.run(row.variant, row.case) for row in experiment.results.itertuples()]


def visits(experiment: wb.Experiment, node: str) -> pd.Series:
    return pd.Series([(run.steps.node == node).sum() for run in runs_of(experiment)])


def call_counts(experiment: wb.Experiment) -> pd.Series:
    return pd.Series([len(run.calls) for run in runs_of(experiment)])


def note(guard: str, claim: str, measure: str, experiment: wb.Experiment, values=None) -> None:
    results = experiment.results
    table = results.assign(value=(results.tokens if values is None else values).astype(float))
    off, on = (table[table.variant == name].value.to_numpy() for name in ("off", "on"))
    low, high = t_interval(on - off)
    if measure.endswith("%"):
        low, high = experiment.comparisons[["low", "high"]].iloc[0] * 100
    row = {
        "guard": guard,
        "claim": claim,
        "measure": measure,
        "without": round(float(off.mean()), 1),
    }
    row |= {
        "with": round(float(on.mean()), 1),
        "difference, 95%": f"{low:+.1f} to {high:+.1f}",
        "cases": len(on),
    }
    rows.append(row)
    print(row, experiment.warnings, flush=True)


def retries(bench: wb.Bench) -> None:
    def short(answer: str, values: dict) -> None:
        if (count := len(answer.split())) > 10:
            raise ValueError(f"It had {count} words. Use at most 10 words.")

    agent = wb.Agent(
        *("headline", "Write a headline of at most 10 words for this news: {{ topic }}"),
        reads=["topic"],
        writes=["report"],
        options={"temperature": 0.7, "num_predict": 60},
        check=short,
        fallback=lambda values: "",
    )
    news = [s for source in CORPUS.sources for s in sentences(CORPUS.read(source)) if len(s) > 80]
    experiment = bench.compare(
        chain(agent),
        [{"topic": each} for each in news[:24]],
        variants=switch({"retry_reason": False}),
        scorers={"passed": lambda output, case: bool(output["report"])},
    )
    claim = "30 points more successes"
    note("Retry with the reason", claim, "passed, %", experiment, experiment.results.passed * 100)


def main(bench: wb.Bench) -> None:
    research, report = pipelines.research(CORPUS), pipelines.industry_report(CORPUS)
    kept = bench.compare(
        research, TOPICS, variants=switch({"append_facts": False}, max_searches=37)
    )
    note("Appended facts", "37 searches become 5", "searches", kept, visits(kept, "collect"))
    note("Appended facts", "70% fewer tokens", "tokens", kept)

    runs = [kept.run("on", case) for case in range(len(TOPICS))]
    context = bench.compare(research, runs, variants=switch({"isolation": False}), node="analyze")
    note("Per-node context", "40% to 67% fewer tokens", "tokens of analyze", context)

    retries(bench)

    requests = [{"request": f"Compare {pair}"} for pair in PAIRS]
    variants = switch({"plan_templates": False}, retries=0)
    plans = bench.compare(
        pipelines.orchestrator(CORPUS), requests, variants=variants, node="planner"
    )
    # An arm with no call has an unknown cost, but a template is known to ask no model.
    tokens = plans.results.tokens.mask(call_counts(plans) == 0, 0)
    note("Plan templates", "60% fewer planning tokens", "tokens of planner", plans, tokens)

    reviews = bench.compare(report, TOPICS, variants=switch({"checklist": False}, max_reviews=5))
    note(
        "Review by checklist", "5 rounds become 2", "reviews", reviews, visits(reviews, "reviewer")
    )

    def alone(state):
        found = "\n".join(passage.text for passage in CORPUS.search(state["topic"], k=2))
        prompt = f"{found}\n\nWrite one paragraph on {state['topic']}, from this text alone."
        return {"report": wb.chat_model(temperature=0, num_predict=300).invoke(prompt).text}

    team = bench.compare(report, TOPICS, variants={"off": chain(alone), "on": wb.Variant()})
    note("Several agents, not one", "3 to 10 times the tokens", "tokens", team)
    pd.DataFrame(rows).to_csv(FIXTURES / "guard_worth.csv", index=False)


if __name__ == "__main__":
    os.environ["OLLAMA_MODEL"] = "smollm2-360m-instruct"
    with wb.Bench(".workbench/guards.db") as opened:
        main(opened)
