"""What a gate needs to know of one variant. As JSON, it is small enough to commit."""

import json
import math
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from workbench.errors import WorkbenchError
from workbench.experiments.analysis import Analysis


class BaselineScorer(BaseModel):
    lower_is_better: bool
    errors: int  # runs on which it raised


class BaselineCase(BaseModel):
    """Means over the repeats of one input. None where unknown, or a scorer does not apply."""

    tokens: float | None
    scores: dict[str, float | None]


class Baseline(BaseModel):
    format: Literal[1] = 1
    variant: str
    finished: bool
    saw_calls: bool
    p95_seconds: float | None
    scorers: dict[str, BaselineScorer]
    cases: dict[str, BaselineCase]  # by the key of the input

    @classmethod
    def of(cls, analysis: Analysis, variant: str) -> "Baseline":
        results = analysis.of(variant)
        tokens = analysis.by_input("tokens")[variant]
        scores = {name: analysis.by_input(name)[variant] for name in analysis.design.scorers}
        cases = [trial.case for trial in analysis.trials if trial.variant == variant]
        return cls(
            variant=variant,
            finished=not analysis.unfinished,
            saw_calls=any(result.usage or result.unseen for result in results),
            p95_seconds=_known(analysis.summary.set_index("variant").p95_seconds[variant]),
            scorers={
                name: BaselineScorer(
                    lower_is_better=traits.lower_is_better,
                    errors=sum(name in result.errors for result in results),
                )
                for name, traits in analysis.design.scorers.items()
            },
            cases={
                key: BaselineCase(
                    tokens=_known(tokens[key]),
                    scores={name: _known(values[key]) for name, values in scores.items()},
                )
                for key in (analysis.design.input_keys[case] for case in cases)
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
            fault = error.errors()[0]
            cause = " ".join([*map(str, fault["loc"]), fault["msg"]])
            raise WorkbenchError(f"{path} is not a baseline ({cause}). {cure}") from None

    def as_text(self) -> str:
        """A line per case, so that a diff shows which cases moved."""
        head = json.dumps(self.model_dump(exclude={"cases"}), indent=1).removesuffix("\n}")
        lines = (f'  "{key}": {json.dumps(case.model_dump())}' for key, case in self.cases.items())
        return head + ',\n "cases": {\n' + ",\n".join(lines) + "\n }\n}\n"


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
