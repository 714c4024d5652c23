"""A Blame in the notebook: the verdict, and the debugger at the step that it names."""

from typing import Any

from markupsafe import Markup

from workbench.blame.search import Blame
from workbench.experiments.results import phrases
from workbench.views import markup, widgets
from workbench.views.debugger.debugger import Debugger
from workbench.views.markup import card, fold, join, muted, tag


def findings(blame: Blame) -> Markup:
    """The verdict, what the node wrote beside what the proof wrote, and the forks tried."""
    parts = [tag("p", blame.verdict)]
    for field, wrote, proof_wrote in blame.values:
        sides = [
            card(f"{blame.node} wrote {field}", _value(wrote)),
            card(f"The proof wrote {field}", _value(proof_wrote)),
        ]
        parts.append(tag("div", sides, "sides"))
    evidence = blame.evidence.drop(columns="run")
    parts.append(
        fold(muted(f"{phrases.count(len(evidence), 'fork')} tried"), markup.frame(evidence))
    )
    return join(parts)


def debugger_for(blame: Blame) -> Debugger:
    """On the proof if there is one. An edit there goes to a fork, so the evidence stays."""
    mark = (blame.step, blame.node) if blame.step and blame.node else None
    shown = blame.proof or blame.run
    return Debugger(shown, blame.step, protected=True, mark=mark, aside=findings(blame))


def show(blame: Blame) -> None:
    widgets.present(debugger_for(blame).widget, tag("div", findings(blame), "wb"), blame.verdict)


def _value(item: Any) -> Markup:
    return muted("nothing") if item is ... else markup.value(item, markdown=False)
