"""A made-up experiment in which every outcome is known: two ways to sort six tickets."""

from typing import TypedDict

import workbench as wb
from tests.support.graphs import chain

URL = "https://example.invalid/" + "track" * 40
# A ticket, its right label, and what the two variants give. None raises.
TICKETS = [
    ("**Twice** charged: 2*3*4", "billing", "billing", "billing"),
    ("我的快递丢了", "配送", "billing", "配送"),
    (f"Refund me. See {URL}", "billing", "billing", "配送"),
    ("<img src=x onerror='window.ran = 1'>", "other", "billing", "billing"),
    ("Where is it?", "配送", "配送", None),
    ("Hello", "other", "other", "other"),
]
CASES = [{"text": text, "category": category} for text, category, *_ in TICKETS]


class Ticket(TypedDict, total=False):
    text: str
    category: str


def sorter():
    def sort(state, config):
        labels = next(row[2:] for row in TICKETS if row[0] == state["text"])
        if (label := labels[config["configurable"].get("way", 0)]) is None:
            raise ValueError("no label fits")
        return {"category": label}

    return chain(("sort", sort), state=Ticket)


def compare(bench, **options):
    def short(output, case):
        return None if case["text"] == "Hello" else (True, f"{len(output['category'])} letters")

    return bench.compare(
        sorter(),
        CASES,
        variants={"first": wb.Variant(), "second": wb.Variant(config={"way": 1})},
        scorers={"right": wb.scorers.exact_label(), "short": short},
        **options,
    )
