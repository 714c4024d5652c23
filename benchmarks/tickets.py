"""Two classifier prompts on 120 public tickets, compared as a user would."""

import json

import workbench as wb
from benchmarks.common import public_data
from tests.support.graphs import chain


def tickets():
    return wb.read_cases(public_data() / "tickets/tickets.csv").rename(columns={"text": "topic"})


def categories(cases):
    return sorted(set(cases.category.str.replace("_", " ")))


def classifier(cases):
    llm = wb.chat_model(temperature=0, format={"type": "string", "enum": categories(cases)})

    def classify(state):
        prompt = f"Classify this message.\n\nMessage: {state['topic']}\nTopic:"
        return {"report": json.loads(llm.invoke(prompt).text).replace(" ", "_")}

    return chain(classify)


if __name__ == "__main__":
    cases = tickets()
    listed = f"Classify this bank customer's message as one of: {', '.join(categories(cases))}."
    with wb.Bench(".workbench/measure.db") as bench:
        experiment = bench.compare(
            classifier(cases),
            cases,
            variants={
                "bare": wb.Variant(),
                "listed": wb.Variant(replace={"classify": {"Classify this message.": listed}}),
            },
            scorers={"right": wb.scorers.exact_label("report", expected="category")},
        )
        print(experiment.verdict)
