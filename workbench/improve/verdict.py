"""What improve found, in plain words: the change, its gain, and what it costs from now on."""

from collections.abc import Iterator

from workbench.improve.proof import IMPROVED, Proof


def verdict(
    proof: Proof, change: str | None, copying: float | None, notes: list[str], obstacle: str | None
) -> str:
    """`copying` is what the same cases score with no model, if their answers are labels."""
    notes = [*_without_a_model(proof, copying), *notes]
    if change is None:
        why = obstacle or "no candidate did better than the graph as it is."
        return " ".join([f"Nothing is proven: {why}", *notes])
    faults = list(proof.faults())
    if not faults:
        sentences = [f"Proven: {change}."]
    else:
        sentences = [f"Not proven: the best candidate was {change}, but {', and '.join(faults)}."]
    if proof.aim.cases:
        sentences += _figures(proof)
    is_in_doubt = any(proof.doubts()) or proof.analysis.unfinished
    if is_in_doubt and (needed := proof.cases_needed()):
        sentences.append(f"About {needed:,} cases in all would settle it.")
    elif is_in_doubt and proof.aim.cases:
        sentences.append("It showed no gain there, so no number of cases can be said to settle it.")
    return " ".join([*sentences, *notes])


def _without_a_model(proof: Proof, copying: float | None) -> Iterator[str]:
    if copying is not None and proof.aim.cases:
        ours, _ = proof.analysis.pairs(proof.aim.metric, IMPROVED)
        yield f"With no model, copying the label of the nearest searched case gets {copying:.0%}."
        if proof.aim.winner == IMPROVED and round(copying, 2) >= round(ours.mean(), 2):
            yield "That is no worse, so this task may need no model."


def _figures(proof: Proof) -> Iterator[str]:
    analysis, aim = proof.analysis, proof.aim
    ours, theirs = analysis.pairs(aim.metric, IMPROVED)
    if analysis.is_rate(aim.metric):
        means = f"{theirs.mean():.0%} to {ours.mean():.0%}"
        interval = f"{aim.low * 100:+.0f} to {aim.high * 100:+.0f} points"
        margin = f"{proof.margin * 100:.0f} points"
    else:
        means = f"{theirs.mean():.3g} to {ours.mean():.3g}"
        interval = f"{aim.low:+.3g} to {aim.high:+.3g}"
        margin = f"{proof.margin:.3g}"
    yield (
        f"On {aim.cases} cases that the search never saw, {aim.metric} went from {means} "
        f"(95% interval of the gain {interval})."
    )
    if proof.goal == "tokens":
        yield f"The margin for being no worse is {margin}."
    ours, theirs = analysis.pairs("tokens", IMPROVED)
    if len(ours):
        yield f"With it a run takes {ours.mean():,.0f} tokens, against {theirs.mean():,.0f} now."
    else:
        yield "What it costs in tokens is unknown."
