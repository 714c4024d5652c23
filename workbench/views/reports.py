"""An experiment as HTML. Its widget and its exported page both show these."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from workbench.experiments import verdict
from workbench.experiments.experiment import Experiment
from workbench.history.plain import PRODUCTS
from workbench.views import markup, plots
from workbench.views.markup import button, muted, pill, tag, text


class Report:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.analysis = experiment, experiment.evidence.analysis()

    def overview(self) -> str:
        analysis = self.analysis
        parts = [markup.notice(each) for each in verdict.problems(analysis)]
        parts += [tag("p", text(each)) for each in verdict.conclusions(analysis)]
        if analysis.trials:
            wanted = [
                "variant",
                "runs",
                *analysis.scores,
                "completed",
                "tokens",
                "spent_tokens",
                "cost",
            ]
            summary = analysis.summary[list(dict.fromkeys([*wanted, "model_seconds"]))]
            parts += [markup.frame(summary.dropna(axis=1, how="all")), muted("Means per run.")]
            parts += [tag("div", plots.as_image(plots.experiment_figure(analysis)), "scroll")]
        return "".join(parts)

    def by_disagreement(self) -> list[int]:
        """Cases on which the variants' scores differ most, then those with different outputs."""
        analysis = self.analysis
        outputs: dict[int, set[str]] = {}
        for row in analysis.trials:
            outputs.setdefault(row.case, set()).add(row.result.output_key)
        gaps = pd.Series(0.0, index=list(outputs))
        for metric in analysis.scores if outputs else ():
            scores = analysis.by_case(metric)
            gap = scores.max(axis=1) - scores.min(axis=1)
            gaps = gaps.add((gap / (gap.max() or 1)).fillna(0), fill_value=0)
        return sorted(outputs, key=lambda case: (-gaps[case], len(outputs[case]) == 1, case))

    def case(self, case: int) -> str:
        return markup.value(self.analysis.design.cases[case], depth=1)

    def output(self, variant: str, case: int, repeat: int) -> str:
        run = self.experiment.run(variant, case, repeat)
        if run.status != "finished":
            return markup.notice(f"{run.status}: {run.message or 'it did not finish'}", "failed")
        output, given = run.output, self.analysis.design.cases[case]
        if not isinstance(output, dict):
            return markup.value(output)
        made = {k: v for k, v in output.items() if k not in given or repr(given[k]) != repr(v)}
        if main := next((name for name in PRODUCTS if made.get(name)), None):
            shown = markup.value(made.pop(main))
            return shown + markup.fold(muted("other fields"), markup.value(made)) * bool(made)
        return markup.value(made)

    def cases(self, cases: Iterable[int], buttons: bool = False) -> str:
        results, cards = self.analysis.results, []
        for case in cases:
            rows = results[results.case == case].to_dict("records")
            sides = tag("div", (self._side(row, buttons) for row in rows), "sides")
            cards.append(tag("div", [tag("b", f"Case {case}"), self.case(case), sides], "card"))
        return "".join(cards)

    def _side(self, row: dict[Any, Any], buttons: bool) -> str:
        head = [tag("b", text(row["variant"]))]
        head += [muted(f"repeat {row['repeat']}")] * (self.analysis.design.repeats > 1)
        for name in self.analysis.scores:
            if isinstance(score := row[name], bool):
                good = score != self.analysis.lower_is_better(name)
                head.append(
                    pill(f"{name}: {'yes' if score else 'no'}", "finished" if good else "failed")
                )
            elif pd.notna(score):
                head.append(pill(f"{name} {score:.4g}"))
        head.append(muted(f"{markup.number(row['tokens'])} tokens"))
        head += [button("Open in the debugger", "open", row["run"])] * buttons
        body = self.output(row["variant"], row["case"], row["repeat"])
        return tag("div", [tag("div", " ".join(head), "head"), body], "card")
