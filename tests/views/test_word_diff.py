"""The marks on the words in which two texts differ."""

import random
import re

import pytest

from tests.support.views import parsed, words_of
from workbench.views.word_diff import by_message, inline, marked


def inside(element, html):
    return re.findall(rf"<{element}[^>]*>(.*?)</{element}>", str(html), flags=re.S)


@pytest.mark.parametrize(
    ("old", "new", "gone", "added"),
    [
        ("Refund 12 euros today.", "Refund 120 euros today.", ["12"], ["120"]),
        ("Write briefly now.", "Write at some length now.", ["briefly"], ["at some length"]),
        ("a red car here", "a blue van here", ["red car"], ["blue van"]),
        ("我的快递丢了", "我的钱包丢了", ["快递"], ["钱包"]),
        ("card_was_lost", "card_was_stolen", ["lost"], ["stolen"]),
        ("same", "same", [], []),
        ("", "<b>", [], ["&lt;b&gt;"]),
    ],
)
def test_only_the_words_that_differ_are_marked(old, new, gone, added):
    before, after = marked(old, new)
    assert (inside("del", before), inside("ins", after)) == (gone, added)
    assert (inside("del", inline(old, new)), inside("ins", inline(old, new))) == (gone, added)


def test_marking_changes_neither_text():
    chance = random.Random(0)
    for _ in range(200):
        texts = ["".join(chance.choices("ab  \n.<快", k=chance.randrange(30))) for _ in range(2)]
        for text, html in zip(texts, marked(*texts), strict=True):
            assert re.sub("<[^>]+>", "", str(html)).replace("&lt;", "<") == text


def test_one_text_keeps_only_what_is_near_a_change():
    rules = " ".join(f"rule{n}" for n in range(2_000))
    shown = inline(f"{rules} Be brief.", f"{rules} Be kind.")
    assert inside("ins", shown) == ["kind"]
    assert "rule1999" in shown and "rule1000" not in shown


def test_added_messages_are_marked_whole_and_many_are_folded():
    asked, examples = "user: Sort this: a", [f"user: Sort this: {n}" for n in range(6)]
    page = parsed(by_message([asked], [*examples, asked]))
    assert words_of(page, "div ins") == [" ".join(examples[:2])]
    assert words_of(page, "details > span") == [" ".join(examples[2:])]
    assert words_of(page, "div")[-1] == asked
