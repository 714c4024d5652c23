"""An experiment on the real Ollama, through a stopped server and a Ctrl-C."""

import _thread

import pytest

import workbench as wb
from tests.support.graphs import chain
from tests.support.live import MODEL, free_port, real_ollama

CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}


def test_an_interrupted_experiment_ends_as_an_uninterrupted_one(bench, monkeypatch):
    port = free_port()
    monkeypatch.setenv("OLLAMA_BASE_URL", f"http://127.0.0.1:{port}")
    llm = wb.chat_model(model=MODEL, temperature=0, num_predict=24)
    answered, plan = set(), {}  # what to do once that many questions have their answer

    def ask(state):
        reply = llm.invoke(f"What is the capital of {state['topic']}? Answer in one word.")
        answered.add(reply.response_metadata["created_at"])
        plan.pop(len(answered), lambda: None)()
        return {"facts": [reply.text]}

    def write(state):
        return {"report": llm.invoke(f"Repeat this word: {state['facts'][0]}").text}

    def compared(bench):
        return bench.compare(
            chain(ask, write),
            [{"topic": country, "capital": city} for country, city in CAPITALS.items()],
            variants={
                "word": wb.Variant(),
                "name": wb.Variant(replace={"ask": {"in one word": "with its name alone"}}),
            },
            scorers={"right": lambda output, case: case["capital"] in output["facts"][0]},
        )

    bench.allow = ["ask"]  # It stops the server.
    with real_ollama(port) as server:
        plan[2] = _thread.interrupt_main
        with pytest.raises(KeyboardInterrupt):
            compared(bench)
        plan[5] = server.process.terminate
        with pytest.raises(wb.ModelUnavailableError, match="goes on"):
            compared(bench)
    with real_ollama(port), wb.Bench("calm.db") as calm:
        resumed, whole = compared(bench), compared(calm)
        kept = ["variant", "case", "status", "tokens", "right"]
        assert resumed.results[kept].equals(whole.results[kept])
        assert resumed.verdict == whole.verdict
        assert whole.results.right.mean() >= 0.75
    assert len(bench.experiments) == 1
