"""Cases in JSON, JSON Lines and YAML."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Set
from pathlib import Path
from typing import Any

import yaml

from workbench.cases.text import INPUT_COLUMNS, USUAL_COLUMNS, plain, read_text
from workbench.common.size_limits import DEEPEST, Growth, check_depth, too_deep
from workbench.errors import WorkbenchError

JSON_LINES = (".jsonl", ".ndjson")
YAML = (".yaml", ".yml")
SUFFIXES = (".json", *JSON_LINES, *YAML)
_NOT_SPACE = re.compile(r"\S")


def read_documents(path: Path, known: Set[str]) -> list[Any]:
    """The cases of a file that holds one list of them, or one case after another."""
    suffix, text = path.suffix.lower(), read_text(path)
    try:
        found = list(_yaml_values(text) if suffix in YAML else _json_values(text))
    except RecursionError:
        raise too_deep() from None
    except (ValueError, yaml.YAMLError) as error:
        language = "YAML" if suffix in YAML else "JSON"
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise WorkbenchError(f"{path} is not valid {language}: {cause}.") from None
    if len(found) == 1 and isinstance(found[0], list):
        found = found[0]
    elif len(found) == 1 and isinstance(found[0], dict) and suffix not in JSON_LINES:
        found = _cases_in(found[0], known, path)
    for case in found:
        _check_keys(case if isinstance(case, dict) else {}, path)
    return found


def _json_values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(object_pairs_hook=_each_key_once), 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"an object has the key {key!r} twice, once as {value!r:.40}")
        fields[key] = value
    return fields


class _Loader(yaml.SafeLoader):
    """YAML with JSON's types. PyYAML's own would read `no` as False, 010 as 8 and 1:30 as 90."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._growth = Growth(len(text))

    def fetch_flow_collection_start(self, kind: Any) -> None:
        """PyYAML takes seconds to scan brackets until Python's own limit stops it."""
        if self.flow_level > DEEPEST:
            raise too_deep()
        super().fetch_flow_collection_start(kind)

    def construct_document(self, node: yaml.Node) -> Any:
        """An alias takes no room here, but whatever reads the case walks through each in full."""
        check_depth(node, _parts)
        level = Counter([node])  # with the number of ways that lead to each
        while level:
            below = Counter[yaml.Node]()
            for each, times in level.items():
                length = len(each.value) if isinstance(each, yaml.ScalarNode) else 0
                self._growth.add("use fewer aliases", values=times, characters=times * length)
                for part in _parts(each):
                    below[part] += times
            level = below
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(
                    f"line {key.start_mark.line + 1} has the key {key.value!r} a second time. "
                    "Start each case with a dash"
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parts(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for pair in node.value for part in pair]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None
    )


def _yaml_values(text: str) -> Iterator[Any]:
    return (value for value in yaml.load_all(text, _Loader) if value is not None)


def _cases_in(content: dict[Any, Any], known: Set[str], path: Path) -> list[Any]:
    """An object is one case, unless it wraps the cases or is a DataFrame's `to_json()`."""
    if isinstance(content.get("cases"), list):
        return list(content["cases"])
    fields = {*(known or USUAL_COLUMNS), *INPUT_COLUMNS}
    inner = list(content.values())
    all_objects = bool(inner) and all(isinstance(each, dict) and each for each in inner)
    if all_objects and all(str(row).isdigit() for column in inner for row in column):
        return [{name: column.get(row) for name, column in content.items()} for row in inner[0]]

    is_a_case = _names_a_field(content, fields)
    lists = dict(_lists_of_objects(content, fields))
    fitting = {key: items for key, items in lists.items() if _names_a_field(items[0], fields)}
    if is_a_case and not fitting:
        return [content]
    candidates = fitting or lists
    if len(candidates) == 1 and not is_a_case:
        return next(iter(candidates.values()))
    if candidates:
        raise WorkbenchError(
            f"In {path}, the cases may be under {' or '.join(map(repr, candidates))}"
            f"{', or the whole file may be one case' if is_a_case else ''}. "
            "Make them a list at the top of the file, or put them under 'cases'."
        )
    keyed_by_id = all_objects and all(_names_a_field(each, fields) for each in inner)
    if keyed_by_id:
        return [{"id": key, **case} for key, case in content.items()]
    return [content]


def _names_a_field(case: dict[Any, Any], fields: Set[str]) -> bool:
    return any(plain(name) in fields for name in case)


def _lists_of_objects(content: dict[Any, Any], fields: Set[str]) -> Iterator[tuple[str, list[Any]]]:
    """With their dotted keys. What is under a field's name is that field's value."""
    for key, value in content.items():
        if plain(key) in fields:
            continue
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield str(key), value
        elif isinstance(value, dict) and not _names_a_field(value, fields):
            for inner_key, items in _lists_of_objects(value, fields):
                yield f"{key}.{inner_key}", items


def _check_keys(case: dict[Any, Any], path: Path) -> None:
    for name, times in Counter(map(plain, case)).items():
        if times > 1:
            raise WorkbenchError(f"A case in {path} has two keys for {name!r}. Rename one.")
