"""What is wrong with an experiment itself, whichever variant is better."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from workbench.errors import did_you_mean
from workbench.experiments.records import Result
from workbench.experiments.results.analysis import Analysis
from workbench.experiments.results.measures import Reach
from workbench.experiments.results.phrases import count
from workbench.history.failures import in_words
from workbench.store.events import UNUSED_OVERRIDE, Notice

HARDLY = 0.5  # An override that reached less than this share of the cases gets a warning.


def problems(analysis: Analysis) -> Iterator[str]:
    if analysis.unfinished:
        yield (
            f"Only {len(analysis.trials):,} of {analysis.design.runs:,} runs are done: it was "
            "interrupted or its budget is spent. The same compare(), with a higher budget if it "
            "had one, goes on from there."
        )
    yield from analysis.design.notes
    for variant in analysis.variants:
        yield from (each.message for each in unused_overrides(analysis, variant))
        for check in (_leaks, _overrides, _endings, _model_calls):
            yield from check(analysis, variant)
    yield from (each.message for each in notices_in(t.result for t in analysis.trials))
    yield from _identical_arms(analysis)
    yield from _scorer_errors(analysis)
    yield from _repeated_cases(analysis)


def unused_overrides(analysis: Analysis, variant: str) -> Iterator[Notice]:
    """No one run can tell, since another case may take the branch that uses the override."""
    results = analysis.of(variant)
    for reach in analysis.reach(variant):
        if not reach.cases:
            message = f"{variant!r} never used its override {reach.what}, so that changed nothing."
            if reach.key[0] == "config":
                asked_for = {name for result in results for name in result.settings}
                message += f" {did_you_mean(reach.key[1], sorted(asked_for))}"
            yield Notice(message=message, topic=UNUSED_OVERRIDE)


def notices_in(results: Iterable[Result]) -> list[Notice]:
    """Those that are stored with these runs, one for each topic."""
    latest = {topic: text for result in results for topic, text in result.notices.items()}
    return [Notice(message=text, topic=topic) for topic, text in latest.items()]


def _leaks(analysis: Analysis, variant: str) -> Iterator[str]:
    written_elsewhere = {field for trial in analysis.trials for field in trial.result.overwritten}
    results, runs = analysis.of(variant), Counter[str]()
    for result in results:
        decided = {field for fields in result.leaks.values() for field in fields}
        read = {field for fields in result.echoes_read.values() for field in fields}
        runs.update(sorted(decided | (read & written_elsewhere)))
    for field, times in runs.items():
        yield (
            f"In {times} of {count(len(results), 'run')} of {variant!r}, no node wrote {field!r}, "
            "so what was scored is just what the case supplied. If that column holds the "
            "expected answer, give it a name that the graph does not know."
        )


def reached_few(reach: Reach) -> bool:
    return reach.cases < HARDLY * reach.of


def _overrides(analysis: Analysis, variant: str) -> Iterator[str]:
    trials = [trial for trial in analysis.trials if trial.variant == variant]
    for reach in analysis.reach(variant):
        if reach.cases and reached_few(reach):
            yield (
                f"{variant!r} used its override {reach.what} in only {reach.cases} of "
                f"{count(reach.of, 'case')}. The others say nothing about it."
            )
        if rewritten := {trial.case for trial in trials if reach.key in trial.result.rewrote_case}:
            yield (
                f"In {len(rewritten)} of {count(reach.of, 'case')}, the override {reach.what} of "
                f"{variant!r} rewrote the case's own text. Look for a longer piece of the prompt."
            )


def _endings(analysis: Analysis, variant: str) -> Iterator[str]:
    results = analysis.of(variant)
    of_runs = f"of {count(len(results), 'run')} of {variant!r}"
    for status in ("failed", "waiting", "paused"):
        if broken := [result for result in results if result.status == status]:
            cause = f" ({in_words(broken[0].message):.150})" if broken[0].message else ""
            cure = (
                " Give answers=, or --answers in a command, to reply to its questions."
                if status == "waiting"
                else ""
            )
            yield (
                f"{len(broken)} {of_runs} ended as {status}{cause}. They get the worst score.{cure}"
            )
    if refused := sum(result.refused for result in results):
        yield (
            f"In {refused} {of_runs}, a request kept failing while the server answered others. "
            "That counts against the variant."
        )
    if gave_up := sum(analysis.gave_up(t) for t in analysis.trials if t.variant == variant):
        yield (f"{gave_up} {of_runs} had the outcome 'failed'. They get the worst score.")
    if capped := [result for result in results if result.capped]:
        yield (
            f"{len(capped)} {of_runs} were scored after {capped[0].turns} turns, although user= "
            "had more to say. Have it return None sooner."
        )
    if degraded := sum(result.outcome == "degraded" for result in results):
        yield f"{degraded} {of_runs} had the outcome 'degraded'."


def _model_calls(analysis: Analysis, variant: str) -> Iterator[str]:
    results = analysis.of(variant)
    if cut := sum(result.cut for result in results):
        yield f"{variant!r} had {cut} of its replies cut off or aborted. See `calls.finish`."
    counts = analysis.results.tokens[analysis.results.variant == variant]
    if variant not in analysis.unseen:
        if unknown := int(counts.isna().sum()):
            yield f"{variant!r} has {count(unknown, 'run')} whose tokens are unknown and left out."
    elif any(trial.result.usage or trial.result.unseen for trial in analysis.trials):
        yield (
            f"No model call of {variant!r} was seen. It may call a model in a way that cannot be "
            "counted, so its tokens and cost are unknown."
        )
    sampled = {result.sampled for result in results} - {None}
    if analysis.design.repeats > 1 and sampled == {False}:
        yield f"{variant!r} runs at temperature 0, so its repeats add no information."


def _identical_arms(analysis: Analysis) -> Iterator[str]:
    seen: dict[str, dict[tuple[int, int], tuple[str, str]]] = defaultdict(dict)
    for trial in analysis.trials:
        keys = trial.result.requests_key, trial.result.output_key
        seen[trial.variant][trial.case, trial.repeat] = keys
    for a, b in combinations(analysis.variants, 2):
        shared = seen[a].keys() & seen[b].keys()
        if shared and all(seen[a][place] == seen[b][place] for place in shared):
            yield f"{a!r} and {b!r} are identical: the same requests and outputs on every case."


def _scorer_errors(analysis: Analysis) -> Iterator[str]:
    results = [trial.result for trial in analysis.trials]
    for name in analysis.design.scorers:
        if errors := Counter(result.errors[name] for result in results if name in result.errors):
            commonest, _ = errors.most_common(1)[0]
            yield (
                f"The scorer {name!r} raised on {count(errors.total(), 'run')} ({commonest}). "
                "They get the worst score."
            )
        if results and all(score is None for score in analysis.values(name)):
            yield f"The scorer {name!r} returned None for every run, so it measured nothing."


def _repeated_cases(analysis: Analysis) -> Iterator[str]:
    keys = analysis.design.input_keys
    if (different := len(set(keys))) < len(keys):
        yield (
            f"The {len(keys):,} cases hold only {count(different, 'different input')}. Equal "
            "inputs are averaged, and count as one case."
        )
    if (pieces := len(set(analysis.evidence_of.values()))) < different:
        yield (
            f"The {different:,} different inputs cause only {count(pieces, 'different set')} of "
            "requests. Those that cause the same are averaged, and count as one case."
        )
