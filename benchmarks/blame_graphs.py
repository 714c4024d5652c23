"""Four graphs in which no fault is planted, with cases on which a small model fails by itself.

Two are public projects. Their web search is replaced by a search of XQuAD's sentences.
"""

import re
import shutil
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypedDict

import bm25s
import pandas as pd
from langgraph.graph import END, START, StateGraph

import workbench as wb
from benchmarks.common import public_data
from tests.support.live import MODEL
from tests.support.needs import ROOT
from tests.support.shops import approve

REQUESTS = (  # Each has the orders that it is about, from its first.
    ("The item from order {0} came broken. What can you do? I want my money.", "refund", 1),
    ("Refund orders {0} and {1}.", "refund", 2),
    ("I ordered {1} and {0}. Keep the first, and pay me back for the second.", "refund", 1),
    ("Check order {0}, and if it exists, refund it.", "refund", 1),
    ("Do not refund order {0}, only tell me its price.", "price", 1),
    ("How much did I pay for number {0}?", "price", 1),
    ("What do orders {0} and {1} cost together?", "price", 2),
)


@dataclass
class Subject:
    graph: object
    cases: list
    scorer: object
    longest_reply: int
    arguments: dict = field(default_factory=dict)  # more for `compare`


@cache
def _index():
    texts = (path.read_text() for path in sorted((public_data() / "xquad/en").glob("*.md")))
    sentences = [each for text in texts for each in re.split(r"(?<=[a-z)]\.) |\n+", text) if each]
    index = bm25s.BM25(corpus=sentences)
    index.index(bm25s.tokenize(sentences, show_progress=False), show_progress=False)
    return index


def search(query):
    words = bm25s.tokenize([query], show_progress=False)
    return list(map(str, _index().retrieve(words, k=2, show_progress=False).documents[0]))


def questions(start, stop):
    table = pd.read_csv(public_data() / "xquad/questions.en.csv").sample(frac=1, random_state=1)
    brief = table[table.answer.str.split().str.len() <= 3]
    return brief[["question", "answer"]].values.tolist()[start:stop]


def holds_the_answer(text_of):
    return lambda output, case: case["expected"].lower() in text_of(output).lower()


def last_reply(output):
    return output["messages"][-1].text


class Inquiry(TypedDict, total=False):
    question: str
    query: str
    passages: list[str]
    draft: str
    supported: bool
    answer: str


def retrieval():
    llm = wb.chat_model()

    def rewrite(state):
        prompt = f"Write a short search query for this question.\n\n{state['question']}"
        return {"query": llm.invoke(prompt).text}

    def retrieve(state):
        return {"passages": search(state.get("query") or state["question"])}

    def draft(state):
        context = "\n".join(state["passages"])
        prompt = f"{context}\n\nAnswer in a few words: {state['question']}"
        return {"draft": llm.invoke(prompt).text}

    def check(state):
        context = "\n".join(state["passages"])
        prompt = (
            f"{context}\n\nDoes this text support the answer '{state['draft']}'? Say yes or no."
        )
        return {"supported": "yes" in llm.invoke(prompt).text.lower()}

    def answer(state):
        return {"answer": state["draft"] if state.get("supported", True) else "I do not know."}

    graph = StateGraph(Inquiry).add_sequence([rewrite, retrieve, draft, check, answer])
    graph.add_edge(START, "rewrite").add_edge("answer", END)
    cases = [{"question": asked, "expected": right} for asked, right in questions(0, 36)]
    return Subject(graph.compile(), cases, holds_the_answer(lambda output: output["answer"]), 40)


def support(bench, folder):
    if not (folder / "shop").exists():
        shutil.copytree(ROOT / "tests/support/shop", folder / "shop")
    bench.allow += ["get_order"]
    bench.stubs["refund"] = lambda order: f"Refunded order {order}."
    bench.stubs["remember"] = lambda fact: "Remembered."
    cases = []
    for number, (words, kind, count) in enumerate(REQUESTS * 5):
        orders = [first := 103 + 3 * number % 77, first + 1]
        case = {"messages": [words.format(*orders)], "calls": [], "expected": ""}
        if kind == "refund":
            case["calls"] = [{"name": "refund", "args": {"order": n}} for n in orders[:count]]
        else:
            case["expected"] = f"${sum(10 + 5 * (n - 101) for n in orders[:count])}"
        cases.append(case)

    def serves(output, case):
        made = (call for each in output["messages"] for call in getattr(each, "tool_calls", ()))
        refunded = sorted(
            str(call["args"].get("order")) for call in made if call["name"] == "refund"
        )
        wanted = [str(call["args"]["order"]) for call in case["calls"]]
        return refunded == wanted and case["expected"] in last_reply(output)

    return Subject(wb.load_graph(folder / "shop"), cases, serves, 80, {"answers": approve})


def react_agent(bench, projects: Path):
    bench.stubs["search"] = lambda query: {"results": search(query)}
    cases = [{"messages": [asked], "expected": right} for asked, right in questions(36, 54)]
    prompt = "You are a helpful AI assistant. Search before you answer, and be brief."
    context = {"model": f"ollama/{MODEL}", "system_prompt": prompt}
    graph = wb.load_graph(projects / "react-agent")
    return Subject(graph, cases, holds_the_answer(last_reply), 80, {"context": context})


def deep_researcher(bench, projects: Path):
    bench.stubs["web_research"] = lambda state: {
        "sources_gathered": ["* XQuAD"],
        "research_loop_count": state.research_loop_count + 1,
        "web_research_results": ["\n".join(search(state.search_query))],
    }
    cases = [{"research_topic": asked, "expected": right} for asked, right in questions(54, 68)]
    config = {"configurable": {"local_llm": MODEL, "max_web_research_loops": 0}}
    scorer = holds_the_answer(lambda output: output["running_summary"])
    graph = wb.load_graph(projects / "local-deep-researcher")
    return Subject(graph, cases, scorer, 120, {"config": config})
