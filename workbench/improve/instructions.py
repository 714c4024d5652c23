"""Has a model write instructions from the losses. Small models do this poorly."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from langgraph.graph import StateGraph

from workbench.engine import creation
from workbench.errors import ModelError
from workbench.history.plain import short
from workbench.improve.examples import Example
from workbench.improve.trials import Outcome, Trials
from workbench.models.chat import chat_model
from workbench.models.overrides import system_position
from workbench.models.request import messages_of
from workbench.run import prepared, run_of

LOSSES_SHOWN = 5
LONGEST_QUOTE = 400  # characters
ASK = """\
An assistant gave the wrong replies below.

{losses}

Write at most four sentences of instructions that would make it reply rightly to these requests \
and to others like them. Use the language of the requests. Reply with the instructions alone."""


class _Writing(TypedDict):
    text: str


def rewritten(
    trials: Trials,
    node: str,
    losses: Sequence[Outcome],
    right: Mapping[int, Example],
    teacher: str | None,
) -> str | None:
    """The node's system message with advice added, unless that message differs by case."""
    calls = trials.calls(node)
    systems = {_system_of(messages_of(call.request)) for call in calls}
    described = [_described(loss, node, right.get(loss.case), trials.aim) for loss in losses]
    shown = list(filter(None, described))[:LOSSES_SHOWN]
    if len(systems) != 1 or not shown:
        return None
    question = ASK.format(losses="\n\n".join(shown))
    trials.meter.check(len(question))
    advice = _ask(trials, teacher or calls[0].model, question)
    return advice and f"{systems.pop()}\n\n{advice}".strip()


def _system_of(messages: list[dict[str, Any]]) -> str:
    position = system_position(messages)
    return "" if position is None else str(messages[position].get("content"))


def _described(loss: Outcome, node: str, right: Example | None, scorer: str) -> str | None:
    calls = loss.calls(node)
    if not calls or not (messages := messages_of(calls[-1].request)):
        return None
    parts = {
        "Request": messages[-1].get("content"),
        "Wrong reply": calls[-1].reply,
        "Right reply": right and right.answered,
        "What is wrong": loss.result.reasons.get(scorer),
    }
    return "\n".join(f"{k}: {short(str(v), LONGEST_QUOTE)}" for k, v in parts.items() if v)


def _ask(trials: Trials, model: str, question: str) -> str | None:
    """In a run of its own, so that the call is counted and cached."""
    llm = chat_model(model=model, temperature=0, num_predict=200, reasoning=False)
    writer = StateGraph(_Writing).add_node("write", lambda s: {"text": llm.invoke(s["text"]).text})
    graph = writer.set_entry_point("write").compile()
    history = creation.create(trials.registry.store, graph, {"text": question})
    trials.registry.store.runs.set_owner(history.id, trials.owner)
    run = run_of(trials.registry, history, graph)
    try:
        return str(prepared(run).resume().output["text"]).strip()
    except ModelError:  # The node's model may be on a server that the settings do not name.
        return None
    finally:
        trials.meter.count(run)
