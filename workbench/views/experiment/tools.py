"""The table of the tools that each variant called."""

from collections import Counter

from markupsafe import Markup

from workbench.experiments.evidence import Evidence
from workbench.experiments.results.analysis import Analysis
from workbench.experiments.results.phrases import count
from workbench.views import markup
from workbench.views.markup import join, muted, tag


def tools_table(evidence: Evidence, analysis: Analysis) -> Markup:
    calls, errors = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for trial in analysis.trials:
        for call in evidence.calls_of_tools(trial):
            calls[call.name, trial.variant] += 1
            errors[call.name, trial.variant] += call.failed

    def cell(tool: str, variant: str) -> str:
        if not calls[tool, variant]:
            return muted("·")
        failed = f", {count(errors[tool, variant], 'error')}" if errors[tool, variant] else ""
        return count(calls[tool, variant], "call") + failed

    tools = sorted({tool for tool, _ in calls})
    rows = [
        [tag("code", tool), *(cell(tool, each) for each in analysis.variants)] for tool in tools
    ]
    for metric in (name for name, traits in analysis.design.scorers.items() if traits.match):
        commonest = [_commonest(evidence, analysis, metric, each) for each in analysis.variants]
        rows.append([f"commonest mistake on {metric}", *commonest])
    if not rows:
        return Markup()
    return tag("h2", "Tools") + markup.table(["", *analysis.variants], rows)


def _commonest(evidence: Evidence, analysis: Analysis, metric: str, variant: str) -> Markup:
    own = (trial for trial in analysis.trials if trial.variant == variant)
    wrong = Counter(call for trial in own for call in evidence.wrong_calls(trial, metric))
    if not wrong:
        return muted("none")
    call, times = wrong.most_common(1)[0]
    return join([tag("code", call), muted(f" · {count(times, 'time')}")])
