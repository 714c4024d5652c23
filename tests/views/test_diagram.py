from collections import Counter
from xml.etree import ElementTree

import pytest
from langgraph.graph import END, START, StateGraph

import workbench as wb
from tests.support.graphs import chain, writer
from tests.support.shapes import wired
from workbench.views.debugger.panels import Panels


def words(svg):
    return {each.text.strip() for each in ElementTree.fromstring(svg).iter() if each.text}


def test_a_diagram_labels_its_edges_and_saves_in_both_themes():
    for theme in ("light", "dark"):
        picture = wb.draw(writer(), theme=theme)
        assert {"collect", "too few", "enough"} <= words(picture.save("a.svg").read_text())
        assert picture.save("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["<b>", "a&amp;b", 'say "hi"\\', "\\N", "收集"])
def test_a_nodes_name_stays_text(name):
    assert name in words(wb.draw(chain((name, lambda s: {}))).svg)


def test_an_undeclared_route_is_unknown_until_it_is_taken(bench):
    graph = wired(Counter(), "START>a b>c").add_conditional_edges("a", lambda s: "b").compile()
    assert "?" in words(wb.draw(graph).svg)
    run = bench.debug(graph, {"n": 0})
    assert [Panels(run.step()).diagram(n).count("edge taken") for n in (1, 2)] == [2, 3]


def test_the_nodes_of_a_loop_are_drawn_in_the_order_in_which_they_run():
    inner = chain(("inner", lambda s: {}))
    graph = StateGraph(inner.builder.state_schema).add_node("last", lambda s: {})
    graph.add_node("middle", lambda s: {}).add_node("first", inner)
    graph.add_edge(START, "first").add_edge("first", "middle").add_edge("middle", "last")
    graph.add_conditional_edges("last", lambda s: END, ["first", END])
    texts = ElementTree.fromstring(wb.draw(graph.compile()).svg).findall(".//{*}text")
    order = [each.text for each in sorted(texts, key=lambda each: float(each.attrib["y"]))]
    assert order == ["start", "first", "inner", "middle", "last", "end"]
