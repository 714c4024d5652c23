"""What a pipeline gives its caller: a text, and an outcome."""

from typing import Any, Literal

from workbench.errors import WorkbenchError
from workbench.models.scope import record
from workbench.store.events import OutcomeEvent

Outcome = Literal["complete", "degraded", "failed"]
PRODUCTS = ("report", "article", "answer")


def report_outcome(outcome: Outcome) -> Outcome:
    """Say how well this run did its job, for experiments and the service. Returns `outcome`.

    A "degraded" run is not complete, and a "failed" one also gets the worst score.
    """
    if outcome not in ("complete", "degraded", "failed"):
        raise WorkbenchError(f"An outcome is 'complete', 'degraded' or 'failed', not {outcome!r}.")
    record(OutcomeEvent(outcome=outcome))
    return outcome


def product_of(output: Any) -> str | None:
    """The product of a run, if it is a text."""
    if isinstance(output, dict):
        last = (output.get("messages") or [None])[-1]
        said = last.get("content") if isinstance(last, dict) else getattr(last, "text", None)
        output = next((output[name] for name in PRODUCTS if name in output), said)
    return str(output) if isinstance(output, str) else None
