"""The search for fewer tokens: no thinking, a shorter prompt, a smaller model."""

import re
from collections import Counter, deque
from itertools import groupby
from typing import Any

from workbench.improve.trials import Candidate, Trials
from workbench.models.request import messages_of, reply_of
from workbench.models.servers import launcher
from workbench.models.servers.directory import full_name
from workbench.variant.record import Variant

MOST_CUTS_TRIED = 12
SHORTEST_CUT = 20  # characters
MODELS_TRIED = 2
_SENTENCE = re.compile(r"[^\n.!?。！？]+[.!?。！？]*[^\S\n]*|\n+|.")


def choose_node(trials: Trials) -> tuple[str, str]:
    """Where to work, and why."""
    spent = Counter[str]()
    for outcome in trials.current.outcomes.values():
        for call in outcome.calls():
            spent[call.node] += call.known_tokens
    node, tokens = spent.most_common(1)[0]
    return node, f"it takes {tokens / max(1, spent.total()):.0%} of the tokens"


class EconomySearch:
    """Keeps each saving that loses no more cases than it wins."""

    def __init__(self, trials: Trials, node: str) -> None:
        self.trials, self.node = trials, node
        self.calls = trials.calls(node)

    def run(self) -> None:
        if any(reply_of(call.request, call.response).thinking for call in self.calls):
            self._keeps("thinking off", {"think": {self.node: False}})
        self._cut_fixed_text()
        for model, share in self._smaller_models():
            if self._keeps(f"the model {model}", {"model": {self.node: model}}, share):
                break

    def _cut_fixed_text(self) -> None:
        """Try to cut each passage whole, and if that hurts, each half of it."""
        waiting = deque(sorted(self._fixed_passages(), key=lambda each: -len("".join(each))))
        cut: dict[str, str] = {}
        for _ in range(MOST_CUTS_TRIED):
            waiting = deque(each for each in waiting if len("".join(each)) >= SHORTEST_CUT)
            if not waiting:
                return
            sentences = waiting.popleft()
            passage = "".join(sentences)
            about = f"a prompt without {sum(map(len, [*cut, passage])):,} of its characters"
            if self._keeps(about, {"replace": {self.node: cut | {passage: ""}}}):
                cut[passage] = ""
            elif middle := len(sentences) // 2:
                waiting += [sentences[:middle], sentences[middle:]]

    def _fixed_passages(self) -> list[list[str]]:
        """The sentences that every request has, joined where they follow one another."""
        requests = [_texts(call.request) for call in self.calls]
        whole = ["\n".join(texts) for texts in requests]
        passages = []
        for text in requests[0]:
            sentences = _SENTENCE.findall(text)
            for fixed, group in groupby(sentences, lambda each: all(each in r for r in whole)):
                passages += [list(group)] if fixed else []
        return [each for each in passages if all("".join(each) in request for request in whole)]

    def _smaller_models(self) -> list[tuple[str, float]]:
        """Each with its share of the size of the node's own, the smallest first."""
        sizes = launcher.sizes()
        own = sizes.get(full_name(self.calls[0].model), 0)
        smaller = sorted((size, name) for name, size in sizes.items() if 0 < size < own)
        return [(name, size / own) for size, name in smaller[-MODELS_TRIED:]]

    def _keeps(self, about: str, overrides: dict[str, Any], weight: float = 1) -> bool:
        trials, best = self.trials, self.trials.best
        candidate = Candidate(about, Variant(**best.variant.overrides() | overrides), weight)
        if not trials.race(candidate, trials.current):
            return False
        wins, losses = candidate.against(trials.current, trials.aim)
        if wins >= losses and candidate.tokens * weight < best.tokens * best.weight:
            trials.best = candidate
        return trials.best is candidate


def _texts(request: dict[str, Any]) -> list[str]:
    contents = (message.get("content") for message in messages_of(request))
    return [content for content in contents if isinstance(content, str)]
