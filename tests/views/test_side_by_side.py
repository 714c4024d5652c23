"""Two branches side by side in the debugger."""

from tests.support.graphs import writer
from tests.support.ollama import prompt_of
from tests.support.views import Screen, words_of


def test_it_is_offered_once_there_is_a_fork_and_marks_what_differs(bench, ollama):
    ollama.script = prompt_of
    run = bench.debug(writer(), {"topic": "coal"}).resume()
    assert "Side by side" not in Screen(run).text()
    fork = run.fork(at=1).edit({"topic": "kelp"}).resume()
    screen = Screen(fork)
    screen.click("Side by side")
    assert words_of(screen, ".two-runs .caption") == [
        "How they end",
        "The same in both: collect",
        "An edit · step 1 first difference",
        "collect · step 2",
        "write · step 3",
    ]
    assert set(words_of(screen, "td:first-child ins")) == {"kelp"}
    assert set(words_of(screen, "td:last-child del")) == {"coal"}


def test_either_side_can_be_chosen(bench):
    run = bench.debug(writer(), {"topic": "coal"}).resume()
    same, paused = run.fork(at=1).resume(), run.fork(at=1)
    screen = Screen(run)
    screen.click("Side by side")

    def chosen():
        return [each["value"] for each in screen.select(".two-runs [selected]")]

    assert chosen() == [run.id, same.id] and "They end the same" in screen.text("content")
    screen.send("right", paused.id)
    assert "This did not happen." in screen.text("content")
    screen.send("left", paused.id)
    assert chosen() == [paused.id, run.id]


def test_conversations_are_compared_from_the_turn_in_which_they_part(bench, shop):
    bench.allow = ["get_order"]
    first = bench.debug(shop.graph, {"messages": ["Hello."]}).resume()
    second = first.send("Where is order 101?").resume()
    screen = Screen(second)
    screen.send("edit_message", "2")
    screen.type("message.content", "Where is order 102?")
    screen.click("Apply")
    screen.click("Side by side")
    captions = words_of(screen, ".two-runs .caption")
    assert "model · turn 2, step 1" in captions and not any("turn 1" in it for it in captions)
    assert "kettle" in words_of(screen, ".two-runs ins") and "Hello" not in screen.text("content")
