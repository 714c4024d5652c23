"""The shop's database, and what its agent can do. The orders are made up."""

import sqlite3
import threading
from pathlib import Path

from langchain.tools import ToolRuntime, tool

ITEMS = ["lamp", "kettle", "chair", "rug", "clock", "vase", "desk", "mug"]
CUSTOMER = ("customers", "current")

db = sqlite3.connect(Path(__file__).with_name("shop.db"), check_same_thread=False)
turn = threading.Lock()
if not db.execute("SELECT name FROM sqlite_master").fetchall():
    with db:
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, price INTEGER)")
        db.execute("CREATE TABLE refunds (order_id INTEGER, amount INTEGER)")
        orders = [(101 + n, ITEMS[n % len(ITEMS)], 10 + 5 * n) for n in range(80)]
        db.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)


@tool
def get_order(order: int) -> str:
    """Look up an order by its number."""
    with turn:
        row = db.execute("SELECT item, price FROM orders WHERE id = ?", [order]).fetchone()
    return f"Order {order} is a {row[0]} for ${row[1]}." if row else f"There is no order {order}."


@tool
def refund(order: int, runtime: ToolRuntime) -> str:
    """Pay back the price of an order."""
    with turn, db:
        paid = db.execute("INSERT INTO refunds SELECT id, price FROM orders WHERE id = ?", [order])
    if not paid.rowcount:
        return f"There is no order {order}."
    runtime.store.put(CUSTOMER, "last refund", {"text": f"Order {order} was refunded."})
    return f"Refunded order {order}."


@tool
def remember(fact: str, runtime: ToolRuntime) -> str:
    """Keep a fact about the customer for later conversations."""
    runtime.store.put(CUSTOMER, fact, {"text": fact})
    return "Remembered."
