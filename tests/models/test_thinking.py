"""Our own calls, whose limit is meant for the reply, on a model that thinks."""

import pytest

import workbench as wb
from tests.support.calling import (
    ask,
    saying,
    scope_of,
    stored_calls,
)
from tests.support.graphs import model
from tests.support.ollama import Reply


def thinker(can_stop=True):
    """It thinks for 60 tokens, which count against num_predict, as in Ollama."""

    def script(request):
        if can_stop and request.get("think") is False:
            return "yes"
        if request["options"]["num_predict"] < 61:
            return Reply("", finish="length", thinking="hm")
        return Reply("yes", thinking="hm, well")

    return script


def test_it_answers_within_a_small_limit_with_or_without_a_bench(bench, ollama):
    ollama.script, llm = thinker(), wb.chat_model(num_predict=20)
    assert llm.invoke("hi").text == ask(bench, saying(llm)).resume().output["report"] == "yes"
    assert "think" not in stored_calls(ask(bench, saying(llm)).resume())[0].request


@pytest.mark.parametrize(("can_stop", "variant"), [(True, {"think": True}), (False, {})])
def test_thinking_has_its_own_allowance_and_is_kept(bench, ollama, can_stop, variant):
    ollama.script = thinker(can_stop)
    for _ in range(2):
        run = ask(bench, saying(wb.chat_model(num_predict=20)), **variant).resume()
        assert (run.calls.reply[0], run.calls.thinking[0]) == ("yes", "hm, well")


def test_the_users_own_request_is_left_alone_and_shares_no_reply_with_ours(bench, ollama):
    ollama.script = thinker()
    theirs, ours = model(num_predict=20), wb.chat_model(num_predict=20, temperature=0)
    replies = [ask(bench, saying(llm)).resume().output["report"] for llm in (theirs, ours, theirs)]
    assert replies == ["", "yes", ""]


def test_thinking_is_shown_as_it_streams(bench, ollama):
    ollama.script = lambda request: Reply("yes", thinking="hm")
    run, seen = ask(bench), set()
    scope = scope_of(run)
    scope.changed = lambda: seen.update((call.thinking, call.reply) for call in scope.streaming)
    run.resume()
    assert {("hm", ""), ("hm", "yes")} <= seen
