"""Ready-made scorers. Each function here returns one: `f(output, case)`."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_ollama import ChatOllama
from pydantic import BaseModel, ValidationError

from workbench.cases.case import answer_in
from workbench.cases.text import plain
from workbench.common.fences import json_in
from workbench.common.figures import citations, numbers, without_sources
from workbench.errors import ModelError, WorkbenchError, did_you_mean
from workbench.experiments import labels
from workbench.experiments import tool_calls as calls
from workbench.experiments.contents import Exhibits, last_reply
from workbench.experiments.keys import folded
from workbench.history.plain import as_text, short
from workbench.models.chat import chat_model
from workbench.models.servers import launcher

__all__ = [
    "citations_valid",
    "contains",
    "exact_label",
    "format_valid",
    "lower_is_better",
    "model_judge",
    "numbers_consistent",
    "sections_complete",
    "tool_calls",
]
Scorer = Callable[..., Any]


class _Judgement(NamedTuple):
    yes: bool
    reason: str | None

    def __bool__(self) -> bool:
        """So that `judge(output, case) and ...` in another scorer means what it says."""
        return self.yes


def lower_is_better(scorer: Scorer) -> Scorer:
    """Mark a scorer, such as a length or a count of errors, whose lower values win."""

    @functools.wraps(scorer)
    def score(*args: Any, **kwargs: Any) -> Any:
        return scorer(*args, **kwargs)

    return _marked(score, lower_is_better=True)


def exact_label(field: str = "category", expected: str | None = None) -> Scorer:
    """Whether `output[field]` is the value in the case's `expected` column, or one that it lists.

    Letter case and spacing do not count, 12.0 is 12, and a case with a blank label is left out.
    The column has the field's name unless you give another. The graph is not shown it.
    """
    column = expected or field

    def score(output: Any, case: Any) -> bool | None:
        right = answer_in(case, column)
        return None if labels.is_blank(right) else labels.matches(output[field], right)

    return _marked(score, label_field=field, answer=column)


def contains(field: str = "messages", expected: str = "reply") -> Scorer:
    """Whether `output[field]`, or a chat's last reply there, holds the case's `expected` column.

    Letter case and spacing do not count. Of a list it must hold each. A blank case is left out.
    """

    def score(output: Any, case: Any) -> _Judgement | None:
        if labels.is_blank(wanted := answer_in(case, expected)):
            return None
        text = last_reply(output[field])
        for piece in labels.listed(wanted):
            if labels.label(piece) not in folded(text):
                lacking, got = short(as_text(piece), 80), short(text, 160)
                return _Judgement(False, f'wanted "{lacking}", got "{got}"')
        return _Judgement(True, None)

    return _marked(score, answer=expected)


def tool_calls(expected: str = "calls", match: str = "unordered") -> Scorer:
    """Whether the run, over all its turns, called the tools in the case's `expected` column.

    The case lists `{"name": ..., "args": {...}}`. Arguments that it leaves out may be anything.

    Args:
        match: "unordered" wants just those calls, and "strict" wants them in order too. With
            "subset" the run may leave some out, and with "superset" it may make more.
    """
    if match not in calls.MATCHES:
        hint = did_you_mean(match, calls.MATCHES)
        raise WorkbenchError(f"tool_calls has no match={match!r}. {hint}")

    def score(output: Any, case: Any, run: Any) -> _Judgement | None:
        if labels.is_blank(wanted := answer_in(case, expected)):
            return None
        reason = calls.reason(calls.wanted_in(wanted), calls.made_in(run._history.turns()), match)
        return _Judgement(reason is None, reason)

    return _marked(score, answer=expected, match_calls=match)


def sections_complete(*headings: str, field: str = "report") -> Scorer:
    """Whether the Markdown has each of the headings, with some text under it."""

    def score(output: Any, case: Any) -> bool:
        _, *parts = re.split(r"^#{1,6} +(.+)$", output[field], flags=re.MULTILINE)
        filled = {
            folded(h) for h, body in zip(parts[::2], parts[1::2], strict=True) if body.strip()
        }
        return bool(filled) and filled >= set(map(folded, headings))

    return score


def numbers_consistent(field: str = "report", facts: str = "facts") -> Scorer:
    """Whether there is a report, and every number in it is in the facts or the case."""

    def score(output: Any, case: Any) -> bool:
        known = " ".join([*map(_evidence, output[facts]), *map(Exhibits().text, case.values())])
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


class _Answer(BaseModel):
    reason: str = ""
    yes: bool


# The reason comes first, so that the answer can follow from it.
_ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string", "maxLength": 300}, "yes": {"type": "boolean"}},
    "required": ["reason", "yes"],
}


def model_judge(question: str, field: str = "report", **options: Any) -> Scorer:
    """A model's answer to a yes-or-no question on the output, with its reason. It sees the case.

    Small models cannot judge: pass a large one as `model=`, and check it against your own marks.
    Images are attached, so they need a model that sees. The verdict marks the score as a model's.
    """
    usual = {"temperature": 0, "num_predict": 400, "format": _ANSWER_SCHEMA}
    judge = chat_model(**{**usual, **options})
    is_blind = functools.cache(lambda: _is_blind(judge))
    rules = (
        f"{question}\nYou are given a case, and then the output to judge. Answer as JSON, with "
        'one sentence as "reason", and then "yes" as true or false.'
    )

    def score(output: Any, case: Any) -> _Judgement:
        text, images = _to_judge(case, field, output[field])
        blocks = [{"type": "image_url", "image_url": {"url": url}} for url in images]
        shown: Any = [{"type": "text", "text": text}, *blocks] if images else text
        reply = judge.invoke([SystemMessage(rules), HumanMessage(shown)])
        try:
            answer = _Answer.model_validate(json_in(reply.text))
        except ValueError:
            raise ModelError(
                f"The judge gave no yes or no, but {reply.text!r:.60}. If it was cut off, raise "
                "num_predict."
            ) from None
        if images and is_blind():
            answer.reason = f"[{judge.model} cannot see the images.] {answer.reason}".strip()
        return _Judgement(answer.yes, answer.reason)

    return _marked(score, judge=True)


def _to_judge(case: Any, field: str, judged: Any) -> tuple[str, list[str]]:
    """The text, and the images that it names."""
    exhibits, lines = Exhibits(), ["The case:"]
    for name, value in case.items():
        # A column with the output's own name must not pass for the output.
        remark = " (as the case has it)" if plain(name) == plain(field) else ""
        lines.append(f"{name}{remark}: {exhibits.text(value)}")
    lines += ["", "The output to judge:", exhibits.text(judged)]
    return "\n".join(lines), exhibits.images


def _is_blind(judge: ChatOllama) -> bool:
    """Whether its server says so. Ollama drops the images of such a model with no error."""
    can = launcher.capabilities(judge.model, judge.base_url, **judge.client_kwargs or {})
    return can is not None and "vision" not in can


def _marked(scorer: Scorer, **marks: Any) -> Scorer:
    vars(scorer).update(marks)
    return scorer


def _evidence(fact: Any) -> str:
    fact = fact if isinstance(fact, str) else dict(fact)
    return fact if isinstance(fact, str) else f"{fact.get('claim', '')} {fact.get('quote', '')}"
