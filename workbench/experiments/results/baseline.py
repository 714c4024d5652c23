"""What a gate needs to know of one variant. As JSON, it is small enough to commit."""

import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ValidationError

from workbench.errors import WorkbenchError, in_words
from workbench.experiments.records import Result
from workbench.experiments.results.analysis import Analysis


class BaselineScorer(BaseModel):
    lower_is_better: bool
    errors: int  # runs on which it raised


class BaselineCase(BaseModel):
    """Means over the repeats of one input. None where unknown, or a scorer does not apply."""

    tokens: float | None
    scores: dict[str, float | None]
    failed: float | None = None  # the share of its runs that are not complete
    unscored: dict[str, float] = {}  # by scorer, the share that got no score, if any did

    @classmethod
    def of(cls, results: list[Result], tokens: float, scores: dict[str, float]) -> "BaselineCase":
        unscored = {
            name: fmean(result.scores.get(name) is None for result in results) for name in scores
        }
        return cls(
            tokens=_known(tokens),
            scores={name: _known(mean) for name, mean in scores.items()},
            failed=fmean(not result.succeeded for result in results),
            unscored={name: share for name, share in unscored.items() if share},
        )


class Baseline(BaseModel):
    format: Literal[1] = 1
    variant: str
    finished: bool
    saw_calls: bool
    refused: int = 0  # runs in which a request kept failing
    p95_seconds: float | None
    scorers: dict[str, BaselineScorer]
    cases: dict[str, BaselineCase]  # by the key of the input

    @classmethod
    def of(cls, analysis: Analysis, variant: str) -> "Baseline":
        results = analysis.of(variant)
        tokens = analysis.by_input("tokens")[variant]
        scores = {name: analysis.by_input(name)[variant] for name in analysis.design.scorers}
        by_input = defaultdict(list)
        for trial in analysis.trials:
            if trial.variant == variant:
                by_input[analysis.design.input_keys[trial.case]].append(trial.result)
        return cls(
            variant=variant,
            finished=not analysis.unfinished,
            saw_calls=any(result.usage or result.unseen for result in results),
            refused=sum(result.refused for result in results),
            p95_seconds=_known(analysis.summary.set_index("variant").p95_seconds[variant]),
            scorers={
                name: BaselineScorer(
                    lower_is_better=traits.lower_is_better,
                    errors=sum(name in result.errors for result in results),
                )
                for name, traits in analysis.design.scorers.items()
            },
            cases={
                key: BaselineCase.of(runs, tokens[key], {n: of[key] for n, of in scores.items()})
                for key, runs in by_input.items()
            },
        )

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        cure = "Write one with experiment.export('baseline.json')."
        try:
            return cls.model_validate_json(path.expanduser().read_bytes())
        except OSError as error:
            raise WorkbenchError(
                f"Cannot read the baseline {path}: {error.strerror}. {cure}"
            ) from None
        except ValidationError as error:
            cause = in_words(error.errors())
            raise WorkbenchError(f"{path} is not a baseline: {cause} {cure}") from None

    def as_text(self) -> str:
        """A line per case, so that a diff shows which cases moved."""
        head = json.dumps(self.model_dump(exclude={"cases"}), indent=1).removesuffix("\n}")
        lines = (
            f'  "{key}": {json.dumps(case.model_dump(exclude_defaults=True))}'
            for key, case in self.cases.items()
        )
        return head + ',\n "cases": {\n' + ",\n".join(lines) + "\n }\n}\n"


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
