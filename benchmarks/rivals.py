"""DSPy's few-shot optimisers and GEPA on improve's tickets, with the same model and halves.

They need `pip install dspy gepa`, best in an environment of their own:

    python -m benchmarks.improve tickets    # writes the halves, and prints its budget
    python benchmarks/rivals.py TOKENS [labeled] [bootstrap] [gepa]
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Literal

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it fetches a price list

import dspy
from gepa.strategies.instruction_proposal import InstructionProposalSignature

HALVES = json.loads(Path(".workbench/tickets-halves.json").read_text(encoding="utf-8"))
CATEGORIES = tuple(sorted({case["category"] for case in HALVES["searched"]}))
DEMOS = 30  # as many as improve's largest draws have


class OllamaLM(dspy.LM):
    """DSPy sends no schema to a model that is not in its catalogue, though Ollama enforces one."""

    supports_response_schema = True

    @property
    def supported_params(self):
        return super().supported_params | {"response_format"}


class Classify(dspy.Signature):
    """Classify this message."""

    message: str = dspy.InputField()
    topic: Literal[CATEGORIES] = dspy.OutputField()


def examples(half):
    return [
        dspy.Example(message=case["topic"], topic=case["category"]).with_inputs("message")
        for case in HALVES[half]
    ]


def is_right(example, prediction, *more):
    return float(example.topic == prediction.topic)


def spent(lm):
    return sum(call["usage"].get("total_tokens", 0) for call in lm.history)


def proposed(candidate, reflective_dataset, components_to_update):
    """GEPA's own prompt, in plain text. A small model answers DSPy's by copying its template."""

    def teacher(prompt):
        return dspy.settings.lm(prompt)[0]

    def rewritten(name):
        shown = {
            "current_instruction_doc": candidate[name],
            "dataset_with_feedback": reflective_dataset[name],
        }
        return InstructionProposalSignature.run(teacher, shown)["new_instruction"]

    return {name: rewritten(name) for name in components_to_update}


def is_right_and_why(example, prediction, *more):
    feedback = f"The right topic is {example.topic}."
    return dspy.Prediction(score=is_right(example, prediction), feedback=feedback)


def optimised(name, lm, budget):
    program, searched = dspy.Predict(Classify), examples("searched")
    if name == "labeled":
        return dspy.LabeledFewShot(k=DEMOS).compile(program, trainset=searched)
    if name == "bootstrap":
        optimiser = dspy.BootstrapFewShot(is_right, max_labeled_demos=DEMOS, max_errors=1000)
        return optimiser.compile(program, trainset=searched)
    optimiser = dspy.GEPA(
        is_right_and_why,
        max_metric_calls=10_000,
        reflection_lm=lm,
        instruction_proposer=proposed,
        num_threads=1,
        gepa_kwargs={"stop_callbacks": [lambda state: spent(lm) >= budget]},
    )
    return optimiser.compile(program, trainset=searched[:30], valset=searched[30:])


if __name__ == "__main__":
    for name in sys.argv[2:] or ["labeled", "bootstrap", "gepa"]:
        lm = OllamaLM(
            f"openai/{os.environ['OLLAMA_MODEL']}",
            api_base=f"{os.environ['OLLAMA_BASE_URL']}/v1",
            api_key="unused",
            temperature=0,
            max_tokens=300,
            cache=False,
        )
        lm("Hello.", max_tokens=1)  # DSPy would score a broken connection as wrong answers.
        # The JSON adapter holds the reply to the categories, as our graph's `format` does.
        dspy.configure(lm=lm, adapter=dspy.JSONAdapter())
        started = time.monotonic()
        program, tokens = optimised(name, lm, int(sys.argv[1])), spent(lm)
        test = dspy.Evaluate(
            devset=examples("set aside"), metric=is_right, num_threads=1, max_errors=1000
        )
        score = test(program).score
        minutes = (time.monotonic() - started) / 60
        print(f"{name}: {score:.0f}% right; {tokens:,} tokens to search; {minutes:.1f} minutes")
