"""Improve on a real model: python -m benchmarks.improve TASK [CASES]

The tasks are `labels`, `tickets`, `six`, `questions` and `shop`. OLLAMA_MODEL names the model.
"""

import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

import pandas as pd

import workbench as wb
from benchmarks.common import public_data
from benchmarks.tickets import classifier, tickets
from tests.support import shops
from tests.support.graphs import chain
from workbench.agents import Corpus
from workbench.experiments.plan import CaseSet
from workbench.improve.halves import split

LABEL = wb.scorers.exact_label("report", expected="category")


class Answering(TypedDict, total=False):
    question: str
    query: str
    passage: str
    reply: str


def all_tickets():
    cases = wb.read_cases(public_data() / "tickets/all-categories.csv")
    return cases.rename(columns={"text": "topic"})


def labels(count=770):
    """All 77 categories, with equally many tickets of each."""
    cases = all_tickets().groupby("category").head(count // 77)
    return classifier(cases), cases, LABEL


def six_labels(count=120):
    """The half of `tickets` that is never its test, and more from the file of all categories."""
    six, others = tickets(), all_tickets()
    others = others[others.category.isin(six.category) & ~others.topic.isin(six.topic)]
    searched, _ = split(CaseSet.of(six, [classifier(six)], {"right": LABEL}).keys)
    cases = pd.concat([six.iloc[searched], others])[["topic", "category"]].head(count)
    return classifier(cases), cases, LABEL


def plain_tickets(count=120):
    cases = tickets().head(count)
    return classifier(cases), cases, LABEL


def questions(count=60):
    corpus = Corpus(public_data() / "xquad/en")
    llm = wb.chat_model(temperature=0, num_predict=40)

    def plan(state):
        asked = f"Write three search keywords for this question: {state['question']}"
        return {"query": llm.invoke(asked, options={"temperature": 0, "num_predict": 12}).text}

    def retrieve(state):
        found = corpus.search(f"{state['question']} {state['query']}", 1)
        return {"passage": found[0].text if found else ""}

    def answer(state):
        return {"reply": llm.invoke(f"{state['passage']}\n\nQuestion: {state['question']}").text}

    cases = wb.read_cases(public_data() / "xquad/questions.en.csv")[["question", "answer"]]
    return chain(plan, retrieve, answer, state=Answering), cases.tail(count), exact_match


def exact_match(output, case):
    """As in SQuAD: apart from case, punctuation and articles."""

    def words(text):
        return [each for each in re.findall(r"\w+", text.lower()) if each not in ("a", "an", "the")]

    return words(output["reply"]) == words(case["answer"])


def shop(count=64):
    """Made-up requests, no two in the same words, each of which needs one call of one tool."""
    folder = Path(tempfile.mkdtemp()) / "shop"
    shutil.copytree(Path(shops.__file__).with_name("shop"), folder)
    requests = pd.read_csv(Path(__file__).with_name("shop_requests.csv"))
    drawn, cases = requests.sample(count, random_state=0), []
    for order, (name, text) in enumerate(drawn.itertuples(index=False), start=101):
        calls = [{"name": name, "args": {"order": order}}]
        cases.append({"messages": [("user", text.format(order))], "calls": calls})
    return wb.load_graph(folder), cases, wb.scorers.tool_calls()


TASKS = {"labels": labels, "tickets": plain_tickets, "six": six_labels}
TASKS |= {"questions": questions, "shop": shop}


def write_halves(cases, better):
    """For benchmarks/rivals.py."""
    is_set_aside = cases.id.isin(better.experiment.cases.id)
    halves = {"searched": cases[~is_set_aside], "set aside": cases[is_set_aside]}
    text = json.dumps({name: half.to_dict("records") for name, half in halves.items()})
    Path(".workbench/tickets-halves.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    name, *count = sys.argv[1:]
    graph, cases, scorer = TASKS[name](*map(int, count))
    started = time.monotonic()
    with wb.Bench(f".workbench/improve-{name}.db", allow=name == "shop") as bench:
        better = bench.improve(graph, cases, scorers={"right": scorer}, answers=shops.approve)
        print(better.candidates.drop(columns="overrides").to_string())
        print(f"{better.verdict}\n{(time.monotonic() - started) / 60:.1f} minutes")
        if name == "tickets":
            write_halves(cases, better)
        if name == "shop":
            print(better.variant.patch(graph))
