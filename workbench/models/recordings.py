"""Files of real replies, which stand in for the server and are shown as recorded.

A chat sends all its messages again with every turn, so a file leaves out what a request has in
common with the one before it. A number among the messages stands for that many, at the same places.
`"continues": {place: n}` says that the text there begins with the same n characters.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Prefix

from workbench.common.files import write_atomically
from workbench.errors import WorkbenchError
from workbench.models.protocols.base import ROUTE, kept
from workbench.models.request import key_of, messages_of, text_of
from workbench.models.turns import is_answered
from workbench.store.encoding.secrets import without_known
from workbench.store.records import CallRecord, Json

FORMAT = 2
SHORTEST_SHARED = 1_000  # characters. Less is written out, to be read where it stands.
Source = str | Path | Iterable[Json]


def load(source: Source) -> dict[str, Json]:
    """Replies by key, from a file, a folder of files, or the entries of one."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        files = sorted(path.glob("*.json")) if path.is_dir() else [path]
        source = [entry for file in files for entry in _read(file)]
    try:
        return {
            key_of(key, each["repeat"], each["turn"]): dict(each["response"])
            for each in source
            for key in _keys(each)
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise WorkbenchError(f"A recorded call is incomplete ({error!r}).") from None


def any_route(request: Json) -> str:
    """The key in format 1, which says nothing of a request's headers and query."""
    return key_of({**request, ROUTE: None})


def _keys(entry: Json) -> Iterator[str]:
    request = kept(entry["request"])
    yield key_of(request)
    if not entry.get("knows_route"):
        yield any_route(request)


def _read(file: Path) -> list[Json]:
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > FORMAT:
            raise WorkbenchError(f"{file} was recorded by a newer workbench. Upgrade this one.")
        calls: list[Json] = []
        for call in content["calls"]:
            calls.append(_restored(call, calls[-1]["request"] if calls else {}))
        return calls
    except OSError as error:
        raise WorkbenchError(f"Cannot read the recordings {file}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise WorkbenchError(f"{file} is not a file that bench.record() wrote.") from None


def entries(calls: Iterable[CallRecord]) -> list[Json]:
    """Calls as a recording holds them: the finished ones, once each."""
    found = {
        (call.node, call.key, call.details["repeat"], call.details["turn"]): call
        for call in calls
        if is_answered(call)
    }
    return [
        {
            "node": node,
            "repeat": repeat,
            "turn": turn,
            "knows_route": True,
            "request": kept(call.request),
            "response": call.response,
        }
        for (node, _, repeat, turn), call in sorted(found.items(), key=lambda pair: pair[0])
    ]


def save(path: Path, calls: list[Json]) -> None:
    ordered = [{"request": {}}, *sorted(calls, key=_conversation)]
    shortened = [_shortened(call, before["request"]) for before, call in pairwise(ordered)]
    text = json.dumps({"format": FORMAT, "calls": shortened}, indent=1, ensure_ascii=False)
    with suppress(OSError):  # The next line says what is wrong with the folder.
        path.expanduser().parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as draft:
        draft.write_text(without_known(text) + "\n", encoding="utf-8", errors="backslashreplace")


def _conversation(call: Json) -> tuple[str, list[str]]:
    """In this order, each turn of a chat follows the turn before it."""
    turns = [each for each in messages_of(call["request"]) if each.get("role") != "system"]
    return call["node"], list(map(text_of, turns))


def _shortened(call: Json, before: Json) -> Json:
    request, continues = dict(call["request"]), {}

    def rest(place: str, holder: Json, earlier: Json, field: str) -> Json:
        texts = holder.get(field), earlier.get(field)
        if not all(isinstance(text, str) for text in texts):
            return holder
        shared = Prefix.similarity(without_known(holder[field]), without_known(earlier[field]))
        if shared < SHORTEST_SHARED:
            return holder
        continues[place] = shared
        return {**holder, field: without_known(holder[field])[shared:]}

    request = rest("prompt", request, before, "prompt")
    if request.get("messages"):
        earlier = before.get("messages") or []
        written: list[Any] = []
        for place, message in enumerate(request["messages"]):
            other = earlier[place] if place < len(earlier) else {}
            if message != other or json.dumps(message) != json.dumps(other):  # 1 is not 1.0 here.
                written.append(rest(str(place), message, other, "content"))
            elif written and isinstance(written[-1], int):
                written[-1] += 1
            else:
                written.append(1)
        request["messages"] = written
    return {**call, "request": request} | ({"continues": continues} if continues else {})


def _restored(call: Json, before: Json) -> Json:
    request = dict(call["request"])
    if request.get("messages"):
        messages: list[Json] = []
        for item in request["messages"]:
            places = range(len(messages), len(messages) + item) if type(item) is int else None
            messages += [item] if places is None else [before["messages"][n] for n in places]
        request["messages"] = messages
    for place, shared in call.get("continues", {}).items():
        if place == "prompt":
            request["prompt"] = before["prompt"][:shared] + request["prompt"]
        else:
            message, earlier = request["messages"][int(place)], before["messages"][int(place)]
            message["content"] = earlier["content"][:shared] + message["content"]
    return {**call, "request": request}
