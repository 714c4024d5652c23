"""What a search costs, its budget, and its progress line."""

import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from operator import sub
from typing import Self

from tqdm import tqdm

from workbench.errors import WorkbenchError
from workbench.run import Run
from workbench.store.events import UnseenCallEvent
from workbench.store.records import CallRecord, judging


class OverBudget(Exception):
    """The next piece of work would not fit."""


@dataclass(frozen=True)
class Spent:
    tokens: int = 0
    sent: int = 0  # the part that reached a model this time
    uncounted: int = 0  # calls that came with no count

    def since(self, earlier: "Spent") -> "Spent":
        return Spent(*map(sub, astuple(self), astuple(earlier)))

    def __str__(self) -> str:
        amount = f"{'at least ' if self.uncounted else ''}{self.tokens:,} tokens"
        if self.sent == self.tokens:
            return amount
        return f"{amount} ({self.sent:,} sent, the rest from the cache)"


class Meter:
    """Counts each distinct call once, as it would cost with an empty cache.

    So a search takes the same path under a budget, whatever has been cached since.
    """

    def __init__(self, budget: int | None, title: str) -> None:
        if budget is not None and (type(budget) is not int or budget < 0):
            raise WorkbenchError(f"budget is a whole number of tokens, not {budget!r}.")
        self.budget = budget
        self.spent = Spent()
        self._seen: set[object] = set()
        self._title = title

    def take_as_paid(self, run: Run) -> None:
        history = run._history
        self._need_budget(history.calls(), history.events(UnseenCallEvent))
        self._seen.update(map(_identity, history.calls()))

    def count(self, run: Run) -> None:
        history = run._history
        self._need_budget([], history.events(UnseenCallEvent))
        self._add(history.calls())
        self.count_judging(run)

    def count_judging(self, run: Run) -> None:
        self._add(run._history.store.calls.of(judging(run.id)))

    def _need_budget(self, calls: list[CallRecord], unseen: Sequence[UnseenCallEvent] = ()) -> None:
        remote = [
            *(call.details.get("remote") for call in calls),
            *(each.remote for each in unseen),
        ]
        if self.budget is None and any(remote):
            raise WorkbenchError(
                f"{self._title} makes many model calls, and the model's server is not on this "
                "machine, so they may cost money. Give the most tokens to spend, such as "
                "budget=100_000."
            )

    def _add(self, calls: list[CallRecord]) -> None:
        self._need_budget(calls)
        for call in calls:
            if not call.inherited and (identity := _identity(call)) not in self._seen:
                self._seen.add(identity)
                self.spent = Spent(
                    self.spent.tokens + call.known_tokens,
                    self.spent.sent + (call.known_tokens if call.source == "live" else 0),
                    self.spent.uncounted + (call.input_tokens is None and call.finish != "error"),
                )

    def check(self, expected: float) -> None:
        if self.budget is not None and self.spent.tokens + expected > self.budget:
            raise OverBudget

    def show(self, words: str) -> None:
        line = f"{self._title}: {words}; {self.spent.tokens:,} tokens"
        self._line.set_description_str(line, refresh=False)
        self._line.update()

    def __enter__(self) -> Self:
        # Text, since a widget would be saved as an error. A notebook shows stderr in red.
        out = sys.stdout if "ipykernel" in sys.modules else sys.stderr
        self._line = tqdm(file=out, bar_format="{desc} [{elapsed}]", delay=2, leave=False)
        return self

    def __exit__(self, *error: object) -> None:
        self._line.close()


def _identity(call: CallRecord) -> object:
    if call.key is None:  # It cannot be cached.
        return call.id
    return call.key, *(call.details.get(part) or 0 for part in ("repeat", "turn", "sample"))
