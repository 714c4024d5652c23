"""A view reads only what is new in a run, and still sees all that a fresh reading does."""

from collections import Counter

import pytest

from tests.support.chats import LIMITLESS, chat
from tests.support.graphs import chain, model, writer
from tests.support.shapes import SHAPES
from tests.support.views import Screen
from workbench.history.glance import Glance
from workbench.store.events import Event


def journals(history):
    events = sorted(history.events(Event), key=lambda event: event.id)
    return history.executions(), history.executions(with_start=True), history.calls(), events


@pytest.mark.filterwarnings("ignore::workbench.WorkbenchWarning", "ignore:create_react_agent")
@pytest.mark.parametrize("name", SHAPES)
def test_a_glance_that_builds_on_the_last_misses_nothing(bench, name):
    run, glance = bench.debug(*SHAPES[name](Counter())), None
    while run.status == "paused":
        run.step(into=True).note(0, "A note on a step long past.")
        glance = Glance(run._history, glance)
        assert journals(glance) == journals(run._history)


LONG = "word " * 60


@pytest.mark.parametrize(
    "later",
    [
        [LONG, ["a]"], 'b " ]', {"c": [LONG]}],
        [LONG, ["a]", "b"]],
        [LONG, ["a, b]"]],
        [LONG, ["a]"]],
        [LONG],
        ["first", LONG, ["a]"]],
    ],
)
def test_the_next_version_of_a_list_is_read_as_it_is(bench, later):
    glance = Glance(bench.debug(writer(), {"topic": ""})._history)
    with glance.values.writing():
        refs = [glance.values.put(each, "field") for each in ([LONG, ["a]"]], later)]
    assert list(map(glance.items, refs)) == list(map(glance.values.items, refs))
    assert list(map(glance.size, refs)) == list(map(glance.values.size, refs))
    assert glance.read({"field": refs[1]}) == {"field": later}


def test_each_request_is_read_as_it_was_sent(bench, ollama):
    prompts = [[LONG, "a]"], [LONG, "a]", "b"], [LONG, "a, b]", "b"], [LONG], [LONG], [LONG, LONG]]
    llm = model()
    graph = chain(("ask", lambda state: {"count": len([llm.invoke(each) for each in prompts])}))
    glance = Glance(bench.debug(graph, {"topic": ""}).resume()._history)
    assert len(glance.calls()) == len(prompts)
    assert list(map(glance.request, glance.calls())) == [call.request for call in glance.calls()]


def test_it_reads_neither_old_steps_nor_old_items_again(bench, ollama):
    run = bench.debug(chat(9), {"messages": []}, config=LIMITLESS).step().step().step().step()
    first = Glance(run._history)
    oldest = first.items(first.refs(4)["messages"])[0]
    message = first.item(oldest)
    second = Glance(run.step().step()._history, first)
    assert len(second.calls()) == 3 and second.calls()[0] is first.calls()[0]
    assert second.item(oldest) is message


def test_a_long_conversation_has_chips_for_its_first_turn_and_those_nearby(bench):
    run = bench.debug(chain(("a", lambda state: {})), {"topic": ""}).resume()
    for _ in range(11):
        run = run.send({"topic": ""}).resume()
    chips = [each.text for each in Screen(run).select(".timeline > *")]
    assert chips == ["turn 1", "…", *(f"turn {n}" for n in range(4, 13)), "start", "1 a"]
