"""What `bench.record()` writes, and what it answers."""

import json
import random
from pathlib import Path

import pytest

import workbench as wb
from tests.support.calling import ask, saying
from tests.support.graphs import model
from workbench.models import recordings


def chat(turns, form, name="a"):
    rng, messages = random.Random(name), []
    for turn in range(turns):
        messages += [{"role": "user", "content": rng.choice(["Go on.", f"{name} {turn} " * 20])}]
        text = "\n".join(each["content"] for each in messages) + "\nAnswer:"
        clock = {"role": "system", "content": f"It is {rng.random()} o'clock."}
        prompt = {
            "messages": {"messages": list(messages)},
            "clock": {"messages": [clock, *messages]},
            "transcript": {"messages": [{"role": "user", "content": text}]},
            "prompt": {"prompt": text},
        }[form]
        reply = {"role": "assistant", "content": "煤 " * 50}
        response = {"message": reply, "done": True, "eval_count": turn}
        where = {"node": "say", "repeat": 0, "turn": 0, "knows_route": True}
        yield {**where, "request": {"model": "m", **prompt}, "response": response}
        messages.append(reply)


@pytest.mark.parametrize("form", ["messages", "clock", "transcript", "prompt"])
def test_a_recording_grows_in_step_with_its_chats_and_loses_nothing(form):
    sizes = []
    for turns in (50, 200):
        calls = [*chat(turns, form, "a"), *chat(turns, form, "b")]
        random.Random(0).shuffle(calls)
        recordings.save(Path("r.json"), calls)
        assert recordings.load("r.json") == recordings.load(calls)
        sizes.append(Path("r.json").stat().st_size)
    assert sizes[1] < 4.2 * sizes[0]


@pytest.mark.parametrize("damage", [{"request": {"messages": [10**12]}}, {"continues": {"7": 1}}])
def test_a_recording_that_points_at_nothing_is_refused(damage):
    calls = [*chat(1, "messages"), next(chat(1, "messages")) | damage]
    Path("r.json").write_text(json.dumps({"format": 2, "calls": calls}))
    with pytest.raises(wb.WorkbenchError, match="not a file that bench"):
        recordings.load("r.json")


@pytest.mark.parametrize(("format", "source"), [(1, "recording"), (2, "live")])
def test_only_format_1_answers_whatever_the_headers(bench, format, source):
    ask(bench).resume()
    (call,) = json.loads(bench.record("r.json").read_text())["calls"]
    if format == 1:
        del call["knows_route"]
    Path("r.json").write_text(json.dumps({"format": format, "calls": [call]}))
    routed = model(client_kwargs={"headers": {"x-config": "b"}})
    with wb.Bench("new.db", recordings="r.json") as new:
        assert ask(new, saying(routed)).resume().calls.source[0] == source
