"""A small made-up experiment, and a way to get an analysis with no runs behind it."""

import itertools
import random
from typing import TypedDict

import workbench as wb
from tests.support.graphs import chain, model
from tests.support.ollama import Reply, prompt_of
from workbench.experiments.records import Design, Result, ScorerTraits, Trial
from workbench.experiments.results.analysis import Analysis

CASES = [{"topic": f"t{n}"} for n in range(8)]
VARIANTS = {"brief": wb.Variant(), "long": wb.Variant(replace={"write": {"briefly": "at length"}})}
SCORERS = {"long": lambda output, case: "length" in output["report"]}


class Quiz(TypedDict, total=False):
    question: str
    answer: str


def answering(answer):
    """A graph with no model, which writes `answer(question)` unless that is None."""

    def solve(state):
        said = answer(state["question"])
        return {} if said is None else {"answer": said}

    return chain(solve, state=Quiz)


def questions(count, **columns):
    return [{"question": str(n), **columns} for n in range(count)]


def figures(experiment):
    """All that an interruption must leave as it is."""
    timed = ["seconds", "model_seconds", "p95_seconds", "max_seconds"]
    spent = ["spent_tokens", "spent_input_tokens", "spent_output_tokens"]
    tables = {
        name: getattr(experiment, name).drop(columns=["run", *timed, *spent], errors="ignore")
        for name in ("results", "summary", "usage", "comparisons")
    }
    tables["calls"] = experiment.calls[["variant", "case", "node", "reply", "finish"]]
    return {"verdict": experiment.verdict} | {name: each.to_csv() for name, each in tables.items()}


_BLANK = Result(
    **dict.fromkeys(["message", "outcome", "sampled"]),
    **dict.fromkeys(["seconds", "uncached_seconds", "nodes", "failed_nodes", "tool_calls"], 0),
    **{"status": "finished", "usage": [], "used": [], "retries": 0, "cut": 0},
    **{"requests": "", "result": ""},
)


def analysis_of(scores, keys, *, stop_early=False):
    """`scores` is {variant: {case: score}}, and `keys` has each case's input."""
    design = Design(
        cases=[{}] * len(keys),
        variants={name: {} for name in scores},
        scorers={"right": ScorerTraits()},
        repeats=1,
        node=None,
        input_keys=keys,
        stop_early=stop_early,
    )
    trials = [
        Trial(variant, case, 0, "", _BLANK.model_copy(update={"scores": {"right": score}}))
        for variant, by_case in scores.items()
        for case, score in by_case.items()
    ]
    return Analysis(design, trials)


def has_false_winner(bench, ollama, seed):
    """One experiment on two prompts that are equally good, on a bad day.

    Each of 12 inputs is pasted up to three times, and the server fails for a while, beginning at a
    request of the challenger's.
    """
    rng, challengers = random.Random(seed), itertools.count()
    outage_starts, failures = rng.randrange(12), []

    def script(request):
        prompt = prompt_of(request)
        if "shortly" in prompt and next(challengers) == outage_starts:
            failures.extend([Reply(status=500)] * rng.randrange(1, 7))
        return failures.pop() if failures else random.Random(prompt).choice(["yes", "no"])

    ollama.script, llm = script, model(temperature=0.8)
    experiment = bench.compare(
        answering(lambda question: llm.invoke(f"Answer briefly: {question}").text),
        [{"question": f"{seed}.{n}"} for n in range(12) for _ in range(rng.randrange(1, 4))],
        variants={"a": wb.Variant(), "b": wb.Variant(replace={"solve": {"briefly": "shortly"}})},
        scorers={"right": lambda output, case: output["answer"] == "yes"},
    )
    assert set(experiment.results.status) == {"finished"}
    return experiment.comparisons.winner.notna()[0]
