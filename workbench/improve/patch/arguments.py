"""The ways to give a node's model another name, options or thinking, from where it was seen."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.language_models import BaseLanguageModel

from workbench.improve.patch.sightings import Sighting, Sightings
from workbench.improve.patch.sources import Edit, Piece, as_code

# Ollama's names, in a client that has others.
_OTHER_NAMES = {"num_predict": "max_tokens", "model": "model_name"}


def settings(seen: Sightings, nodes: set[str], values: Mapping[str, Any]) -> Iterator[list[Edit]]:
    """Where the model is made. If other nodes share it, where these nodes take it up.

    Failing that, and for a bare client, in the call itself.
    """
    models = [each for each in seen if isinstance(each.value, BaseLanguageModel)]
    firsts = {id(each.value): each for each in reversed(models)}.values()
    made = [each for each in firsts if isinstance(each.piece.node, ast.Call)]
    made = [each for each in made if each.node is None or each.node in nodes]
    for each in made:
        yield _where_made(each, values)
    yield [edit for each in made for edit in _where_made(each, values)]
    used = [each for each in models if each not in made]
    yield [edit for each in used if each.node in nodes for edit in _copied(each, values)]
    yield from (_copied(each, values) for each in used if each.node is None)
    calls = [call for _, call in seen.model_calls(nodes)]
    yield [edit for call in calls for edit in _in_ollamas_call(call, values)]
    named = {k if k == "model" else _OTHER_NAMES.get(k, k): as_code(v) for k, v in values.items()}
    yield [edit for call in calls for edit in call.with_keywords(named)]


def _in_ollamas_call(call: Piece, values: Mapping[str, Any]) -> list[Edit]:
    """Of its bare client, which takes the options in a dict."""
    if values.keys() & {"model", "reasoning"}:
        named = {"think" if k == "reasoning" else k: as_code(v) for k, v in values.items()}
        return call.with_keywords(named)
    given = [
        f"{call.at(each.value).text} | " for each in call.node.keywords if each.arg == "options"
    ]
    return call.with_keywords({"options": "".join(given) + as_code(dict(values))})


def _where_made(made: Sighting, values: Mapping[str, Any]) -> list[Edit]:
    named = _as_fields(made.value, values, keep={"model"})
    return made.piece.with_keywords({name: as_code(value) for name, value in named.items()})


def _copied(used: Sighting, values: Mapping[str, Any]) -> list[Edit]:
    update = as_code(_as_fields(used.value, values, keep=set()))
    return used.piece.wrapped(after=f".model_copy(update={update})")


def _as_fields(model: Any, values: Mapping[str, Any], keep: set[str]) -> dict[str, Any]:
    known = {*type(model).model_fields, *keep}
    return {k if k in known else _OTHER_NAMES.get(k, k): value for k, value in values.items()}
