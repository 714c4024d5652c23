"""A sentence stays only if its facts bear it out. Otherwise they speak for themselves."""

from contextlib import suppress

import pytest

from tests.support.graphs import chain
from workbench.pipelines.grounding import grounded

SOUND = "The mills employ 5,227 workers."


def facts(*claims):
    return [{"id": n, "claim": c, "quote": c, "source": "a"} for n, c in enumerate(claims, 1)]


@pytest.mark.parametrize(
    ("claim", "sentence"),
    [
        ("The price fell to $7.10 in 2031.", "The price rose to $7.10 in 2031."),
        ("The price fell to $7.10 in 2031.", "The price fell to $7.20 in 2031."),
        ("Sales reached $412 million in 2031.", "Sales reached $412 billion in 2031."),
        ("Northloom is the third producer, with 17%.", "Tidewell is the third producer, with 17%."),
        ("Northloom holds 17% of the market.", "Northloom holds 17% of the Japanese market."),
        ("Farms use the deep rope method.", "Farms avoid the deep rope method."),
        ("Exports earned $156 million.", "Exports earned $156 million, a triumph of wise policy."),
    ],
)
def test_a_sentence_that_strays_gives_way_to_its_fact(claim, sentence):
    text = grounded(f"{SOUND} {sentence}", facts(SOUND, claim), "kelp")
    assert text == f"{SOUND[:-1]} [1]. {claim[:-1]} [2]."


def test_a_chinese_sentence_that_swaps_a_word_gives_way_to_its_fact():
    known = facts("各工厂全年共出货58000吨。", "2031年，海藻纤维销售额达到4.12亿美元。")
    draft = "各工厂全年共出货58000吨。2031年，海藻纤维出口达到4.12亿美元。"
    assert grounded(draft, known, "海藻纤维出口") == (
        "各工厂全年共出货58000吨[1]。2031年，海藻纤维销售额达到4.12亿美元[2]。"
    )


@pytest.mark.parametrize(
    ("claim", "sentence"),
    [
        ("Kelp sales rose 12 per cent.", "Kelp sales rose 12%."),
        ("Exports earned $156 million in 2031.", "In 2031, exports earned $156 million."),
        ("The mill, which is new, employs 310 people.", "The new mill employs 310 people."),
    ],
)
def test_a_sentence_that_only_rearranges_its_fact_is_kept(claim, sentence):
    assert grounded(sentence, facts(claim), "kelp") == f"{sentence[:-1]} [1]."


def test_only_a_summary_may_join_the_figures_of_two_facts():
    known = facts("Tidewell holds 36% of the market.", "Tidewell had revenue of $148 million.")
    joined = "Tidewell holds 36% of the market and had revenue of $148 million."
    assert grounded(joined, known, "Tidewell", summary=True) == f"{joined[:-1]} [1][2]."
    with pytest.raises(ValueError, match="Keep the figures of different facts apart"):
        grounded(joined, known, "Tidewell")


@pytest.mark.parametrize(("before", "action"), [("", "refused"), (SOUND, "dropped")])
def test_a_guards_reason_has_the_words_at_fault_however_late_they_come(bench, before, action):
    claim = "Tidewell Mills opened its second mill at Port Selka on Monday morning"
    added = "marking a {significant} expansion despite widespread doubts."

    def check(state):
        with suppress(ValueError):
            grounded(f"{before} {claim}, {added}", facts(SOUND, f"{claim}."), "Tidewell")

    guards = bench.debug(chain(check), {"topic": "Tidewell"}).resume().guards
    assert guards.action.item() == f"{action} sentence" and added in guards.reason.item()
