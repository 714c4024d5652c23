"""What looks wrong in a run, found from its journals with no model involved.

To add a kind of finding, write a function in `faults` and add it to `KINDS`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd

from workbench.history import faults
from workbench.history.frames import PLACE, frame
from workbench.history.history import History

COLUMNS = {"kind": "str", **PLACE, "message": "str", "wasted_tokens": "Int64", "cure": "str"}


@dataclass(frozen=True)
class Kind:
    find: Callable[[faults.Evidence], Iterator[faults.Fault]]  # its name is that of the kind
    cure: str
    comes_first: bool = False  # other findings often follow from it


KINDS = (
    Kind(
        faults.failed,
        "Edit the blackboard and step again, or mend the code and go on with run = run.reload().",
        comes_first=True,
    ),
    Kind(faults.failed_call, "Mend the request or the server. The node hides this error.", True),
    Kind(
        faults.tool_error, "Mend the tool, or its description if the model calls it wrongly.", True
    ),
    Kind(
        faults.overwritten,
        "Give the field a reducer, as in Annotated[list, operator.add].",
        comes_first=True,
    ),
    Kind(faults.unknown_field, "Correct the key, or add it to the state's schema.", True),
    Kind(
        faults.repeated_call,
        "If one pass was enough, check the router's condition. If not, put what earlier passes "
        "found, or why they failed, into the next request.",
    ),
    Kind(faults.stuck_loop, "Check the router's condition, and keep a cap on the blackboard."),
    Kind(
        faults.growing_prompt,
        "Send only the fields that the node needs, or trim or summarise the history.",
    ),
    Kind(faults.unused_override, "Name a node, prompt or tool that this run used."),
    Kind(faults.cut_reply, "Raise num_predict or num_ctx, or ask for less."),
    Kind(
        faults.swollen_state,
        "Prune what is used up, or return only new items to a field with a reducer.",
    ),
    Kind(faults.broken_contract, "Mend the node to blame, or loosen the contract."),
)


@dataclass(frozen=True)
class Finding:
    kind: str
    step: int
    node: str
    message: str
    wasted_tokens: int | None
    cure: str


def findings_of(history: History) -> list[Finding]:
    """A fault that recurs, in another attempt or pass, is reported once."""
    evidence = faults.Evidence(history)
    found: dict[tuple[str, str], tuple[Kind, faults.Fault]] = {}
    for kind in KINDS:
        for fault in kind.find(evidence):
            found.setdefault((fault.node, fault.message), (kind, fault))
    ordered = sorted(found.values(), key=lambda pair: (not pair[0].comes_first, pair[1].step))
    return [
        Finding(kind.find.__name__, *fault._replace(cure=fault.cure or kind.cure))
        for kind, fault in ordered
    ]


def findings(history: History) -> pd.DataFrame:
    return frame(map(vars, findings_of(history)), COLUMNS)
