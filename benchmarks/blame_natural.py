"""Blame, with no reference, on failures that a real model makes by itself.

Give the folder that holds checkouts of langchain-ai's react-agent and local-deep-researcher.
Each graph's failures, 24 at most, went in turn to the working half and to the held half.
"""

import argparse
import os
import re
from pathlib import Path

import pandas as pd

import workbench as wb
from benchmarks import blame_graphs as graphs
from tests.support.live import MODEL, real_ollama

PORT = 11577  # The same each time, so that the cache answers.
# Model-labelled: the first step whose result is wrong for what it was given.
LABELS = Path(__file__).with_name("blame_labels.csv")


def subjects(bench, folder, projects):
    yield "retrieval", graphs.retrieval()
    yield "support", graphs.support(bench, folder)
    yield "react-agent", graphs.react_agent(bench, projects)
    yield "local-deep-researcher", graphs.deep_researcher(bench, projects)


def failures(bench, name, subject):
    options = {"temperature": 0, "num_thread": 1, "num_predict": subject.longest_reply}
    experiment = bench.compare(
        subject.graph,
        subject.cases,
        variants={"current": wb.Variant(options=options)},
        scorers={"right": subject.scorer},
        concurrency=1,
        name=name,
        **subject.arguments,
    )
    results = experiment.results
    wrong = results.case[~results.right.fillna(False).astype(bool)]
    return {case: experiment.run("current", case) for case in wrong}


def measure(run, subject, case, step):
    answers = subject.arguments.get("answers")
    blame = run.blame(subject.scorer, case=subject.cases[case], answers=answers)
    print(f"Case {case}, labelled step {step}: {blame.verdict}", flush=True)
    return {
        "failures": 1,
        "right": blame.lead is not None and blame.lead.step == step,
        "last step": run.steps.step.max() == step,
        "last model call": run.calls.step.max() == step,
        "proven": blame.step == step,
        "wrong proofs": blame.step not in (None, step),
        "repairs": blame.repair is not None,
        "tokens": float(re.search(r"([\d.]+) times the run's own", blame.verdict)[1]),
    }


def report(bench, given):
    labels, rows = pd.read_csv(LABELS), []
    labels = labels[(labels.half == given.half) & labels.graph.isin(given.graph or labels.graph)]
    for name, subject in subjects(bench, given.folder, given.projects):
        own = labels[labels.graph == name]
        runs = failures(bench, name, subject) if len(own) else {}
        for case, step in zip(own.case, own.step, strict=True):
            if case in runs:
                rows.append({"graph": name, **measure(runs[case], subject, case, step)})
            else:  # Another machine or build may make other mistakes.
                print(f"Case {case} of {name} passes here, and is left out.")
    table = pd.DataFrame(rows)
    print(table.drop(columns="tokens").groupby("graph", sort=False).sum().to_string())
    print(table.drop(columns=["graph", "tokens"]).sum().to_string())
    print(f"Tokens over the run's own: mean {table.tokens.mean():.1f}, most {table.tokens.max()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", type=Path)
    parser.add_argument("--half", choices=["working", "held"], default="held")
    parser.add_argument("--graph", action="append", help="by default, all four")
    parser.add_argument("--folder", type=Path, default=Path(".workbench/natural"))
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    with real_ollama(port=PORT) as server:
        os.environ |= dict.fromkeys(["OLLAMA_BASE_URL", "OLLAMA_HOST"], server.url)
        os.environ["OLLAMA_MODEL"] = MODEL
        with wb.Bench(given.folder / "bench.db") as bench:
            report(bench, given)
