"""`research` and `triage` on documents, topics and tickets that they were not developed on.

    python -m benchmarks.held_out [--first N] [--tickets BANKING77_TEST_CSV] [--scripted]

A seeded draw sets aside half of the XQuAD articles, and six ticket categories not in `tickets/`.
Only totals are printed, so that they stay unseen. Work on the other half, with --practice.
--scripted replaces the model by one that copies its facts, which measures the search alone.
"""

import argparse
import os
import random
import shutil
import tempfile
from pathlib import Path

import pandas as pd

import workbench as wb
from benchmarks.common import public_data
from tests.support.ollama import StandIn
from tests.support.scripted import competent
from workbench import pipelines

SEED = 18
SEEN_BEFORE = "1973-oil-crisis.md"


def halves(data: Path) -> tuple[list[str], list[str]]:
    """The articles that are set aside, and those to practise on."""
    names = sorted(path.name for path in (data / "xquad/en").iterdir() if path.name != SEEN_BEFORE)
    random.Random(SEED).shuffle(names)
    return names[:24], [SEEN_BEFORE, *names[24:]]


def requests(data: Path, language: str, present: list[str], absent: list[str]) -> dict[str, list]:
    """By kind: each request, with the article that covers it and any text that answers it."""
    questions = pd.read_csv(data / f"xquad/questions.{language}.csv", dtype=str)
    questions = questions.sample(frac=1, random_state=SEED)

    def asked(articles: list[str]) -> list:
        rows = questions[questions.source.isin(articles)]
        return list(zip(rows.question, rows.source, rows.answer, strict=True))

    def titled(articles: list[str]) -> list:
        pages = {name: (data / "xquad/en" / name).read_text(encoding="utf-8") for name in articles}
        return [(page.splitlines()[0].strip("# "), name, "") for name, page in pages.items()]

    kinds = {"questions": asked(present), "uncovered questions": asked(absent)}
    if language == "en":  # The Chinese articles have English titles.
        kinds |= {"titles": titled(present), "uncovered titles": titled(absent)}
    return kinds


def research(invoke, data: Path, present: list[str], absent: list[str], first: int | None) -> None:
    rows = []
    for language in ("en", "zh"):
        with tempfile.TemporaryDirectory() as folder:
            for name in present:
                shutil.copy(data / "xquad" / language / name, folder)
            graph = pipelines.research(folder)
            for kind, cases in requests(data, language, present, absent).items():
                for topic, source, answer in cases[:first]:
                    output = invoke(graph, {"topic": topic})
                    sources = [fact["source"] for fact in output["facts"]]
                    rows.append(
                        {
                            "kind": f"{language} {kind}",
                            "runs": 1,
                            **{
                                o: output["outcome"] == o
                                for o in ("complete", "degraded", "failed")
                            },
                            "has answer": bool(answer) and answer in output["report"],
                            "facts": len(sources),
                            "of its article": sources.count(source),
                        }
                    )
    print(pd.DataFrame(rows).groupby("kind", sort=False).sum().to_string(), flush=True)


def triage(bench: wb.Bench, data: Path, file: Path) -> None:
    tickets = pd.read_csv(file)
    known = set(pd.read_csv(data / "tickets/tickets.csv").category)
    names = sorted(random.Random(SEED).sample(sorted(set(tickets.category) - known), 6))
    drawn = tickets[tickets.category.isin(names)].groupby("category").sample(8, random_state=SEED)
    graph, right, waiting, calls = pipelines.triage(names), 0, 0, 0
    for ticket in drawn.itertuples():
        run = bench.debug(graph, {"text": ticket.text}).resume()
        right += run.state["product"]["category"] == ticket.category
        waiting += run.status == "waiting"
        calls += len(run.calls)
    print(f"triage: {right} of {len(drawn)} right, {waiting} sent to a person, {calls} calls")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--first", type=int)
    parser.add_argument("--tickets", type=Path)
    parser.add_argument("--scripted", action="store_true")
    parser.add_argument("--practice", action="store_true")
    arguments, data = parser.parse_args(), public_data()
    present, absent = halves(data)[:: -1 if arguments.practice else 1]
    if arguments.scripted:
        os.environ |= {"OLLAMA_BASE_URL": StandIn(competent).url, "OLLAMA_MODEL": "stand-in"}
        research(lambda graph, given: graph.invoke(given), data, present, absent, arguments.first)
        return
    with wb.Bench(".workbench/held_out.db") as bench:

        def invoke(graph, given):
            return bench.debug(graph, given).resume().output

        if arguments.tickets:
            triage(bench, data, arguments.tickets)
        research(invoke, data, present, absent, arguments.first)


if __name__ == "__main__":
    main()
