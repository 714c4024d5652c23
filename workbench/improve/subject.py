"""The node that a search works on, and what it was seen to send."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from workbench.blame.search import Blame, Lead, blame_within
from workbench.common.node_path import NodePath
from workbench.common.properties import cached_property
from workbench.errors import WorkbenchError, did_you_mean
from workbench.improve.candidates import Outcome
from workbench.improve.examples import SENTENCE, Example
from workbench.improve.patch.sources import written_texts
from workbench.improve.proof import Goal
from workbench.improve.server import NodesServer
from workbench.improve.trials import Trials
from workbench.models.request import messages_of, reply_of, text_of
from workbench.store.records import CallRecord, Json
from workbench.variant.record import Variant

LOSSES_BLAMED = 3
USUAL_CONTEXT = 4096  # Ollama's, where a request names none
CONTEXT_USED = 0.75  # The cases that were set aside may be longer.


class Subject:
    """What the proposers work from. `notes` is what the user should know."""

    def __init__(self, trials: Trials, teacher: str | None) -> None:
        self.trials, self.teacher = trials, teacher
        self.notes: list[str] = []
        self.outcomes = trials.current.outcomes
        self.node = ""
        self.right: dict[int, Example] | None = None  # by case, once they have been looked for

    def choose_node(self, wanted: str | None, goal: Goal) -> None:
        calls = [call for each in self.outcomes.values() for call in each.calls()]
        calling = list(dict.fromkeys(call.node for call in calls))
        if wanted is None:
            self.node, why = _dearest(calls) if goal == "tokens" else self._at_fault(calling)
            self.notes.append(f"It worked on node {self.node!r}, since {why}.")
        elif matching := [each for each in calling if wanted in NodePath(each).aliases]:
            self.node = matching[-1]
        else:
            hint = did_you_mean(wanted, calling)
            raise WorkbenchError(f"Node {wanted!r} called no model. {hint}")

    def _at_fault(self, calling: list[str]) -> tuple[str, str]:
        if len(calling) == 1:
            return calling[0], "it is the only one that calls a model"
        # Not a mere suspect: what blame tried on it has failed.
        causes = [each.node for each in self.blames.values() if each.node]
        if blamed := Counter(node for node in causes if node in calling):
            node, count = blamed.most_common(1)[0]
            return node, f"blame points to it in {count} of {len(self.blames)} losses"
        outcomes = self.trials.losses(self.trials.current) + list(self.outcomes.values())
        last = next(calls[-1].node for each in outcomes if (calls := each.calls()))
        why = "blame found no one step for the losses that it tried, and it calls the model last"
        return last, why

    @cached_property
    def blames(self) -> dict[int, Blame]:
        """Of a few lost cases. A graph that makes one call, with no tools, leaves no doubt."""
        trials, blames = self.trials, {}
        reference = Variant(model=self.teacher) if self.teacher else None
        for loss in trials.losses(trials.current)[:LOSSES_BLAMED]:
            calls, status = loss.calls(), loss.run.status
            is_open = len(calls) > 1 or any(call.request.get("tools") for call in calls)
            if is_open and (status == "failed" or trials.aim in loss.result.scores):
                trials.check_budget(len(calls), trials.current)
                scorer, case = trials.plan.scorers[trials.aim], trials.plan.cases.cases[loss.case]
                blames[loss.case] = blame_within(
                    trials.meter, loss.run, scorer, reference, case, trials.plan.answers
                )
        return blames

    @cached_property
    def calls(self) -> list[CallRecord]:
        return [call for each in self.outcomes.values() for call in each.calls(self.node)]

    @cached_property
    def requests(self) -> list[list[Json]]:
        """The messages of each call."""
        return [messages_of(call.request) for call in self.calls]

    @cached_property
    def tools(self) -> dict[str, Json]:
        """Those that it was offered, by name."""
        offered = (tool for call in self.calls for tool in call.request.get("tools") or ())
        return {tool["function"]["name"]: tool["function"] for tool in offered}

    @cached_property
    def server(self) -> NodesServer:
        return NodesServer(self.trials, self.calls[0])

    @property
    def thinks(self) -> bool:
        return any(reply_of(call.request, call.response).thinking for call in self.calls)

    @cached_property
    def room(self) -> float:
        """The tokens that examples may take."""
        sizes = (call.request.get("options", {}).get("num_ctx") for call in self.calls)
        context = min(size or USUAL_CONTEXT for size in sizes)
        return float(context * CONTEXT_USED - max(call.known_tokens for call in self.calls))

    def exchange(self, outcome: Outcome, lead: Lead | None = None) -> Example | None:
        """The node's last call, or the one that blame points to. It may be wrong, or cut off."""
        calls = outcome.calls(self.node)
        if lead:
            turn = outcome.run._history.turns()[len(lead.run._history.turns()) - 1]
            calls = [call for call in turn.calls(step=lead.step) if call.node == self.node] or calls
        return Example.of(calls[-1], self._opening) if calls else None

    @cached_property
    def _opening(self) -> list[Json]:
        """The turns that every request starts with, such as the node's own examples."""
        shared: list[Json] = []
        for messages in zip(*(each[:-1] for each in self.requests), strict=False):
            if any(each != messages[0] for each in messages):
                break
            shared.append(messages[0])
        while shared and shared[-1]["role"] == "user":
            shared.pop()
        return shared

    @cached_property
    def attempts(self) -> dict[int, Example]:
        """By case, the exchange as the graph is now."""
        exchanges = {case: self.exchange(outcome) for case, outcome in self.outcomes.items()}
        return {case: each for case, each in exchanges.items() if each}

    def like(self, cases: Iterable[int]) -> frozenset[int]:
        """Those cases, and the others in which the node is asked the same."""
        cases = set(cases)
        asked = {self.attempts[case].asked for case in cases & self.attempts.keys()}
        return frozenset(cases | {n for n, each in self.attempts.items() if each.asked in asked})

    @cached_property
    def fixed_passages(self) -> list[list[str]]:
        """The sentences of the prompt itself, joined where they follow one another.

        A value that is filled in, such as today's date, may be the same in every request. So if
        the user's source holds any of these sentences, only those that it holds count.
        """
        whole = ["\n".join(map(text_of, messages)) for messages in self.requests]
        texts = [SENTENCE.findall(text_of(message)) for message in self.requests[0]]
        fixed = {each for text in texts for each in text if all(each in r for r in whole)}
        written = "\0".join(written_texts())
        held = {each for each in fixed if each.strip() in written}
        fixed = held if any(each.strip() for each in held) else fixed
        runs = (groupby(text, fixed.__contains__) for text in texts)
        passages = [list(group) for run in runs for is_fixed, group in run if is_fixed]
        return [each for each in passages if all("".join(each) in request for request in whole)]


def _dearest(calls: list[CallRecord]) -> tuple[str, str]:
    spent = Counter[str]()
    for call in calls:
        spent[call.node] += call.known_tokens
    node, tokens = spent.most_common(1)[0]
    return node, f"it takes {tokens / max(1, spent.total()):.0%} of the tokens"
