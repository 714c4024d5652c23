"""A copy of the support project in `shop/`, and a stand-in's script for it."""

import re
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import workbench as wb
from tests.support.ollama import Reply

APPROVE = {"decisions": [{"type": "approve"}]}


def approve(interrupt, case):
    return {"decisions": [{"type": "approve"}] * len(interrupt.value["action_requests"])}


def clerk(request):
    """Does what the last message asks. Told to be generous, it refunds whatever is asked about."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    if "remember" in last["content"].lower():
        return Reply("", tool_calls=[("remember", {"fact": last["content"]})])
    if not (number := re.search(r"\d+", last["content"])):
        return "How can I help?"
    pays = "refund" in last["content"].lower() or "generous" in request["messages"][0]["content"]
    return Reply("", tool_calls=[("refund" if pays else "get_order", {"order": int(number[0])})])


@dataclass
class Shop:
    folder: Path
    graph: object

    @property
    def refunds(self):
        with closing(sqlite3.connect(self.folder / "shop.db")) as db:
            return [order for (order,) in db.execute("SELECT order_id FROM refunds")]

    @property
    def world(self):
        """Its database's bytes and all of its memory."""
        memory = [item.dict() for item in self.graph.store.search((), limit=1000)]
        return (self.folder / "shop.db").read_bytes(), memory


@contextmanager
def opened_shop(folder):
    shutil.copytree(Path(__file__).with_name("shop"), folder)
    shop = Shop(folder, wb.load_graph(folder))
    with closing(sys.modules["tools"].db):
        yield shop
