"""Ready-made scorers. Each function here returns one: `f(output, case) -> bool | float`."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ValidationError

from workbench.figures import citations, numbers, without_sources
from workbench.models.chat import chat_model

__all__ = [
    "citations_valid",
    "exact_label",
    "format_valid",
    "lower_is_better",
    "model_judge",
    "numbers_consistent",
    "sections_complete",
]
Scorer = Callable[[Any, Any], bool | float]


def lower_is_better(scorer: Scorer) -> Scorer:
    """Mark a scorer, such as a length or a count of errors, whose lower values win."""
    return _marked(lambda output, case: scorer(output, case), lower_is_better=True)


def exact_label(field: str = "category", expected: str | None = None) -> Scorer:
    """Whether `output[field]` is the case's `expected` column, apart from case and spaces.

    The column has the field's name unless you give another. The graph is not shown it.
    """
    column = expected or field
    return _marked(
        lambda output, case: _label(output[field]) == _label(case[column]), answer=column
    )


def sections_complete(*headings: str, field: str = "report") -> Scorer:
    """Whether the Markdown has each of the headings, with some text under it."""

    def score(output: Any, case: Any) -> bool:
        _, *parts = re.split(r"^#{1,6} +(.+)$", output[field], flags=re.MULTILINE)
        filled = {
            _label(h) for h, body in zip(parts[::2], parts[1::2], strict=True) if body.strip()
        }
        return bool(filled) and filled >= set(map(_label, headings))

    return score


def numbers_consistent(field: str = "report", facts: str = "facts") -> Scorer:
    """Whether there is a report, and every number in it is in the facts or the case."""

    def score(output: Any, case: Any) -> bool:
        known = " ".join([*map(_evidence, output[facts]), *map(str, case.values())])
        return bool(output[field]) and numbers(without_sources(output[field])) <= numbers(known)

    return score


def citations_valid(field: str = "report", facts: str = "facts") -> Scorer:
    """Whether the report cites something, and every `[n]` is the id of a fact."""

    def score(output: Any, case: Any) -> bool:
        cited = citations(without_sources(output[field]))
        ids = {int(dict(fact)["id"]) for fact in output[facts]}
        return bool(cited) and set(cited) <= ids

    return score


def format_valid(schema: type[BaseModel], field: str | None = None) -> Scorer:
    """Whether the output, or one field of it (data, or JSON text), fits a pydantic model."""

    def score(output: Any, case: Any) -> bool:
        value = output if field is None else output[field]
        try:
            (schema.model_validate_json if isinstance(value, str) else schema.model_validate)(value)
        except ValidationError:
            return False
        return True

    return score


def model_judge(question: str, field: str = "report", **options: Any) -> Scorer:
    """A model's answer to a yes-or-no question on the output. The verdict marks it as such.

    Small models cannot judge: pass a large one as `model=`, and check it against your ratings.
    """
    answer = {"type": "object", "properties": {"yes": {"type": "boolean"}}, "required": ["yes"]}
    judge = chat_model(**{"temperature": 0, "num_predict": 20, "format": answer, **options})
    rules = f'{question}\nJudge the text that follows. Answer {{"yes": true}} or {{"yes": false}}.'

    def score(output: Any, case: Any) -> bool:
        reply = judge.invoke([("system", rules), ("user", str(output[field]))])
        return json.loads(reply.text)["yes"] is True

    return _marked(score, judge=True)


def _marked(scorer: Scorer, **marks: Any) -> Scorer:
    vars(scorer).update(marks)
    return scorer


def _label(value: Any) -> str:
    return " ".join(str(getattr(value, "value", value)).casefold().split())


def _evidence(fact: Any) -> str:
    fact = fact if isinstance(fact, str) else dict(fact)
    return fact if isinstance(fact, str) else f"{fact.get('claim', '')} {fact.get('quote', '')}"
