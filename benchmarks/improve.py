"""Improve on a real model: python -m benchmarks.improve [tickets] [questions]"""

import json
import re
import sys
import time
from pathlib import Path
from typing import TypedDict

import workbench as wb
from benchmarks.common import public_data
from benchmarks.tickets import classifier, tickets
from tests.support.graphs import chain
from workbench.agents import Corpus

QUESTIONS = 100


class Answering(TypedDict, total=False):
    question: str
    query: str
    passage: str
    reply: str


def answerer():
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

    return chain(plan, retrieve, answer, state=Answering)


def exact_match(output, case):
    """As in SQuAD: apart from case, punctuation and articles."""

    def words(text):
        return [each for each in re.findall(r"\w+", text.lower()) if each not in ("a", "an", "the")]

    return words(output["reply"]) == words(case["answer"])


def tasks(name):
    if name == "tickets":
        cases = tickets()
        return classifier(cases), cases, wb.scorers.exact_label("report", expected="category")
    questions = wb.read_cases(public_data() / "xquad/questions.en.csv")
    return answerer(), questions[["question", "answer"]].head(QUESTIONS), exact_match


def write_halves(cases, better):
    """For benchmarks/rivals.py."""
    is_set_aside = cases.id.isin(better.experiment.cases.id)
    halves = {"searched": cases[~is_set_aside], "set aside": cases[is_set_aside]}
    text = json.dumps({name: half.to_dict("records") for name, half in halves.items()})
    Path(".workbench/tickets-halves.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["tickets", "questions"]:
        graph, cases, scorer = tasks(name)
        started = time.monotonic()
        with wb.Bench(f".workbench/improve-{name}.db") as bench:
            better = bench.improve(graph, cases, scorers={"right": scorer})
            if name == "tickets":
                write_halves(cases, better)
        print(better.candidates.drop(columns="overrides").to_string())
        print(f"{better.verdict}\n{(time.monotonic() - started) / 60:.1f} minutes")
