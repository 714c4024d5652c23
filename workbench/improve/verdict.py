"""What improve found, in plain words: the change, its gain, and what it costs from now on."""

from collections.abc import Iterator

from workbench.experiments.results import phrases
from workbench.improve.proof import IMPROVED, Proof
from workbench.improve.trials import Candidate
from workbench.variant.record import each_override


def verdict(proof: Proof, best: Candidate | None, notes: list[str]) -> str:
    if best is None:
        return " ".join(
            ["Nothing is proven: no candidate did better than the graph as it is.", *notes]
        )
    change, faults = _change(best), list(proof.faults())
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


def _change(best: Candidate) -> str:
    variant, parts = best.variant, []
    node = next(each.node for each in each_override(variant.overrides()) if each.node)
    if node in variant.examples:
        parts.append(phrases.count(len(variant.examples[node]), "example"))
    if node in variant.system:
        parts.append("a new system message")
    if node in variant.replace:
        parts.append(
            f"a prompt that is {sum(map(len, variant.replace[node])):,} characters shorter"
        )
    parts += [f"{name} {value}" for name, value in variant.options.get(node, {}).items()]
    if isinstance(variant.think, dict):
        parts.append(f"thinking {'on' if variant.think[node] else 'off'}")
    if isinstance(variant.model, dict):
        parts.append(f"the model {variant.model[node]}, of {best.weight:.0%} the size,")
    return f"{' and '.join(parts)} for node {node!r}"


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
