"""The search for better answers: examples, instructions and options for one node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.blame.search import find_cause
from workbench.experiments.results import phrases
from workbench.improve import examples, instructions
from workbench.improve.examples import Example
from workbench.improve.expected_replies import attempt_in, example_in, spelling_for
from workbench.improve.trials import Candidate, Outcome, Trials
from workbench.models.request import is_sampled, reply_of
from workbench.models.servers import launcher
from workbench.variant.record import Variant

LOSSES_BLAMED = 3
USUAL_CONTEXT = 4096  # Ollama's, where a request names none
CONTEXT_USED = 0.75  # The cases that were set aside may be longer.
SAMPLES = 3
GROWTH_ROUNDS, ADDED_PER_ROUND = 4, 4


def choose_node(trials: Trials, teacher: str | None) -> tuple[str, str]:
    """Where to work, and why."""
    outcomes, losses = trials.current.outcomes.values(), trials.losses(trials.current)
    calling = list(dict.fromkeys(call.node for each in outcomes for call in each.calls()))
    if len(calling) == 1:
        return calling[0], "it is the only one that calls a model"
    blamed, some = Counter[str](), losses[:LOSSES_BLAMED]
    for loss in some:
        trials.check_budget(len(calling), trials.current)
        scorer, case = trials.plan.scorers[trials.aim], trials.plan.cases.cases[loss.case]
        reference = Variant(model=teacher) if teacher else None
        if loss.run.status == "failed" or trials.aim in loss.result.scores:
            cause, _ = find_cause(loss.run, scorer, reference, case, trials.meter)
            blamed.update(each.node for each in cause.executions if each.node in calling)
    if blamed:
        node, count = blamed.most_common(1)[0]
        return node, f"blame traced {count} of the {len(some)} losses that it tried to it"
    last = Counter(calls[-1].node for each in losses or outcomes if (calls := each.calls()))
    why = "blame found no one step for the losses that it tried, and this one calls the model last"
    return last.most_common(1)[0][0], why


class QualitySearch:
    def __init__(self, trials: Trials, node: str, teacher: str | None) -> None:
        self.trials, self.node, self.teacher = trials, node, teacher
        self.calls = trials.calls(node)
        self._right: dict[int, Example] = {}  # by case
        self._shown: dict[Candidate, list[Example]] = {}

    def run(self) -> Iterator[str]:
        """Yields what the user should know."""
        trials = self.trials
        self._learn_from(list(trials.current.outcomes.values()))
        own = list(self._right.values())
        if own:
            count = examples.usual_counts(own)[0]
            self._try_examples("from runs that scored well", examples.balanced(own, count, 0))
        yield from self._correct_losses()
        pool = list(self._right.values())
        *smaller, largest = examples.usual_counts(pool)
        for seed, count in enumerate([largest, *smaller, largest], start=1):
            drawn = examples.balanced(pool, count, seed)
            self._try_examples(f"of all kinds, draw {seed}", drawn)
        self._add_what_it_gets_wrong()
        for about, overrides in self._other_changes():
            self._try(
                Candidate(about, self._best_with(overrides)), self._shown.get(trials.best, [])
            )

    def _learn_from(self, outcomes: Sequence[Outcome]) -> None:
        for outcome in filter(self.trials.is_good, outcomes):
            if example := example_in(outcome, self.node):
                self._right.setdefault(outcome.case, example)

    def _correct_losses(self) -> Iterator[str]:
        """Find a right reply for each lost case, in the cheapest way that gives one."""
        trials, losses = self.trials, self.trials.losses(self.trials.current)
        if spelling := spelling_for(trials, self.node):
            for loss in losses:
                wrong = attempt_in(loss, self.node)
                if right := wrong and spelling.corrected(wrong, trials.plan.cases.cases[loss.case]):
                    self._right[loss.case] = right
        taught = [(Variant(model={self.node: self.teacher}), 1)] if self.teacher else []
        sampled = Variant(options={self.node: {"temperature": 1}}), SAMPLES
        for variant, repeats in [*taught, sampled]:
            if left := [loss.case for loss in losses if loss.case not in self._right]:
                trials.check_budget(len(left) * repeats, trials.current)
                trials.meter.show(f"looking for right replies to {len(left)} lost cases")
                outcomes = trials.run(variant, left, repeats)
                self._learn_from(outcomes)
                if variant.model and all(each.run.status == "failed" for each in outcomes):
                    yield f"The teacher failed: {outcomes[0].run.message}"
        if losses and not any(loss.case in self._right for loss in losses):
            yield "No right reply was found for a lost case, to show as an example. Try teacher=."

    def _add_what_it_gets_wrong(self) -> None:
        offered: set[Example] = set()
        for _ in range(GROWTH_ROUNDS):
            best = self.trials.best
            shown = self._shown.get(best, [])
            lost = [self._right.get(loss.case) for loss in self.trials.losses(best)]
            new = [each for each in lost if each and each not in offered and each not in shown]
            added = examples.balanced(new, ADDED_PER_ROUND, seed=0)
            if not added:
                return
            offered.update(added)
            # Mixed in, since a small model leans to the answers that it read last.
            kept = self._allowed([*added, *shown])
            mixed = examples.balanced(kept, len(kept), seed=0)
            self._try_examples(f"with {len(added)} that it got wrong", mixed)

    def _other_changes(self) -> Iterator[tuple[str, dict[str, Any]]]:
        node = self.node
        if any(is_sampled(call.request) for call in self.calls):
            yield "temperature 0", {"options": {node: {"temperature": 0}}}
        thinks = any(reply_of(call.request, call.response).thinking for call in self.calls)
        if thinks or launcher.can_think(self.calls[0].model):
            yield f"thinking {'off' if thinks else 'on'}", {"think": {node: not thinks}}
        if losses := self.trials.losses(self.trials.best):
            system = instructions.rewritten(self.trials, node, losses, self._right, self.teacher)
            if system:
                yield "rewritten instructions", {"system": {node: system}}

    def _best_with(self, overrides: dict[str, Any]) -> Variant:
        return Variant(**self.trials.best.variant.overrides() | overrides)

    def _try_examples(self, which: str, wanted: list[Example]) -> None:
        if shown := self._allowed(wanted):
            turns = [(each.asked, each.answered) for each in shown]
            about = f"{phrases.count(len(shown), 'example')} {which}"
            candidate = Candidate(about, Variant(examples={self.node: turns}))
            calls_per_run = len(self.calls) / len(self.trials.cases)
            added = calls_per_run * sum(each.tokens for each in shown)
            candidate.expected_tokens = self.trials.current.tokens + added
            self._try(candidate, shown)

    def _allowed(self, wanted: list[Example]) -> list[Example]:
        """A case that is among the examples is easy, so the score needs as many that are not."""
        return examples.fitting(wanted, self._room())[: len(self.trials.cases) // 2]

    def _room(self) -> float:
        """The tokens that examples may take."""
        sizes = (call.request.get("options", {}).get("num_ctx") for call in self.calls)
        context = min(size or USUAL_CONTEXT for size in sizes)
        longest = max(call.known_tokens for call in self.calls)
        return float(context * CONTEXT_USED - longest)

    def _try(self, candidate: Candidate, shown: list[Example]) -> None:
        trials = self.trials
        self._shown[candidate] = shown
        if trials.race(candidate, trials.best):
            wins, losses = candidate.against(trials.best, trials.aim)
            is_cheaper = candidate.tokens < trials.best.tokens and trials.best is not trials.current
            if wins > losses or (wins == losses and is_cheaper):
                trials.best = candidate
        self._learn_from(list(candidate.outcomes.values()))
