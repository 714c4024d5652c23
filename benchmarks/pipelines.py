"""The shipped pipelines on a real model and public documents.

    python -m benchmarks.pipelines [PIPELINE ...] [--first N] [--show]

Replies are cached in .workbench/measure.db, so a second run sends only what has changed.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

import workbench as wb
from benchmarks.common import public_data
from workbench import pipelines
from workbench.agents import Corpus
from workbench.common.figures import citations, numbers, without_sources

FIXTURES = Path(__file__).parent.parent / "fixtures"
TOPICS = [
    "Coal mining in Campbell County",
    "Oil production on the North Slope",
    "Electricity in France",
    "The coal excise tax",
    "Natural gas in DeSoto Parish",
    "Reclamation of abandoned coal mines",
    "Oil in Kern County",
    "Coal in China",
    "Revenue sharing in the Gulf of Mexico",
    "Coal jobs in West Virginia",
]
# No prompt or check was tuned on these. Once one is, replace them.
UNSEEN = [
    "Electricity in Brazil",
    "Natural gas in Germany",
    "Nuclear energy in Japan",
    "Coal production in India",
    "Drilling in the Barnett Shale",
    "Wind power in the United States",
    "Geothermal energy on federal land",
    "Property taxes in Tarrant County",
    "Water use in Kern County oil fields",
    "Severance taxes in West Virginia",
]
TASKS = ["Coal mining in Campbell County", "Oil in Kern County", "Natural gas in DeSoto Parish"]
REQUESTS = [
    "Compare coal in China and India",
    "Brief me on the coal excise tax",
    "Explain oil production on the North Slope",
]


def jobs(data: Path) -> dict:
    corpus = Corpus(data / "industry")
    texts = [
        "\n\n".join(passage.text for passage in corpus.passages(source)[:count])
        for source, count in (
            ("us-coal-excise-tax.md", 3),
            ("us-oil-kern-county.md", 1),
            ("us-gas-desoto-parish.md", 2),
        )
    ]
    watch = pipelines.competitor_watch(*(FIXTURES / "competitors" / n for n in ("before", "after")))
    return {
        "research": (pipelines.research(corpus), "topic", TOPICS),
        "unseen": (pipelines.research(corpus), "topic", UNSEEN),
        "industry_report": (pipelines.industry_report(corpus), "topic", TASKS),
        "agent_team": (pipelines.agent_team(corpus), "task", TASKS),
        "orchestrator": (pipelines.orchestrator(corpus), "request", REQUESTS),
        "content": (pipelines.content(), "text", texts),
        "competitor_watch": (watch, "topic", ["Tidewell Mills", "Brinethread", "Northloom"]),
    }


def measure(bench: wb.Bench, graph, field: str, given: str, show: bool) -> dict:
    started = time.monotonic()
    run = bench.debug(graph, {field: given}).resume()
    output = run.output or {"outcome": run.status}
    text = without_sources(output.get("report") or output.get("article") or "")
    facts = output.get("facts", [])
    known = " ".join([given, *(fact["quote"] for fact in facts), *(f["claim"] for f in facts)])
    calls = run.calls
    row = {
        "complete": output["outcome"] == "complete",
        "grounded": numbers(text) <= numbers(known),
        "cited": set(citations(text)) <= {fact["id"] for fact in facts},
        "findings": len(run.findings),
        "calls": len(calls),
        "tokens": int((calls.input_tokens + calls.output_tokens).sum()),
    }
    print(f"\n=== {given[:60]!r} {row} {time.monotonic() - started:.0f} s", flush=True)
    if show:
        for call in calls.itertuples():
            print(f"  <{call.node} {call.finish}> {call.reply[:700]!r}")
        for guard in run.guards.itertuples():
            print(f"  ! {guard.action}: {guard.reason}")
        print(output.get("report") or output.get("article"), output.get("notes"), flush=True)
    return row


def triage(bench: wb.Bench, data: Path, first: int | None) -> None:
    tickets = wb.read_cases(data / "tickets/tickets.csv")
    graph = pipelines.triage(sorted(set(tickets.category)))
    experiment = bench.compare(
        graph,
        tickets.sample(first, random_state=0) if first else tickets,
        variants={"triage": wb.Variant()},
        scorers={"right": wb.scorers.exact_label()},
    )
    results = experiment.results
    print(f"\ntriage: {results.right.sum()} of {len(results)} right, ", end="")
    print(f"{(results.status == 'waiting').sum()} sent to a person, ", end="")
    print(f"{len(experiment.calls)} calls, at most {results.tokens.max()} tokens", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--first", type=int)
    parser.add_argument("--show", action="store_true")
    arguments, data, rows = parser.parse_args(), public_data(), []
    with wb.Bench(".workbench/measure.db") as bench:
        known = jobs(data)
        for name in arguments.names or [*known, "triage"]:
            if name == "triage":
                triage(bench, data, arguments.first)
                continue
            graph, field, inputs = known[name]
            for given in inputs[: arguments.first]:
                rows.append(
                    {"pipeline": name} | measure(bench, graph, field, given, arguments.show)
                )
    if rows:
        totals = dict.fromkeys(("complete", "grounded", "cited", "findings"), "sum")
        table = pd.DataFrame(rows).groupby("pipeline", sort=False)
        print(table.agg({**totals, "calls": "max", "tokens": "max"}).assign(runs=table.size()))


if __name__ == "__main__":
    main()
