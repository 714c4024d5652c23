"""What no model at all would score: each case gets the label of the searched case most like it."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from workbench.cases.case import answer_in
from workbench.experiments import labels
from workbench.experiments.plan import Plan
from workbench.history.plain import as_data
from workbench.improve.spelling import accepted
from workbench.variant.examples import Index


def score_of_copying(plan: Plan, searched: Sequence[int], tested: Sequence[int]) -> float | None:
    """None unless the aim is a label, and most of the searched cases share theirs with another."""
    aim = next(iter(plan.design.scorers.values()))
    if aim.field is None or aim.expected is None:
        return None
    expected = [answer_in(case, aim.expected) for case in plan.cases.cases]
    known = {case: answers[0] for case in searched if (answers := accepted(expected[case]))}
    tested = [case for case in tested if not labels.is_blank(expected[case])]
    counts = Counter(map(labels.label, known.values()))
    if not tested or sum(count for count in counts.values() if count > 1) <= len(known) / 2:
        return None
    (inputs,) = plan.cases.inputs.values()
    answers = list(known.values())
    index = Index([f"{_text_in(inputs[case])} {labels.label(known[case])}" for case in known])
    copied = {case: answers[index.closest(_text_in(inputs[case]), 1)[0]] for case in tested}
    return fmean(labels.matches(label, expected[case]) for case, label in copied.items())


def _text_in(value: Any) -> str:
    data = as_data(value)
    if isinstance(data, dict | list):
        return "\n".join(map(_text_in, data.values() if isinstance(data, dict) else data))
    return str(data)
