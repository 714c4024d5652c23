"""Two classifier prompts on 120 public tickets, compared as a user would."""

import json

import workbench as wb
from benchmarks.common import public_data
from tests.support.graphs import chain

if __name__ == "__main__":
    tickets = wb.read_cases(public_data() / "tickets/tickets.csv")
    names = sorted(set(tickets.category.str.replace("_", " ")))
    llm = wb.chat_model(temperature=0, format={"type": "string", "enum": names})

    def classify(state):
        prompt = f"Classify this message.\n\nMessage: {state['topic']}\nTopic:"
        return {"report": json.loads(llm.invoke(prompt).text).replace(" ", "_")}

    listed = f"Classify this bank customer's message as one of: {', '.join(names)}."
    with wb.Bench(".workbench/measure.db") as bench:
        experiment = bench.compare(
            chain(classify),
            tickets.rename(columns={"text": "topic"}),
            variants={
                "bare": wb.Variant(),
                "listed": wb.Variant(replace={"classify": {"Classify this message.": listed}}),
            },
            scorers={"right": wb.scorers.exact_label("report", expected="category")},
        )
        print(experiment.verdict)
