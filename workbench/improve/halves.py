"""The cases that a search may see, and those that are set aside to test what it finds."""

import random
from collections.abc import Sequence
from contextlib import suppress

from workbench.blame.budget import OverBudget
from workbench.errors import WorkbenchError
from workbench.experiments.keys import asked_key, pieces_of_evidence
from workbench.experiments.results import statistics
from workbench.improve.candidates import Candidate
from workbench.improve.proof import WIDEST_MARGIN, Goal, margin_for
from workbench.improve.trials import Trials


class Halves:
    """Runs the current graph on every case, since only its requests show which are the same."""

    def __init__(self, trials: Trials, goal: Goal) -> None:
        inputs = trials.plan.cases.keys
        _check_enough(inputs, goal, "different inputs", "Nothing was spent.")
        with suppress(OverBudget):  # The search meets the same limit, and says so.
            trials.measure_current()
        self._outcomes = dict(trials.current.outcomes)
        asked = {case: [outcome.result.asked] for case, outcome in self._outcomes.items()}
        pieces = pieces_of_evidence(inputs, asked)
        evidence = [pieces[key] for key in inputs]
        why = "Cases that cause the same requests count as one."
        _check_enough(evidence, goal, "different sets of requests", why)
        self.searched, self.set_aside = split(evidence)
        self.obstacle = self._too_few_losses(trials) if goal == "quality" else None

    def _too_few_losses(self, trials: Trials) -> str | None:
        """Why even a faultless candidate could not be proven. It saves a search for one."""
        good = [case for case, each in self._outcomes.items() if trials.is_good(each)]
        if any(type(self._outcomes[case].result.scores[trials.aim]) is not bool for case in good):
            return None
        lost, fewest = len({*self.set_aside} - {*good}), statistics.FEWEST_CASES
        if lost >= fewest:
            return None
        return (
            f"the graph passes {len(good)} of the {len(self._outcomes)} cases already, so no "
            f"search was made. A proof needs {fewest} wins among the {len(self.set_aside)} that "
            f"are set aside, and it loses {lost} of those. Bring more cases like its losses."
        )

    def new_to(self, best: Candidate, node: str) -> list[int]:
        """The cases set aside that the candidate cannot have learnt by heart.

        Two cases may differ at one node, and yet ask the same of the node that was taught.
        """
        if not best.quoted and not best.is_made_from_all:
            return self.set_aside

        def asked(case: int) -> str | None:
            calls = self._outcomes[case].calls() if case in self._outcomes else []
            return asked_key(call for call in calls if call.node == node)

        seen = set(map(asked, self.searched)) - {None}
        return [case for case in self.set_aside if asked(case) not in seen]


def split(keys: Sequence[str]) -> tuple[list[int], list[int]]:
    """The positions of the cases to search on and to test on. Equal keys go to one side."""
    different = sorted(set(keys))
    random.Random(0).shuffle(different)
    rank = {key: position for position, key in enumerate(different)}
    cases = sorted(range(len(keys)), key=lambda case: rank[keys[case]])
    searched = [case for case in cases if rank[keys[case]] < len(different) // 2]
    return searched, sorted(cases[len(searched) :])


def _check_enough(keys: Sequence[str], goal: Goal, what: str, remark: str) -> None:
    fewest = statistics.FEWEST_CASES
    while goal == "tokens" and margin_for(fewest) > WIDEST_MARGIN:
        fewest += 1
    if (different := len(set(keys))) < 2 * fewest:
        raise WorkbenchError(
            f"{different} {what} are too few to prove anything. Half of them are set aside, and "
            f"no test can succeed on fewer than {fewest}. Bring at least {2 * fewest} cases, and "
            f"60 or more if you can. {remark}"
        )
