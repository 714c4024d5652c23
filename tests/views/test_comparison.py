"""The experiment view and its plots."""

import re
import threading
from itertools import combinations

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from matplotlib.text import Text

import workbench as wb
from tests.support import sorting
from tests.support.experiments import answering, questions
from tests.support.graphs import chain, writer
from tests.support.shops import approve, clerk
from tests.support.views import Screen
from workbench.views.experiment import choices
from workbench.views.experiment.comparison import TABS, Comparison


def shown(view):
    return [int(case) for case in re.findall(r'data-case="(\d+)"', view.content.html)]


def words(view):
    return " ".join(
        re.sub(r"<style>.*?</style>|<[^>]+>", " ", view.content.html, flags=re.S).split()
    )


def marks(view, element):
    return re.findall(rf"<{element} [^>]*>(.*?)</{element}>", view.content.html, flags=re.S)


def offered(view, act):
    return re.findall(rf'data-act="{act}" data-arg="([^"]*)"', view.content.html)


def test_filters_lead_to_the_broken_fixed_wrong_and_failed_cases(bench):
    view = Comparison(sorting.compare(bench))
    for kind, cases in {
        "broken": [2, 4],
        "fixed": [1],
        "wrong": [1, 2, 3, 4],
        "failed": [4],
    }.items():
        view.on_filter(kind)
        assert sorted(shown(view)) == cases
    assert "no label fits" in words(view)
    view.on_filter("all")
    first_page = shown(view)
    view.on_page(*offered(view, "page"))
    assert sorted(first_page + shown(view)) == list(range(6))


def test_a_case_shows_what_was_expected_beside_each_answer_and_its_reasons(bench):
    view = Comparison(sorting.compare(bench))
    view.on_filter("fixed")
    assert re.search(
        "Case 1 text 我的快递丢了 Expected category 配送 first right: no .* short: 7 letters "
        "category billing .* second right: yes · fixed .* short: 2 letters category 配送",
        words(view),
    )
    assert (marks(view, "ins"), marks(view, "del")) == (["配送"], ["billing"])


@pytest.mark.parametrize("labels", [3, 11, 20])
def test_the_commonest_mistakes_come_first(bench, labels):
    expected = [*range(labels), 2, 2]
    cases = [{"topic": f"t{at}", "report": f"label {n}"} for at, n in enumerate(expected)]
    graph = chain(("a", lambda state: {"report": "label 0"}))
    scorers = {"right": wb.scorers.exact_label("report")}
    view = Comparison(bench.compare(graph, cases, variants={"a": wb.Variant()}, scorers=scorers))
    assert "gave a label 2 → label 0 3 cases label 1 → label 0 1 case" in words(view)
    _, *mistakes = offered(view, "filter")
    assert len(mistakes) == labels - 1
    view.on_filter(mistakes[0])
    assert shown(view) == [2, labels, labels + 1]


def passing(bench, scorers=None, **arms):
    """Each arm passes the questions that it lists, of twenty."""
    cases = [{"topic": str(n)} for n in range(20)]
    graphs = {
        name: chain(("a", lambda state, own=own: {"report": str(int(state["topic"]) in own)}))
        for name, own in arms.items()
    }
    scorers = {"right": lambda output, case: output["report"] == "True", **(scorers or {})}
    return bench.compare(graphs["old"], cases, variants=graphs, scorers=scorers)


def test_it_opens_on_the_winner_and_what_it_fixed_and_broke(bench):
    view = Comparison(passing(bench, old=range(5), some=range(14), new=range(1, 20)))
    assert re.search(
        r"Rate blind “new” wins by 70 points It beats “old” on the score “right”, over 20 cases\. "
        r"So does “some”, .* 25% → 95% 95% interval of the change \+\d+ to \+\d+ points "
        r".* 15 fixed · 1 broken",
        words(view),
    )
    view.on_filter(offered(view, "filter")[1])
    assert shown(view) == [0]


def test_the_answer_names_a_winning_baseline_and_a_winners_losses(bench):
    assert "Keep “old”: “new” is worse by 75 points" in words(
        Comparison(passing(bench, old=range(15), new=()))
    )
    wary = {"wary": lambda output, case: output["report"] == "False"}
    view = Comparison(passing(bench, wary, old=(), new=range(15)))
    assert "“new” wins by 75 points on “right”, but loses on “wary”" in words(view)


@pytest.mark.parametrize(
    ("arms", "why"),
    [
        ({"new": range(10)}, "5 differing cases are too few to rule out luck"),
        ({"new": range(11), "other": range(4)}, "among 2 comparisons one such lead can be luck"),
    ],
)
def test_an_interval_that_clears_zero_with_no_winner_is_explained(bench, arms, why):
    experiment = passing(bench, old=range(5), **arms)
    assert experiment.comparisons.low[0] > 0
    answer = words(Comparison(experiment)).partition("95% interval")[0]
    assert "No clear winner “new” leads by" in answer
    assert why in answer and f"The interval clears zero, but {why}." in experiment.verdict


def test_an_unchecked_judge_is_said_beside_the_answer(bench):
    def judged(output, case):
        return True

    judged.judge = True
    view = Comparison(passing(bench, {"judged": judged}, old=(), new=range(15)))
    assert "The judge of judged is unchecked" in words(view).partition("Variants")[0]


def test_a_number_has_one_form_and_a_unit(bench):
    bench.prices = {"stand-in": (0.1, 0.2)}
    variants = {"a": wb.Variant(), "b": wb.Variant(replace={"write": {"briefly": "at length"}})}
    scorers = {"right": lambda output, case: case["topic"] < "5", "never": lambda o, c: None}
    cases = [{"topic": str(n)} for n in range(8)]
    experiment = bench.compare(writer(), cases, variants=variants, scorers=scorers)
    page = experiment.export("a.html").read_text(encoding="utf-8")
    text = " ".join(re.sub(r"<(style|script).*?</\1>|<[^>]+>", " ", page, flags=re.S).split())
    assert re.search(r"Graph \w+ · stand-in · \d{4}-\d\d-\d\d", text)
    assert "62% → 62%" in text and "completed 8 of 8 runs" in text
    assert re.search(r"cost of 1,000 runs, at your prices 0\.\d+", text)
    assert re.search(r"tokens per run [\d.]+ → [\d.]+ “b” uses \d+% more", text)
    assert not re.search(r"0\.625|\de-\d|\bnan\b|NaN|&lt;NA|\w_\w", text)


def test_a_variant_is_a_diff_of_what_it_sent_and_not_of_what_followed(bench):
    swaps = {"collect": {"fact 0": "one truth"}, "write": {"briefly": "well"}}
    variants = {"a": wb.Variant(), "b": wb.Variant(replace={"collect": swaps["collect"]})}
    view = Comparison(bench.compare(writer(), [{"topic": "coal"}], variants=variants))
    assert "What “collect” sent, in case 0 user: fact 0 on coal" in words(view)
    assert (marks(view, "del"), marks(view, "ins")) == (["fact 0"], ["one truth"])
    variants["b"] = wb.Variant(replace=swaps)
    view = Comparison(bench.compare(writer(), [{"topic": "coal"}], variants=variants))
    assert "well" in marks(view, "ins")


def test_a_case_shows_the_field_that_a_scorer_read_and_marks_it_unless_blind(bench):
    def saying(report):
        return chain(("a", lambda state: {"facts": ["noise"], "report": report}))

    arms = {"a": saying("Refund 12 euros"), "b": saying("Refund 120 euros")}
    scorers = {"short": lambda output, case: len(output["report"]) < 16}
    view = Comparison(bench.compare(arms["a"], [{"topic": "x"}], variants=arms, scorers=scorers))
    view.on_tab("Cases")
    assert "report Refund 120 euros other fields facts noise" in words(view)
    assert (marks(view, "del"), marks(view, "ins")) == (["120"], ["12"])  # The loser's are red.
    view.on_open(view.experiment.run("b", 0).id)
    assert (marks(view, "del"), marks(view, "ins")) == (["120"], ["12"])
    for tab in ("Choose blind", "Rate blind"):
        view.on_tab(tab)
        assert "Refund" in words(view) and not marks(view, "del") + marks(view, "ins")


def test_a_conversation_opens_at_the_turn_that_parts(bench):
    def replying(first):
        def reply(state):
            return {"messages": [AIMessage("Bye" if state["messages"][1:] else first)]}

        return chain(("reply", reply), state=MessagesState)

    arms = {"a": replying("Good day"), "b": replying("Good night")}
    experiment = bench.compare(arms["a"], [{"turns": ["Hi", "Thanks"]}], variants=arms)
    view = Comparison(experiment)
    view.on_open(experiment.run("b", 0).id)
    assert (marks(view, "del"), marks(view, "ins")) == (["day"], ["night"])
    assert view.debugger.run.state["messages"][-1].text == "Good night"


def test_a_case_opens_inside_a_subgraph_where_it_parts_and_back_returns_to_it(bench):
    def nested(fact):
        inner = chain(("same", lambda _: {"report": "x"}), ("find", lambda _: {"report": fact}))
        return chain(("start", lambda _: {}), ("research", inner), ("end", lambda _: {}))

    arms = {"a": nested("It is coal"), "b": nested("It is kelp")}
    experiment = bench.compare(arms["a"], [{"topic": str(n)} for n in range(7)], variants=arms)
    view = Comparison(experiment)
    view.on_tab("Cases")
    view.on_page("5")
    view.on_open(experiment.run("b", 6).id)
    assert "parts from a at research/find , step 2 b a report: It is kelp" in words(view)
    assert "On screen:" in view.debugger.widget.slot_sides
    assert view.debugger.showing.at == 2
    assert "Inside, after <b>research/find</b>" in view.debugger.widget.slot_content
    view.on_tab("Cases")
    assert shown(view) == [5, 6]
    assert re.findall(r'data-case="(\d+)" data-reveal', view.content.html) == ["6"]


def test_the_verdict_says_what_the_variants_were_and_keeps_every_score(bench):
    variants = {"a": wb.Variant(), "b": wb.Variant(replace={"write": {"briefly": "**well**"}})}
    scorers = {f"score_{n}": lambda output, case, n=n: n + 0.5 for n in range(14)}
    case = {"topic": "x"} | {f"column_{n}": f"cell {n}" for n in range(40)}
    view = Comparison(bench.compare(writer(), [case], variants=variants, scorers=scorers))
    assert "write old briefly new **well**" in words(view)
    assert "score_13 13.5 13.5 +0" in words(view)
    view.on_tab("Cases")
    assert all(f"column_{n} cell {n}" in words(view) for n in range(40))


def test_rating_is_blind_and_asks_once_for_equal_outputs(bench):
    view = Comparison(experiment := sorting.compare(bench))
    view.on_tab("Rate blind")
    asked = 0
    while scale := offered(view, "rate"):
        assert "first" not in words(view) and "second" not in words(view)
        view.on_rate(scale[3])
        asked += 1
    assert asked == 9
    assert bench.experiment(experiment.id).results.rating.tolist() == [4] * 12


def test_choosing_is_blind_skips_equal_outputs_and_can_be_undone(bench):
    view = Comparison(experiment := sorting.compare(bench))
    view.on_tab("Choose blind")
    first = offered(view, "choose")
    view.on_choose(first[1])
    view.on_undo("")
    assert offered(view, "choose") == first
    made = 0
    while buttons := offered(view, "choose"):
        assert not {"first", "second"} & set(re.findall(r"\w+", words(view)))
        is_left = buttons[0].split()[0] in set(experiment.results.query("variant == 'second'").run)
        view.on_choose(buttons[0 if is_left else 2])
        made += 1
    assert made == 3
    assert "('second' 3, 'first' 0, 3 ties)" in bench.experiment(experiment.id).verdict


def test_the_sides_of_a_choice_are_in_random_order(bench):
    arms = {"a": answering(str), "b": answering(lambda question: f"{question}!")}
    experiment = bench.compare(arms["a"], questions(30), variants=arms)
    pairs = choices.waiting(Comparison(experiment).report)
    assert {left.variant for left, _ in pairs} == {"a", "b"}
    assert [left.case for left, _ in pairs] != list(range(30))


def test_marks_and_ratings_break_and_fix_no_case(bench):
    view = Comparison(experiment := sorting.compare(bench))
    before = dict(view.report.filters.by_key)
    view.on_tab("Cases")
    for variant, right in (("first", 1), ("second", 0)):
        view.on_mark(f"{experiment.run(variant, 1).id} {right}")
        experiment.rate(variant, 1, 1 + 4 * right)
    view.on_tab("Cases")
    assert "marked wrong" in words(view)
    for kind in ("broken", "fixed", "wrong"):
        assert view.report.filters.by_key[kind] == before[kind]
    view.on_mark(f"{experiment.run('second', 1).id} 0")
    assert "marked wrong" not in words(view)
    view.on_tab("Verdict")
    assert "your marks 100%" in words(view)


def test_the_tools_are_tabled_by_variant_and_listed_by_case(bench, ollama, shop):
    ollama.script, bench.allow = clerk, ["get_order"]
    bench.stubs = {"refund": lambda **_: "Refunded."}
    generous = wb.Variant(replace={"model": {"Be brief.": "Be generous."}})
    experiment = bench.compare(
        shop.graph,
        [{"turns": [hello, "Where is 101?"], "calls": ["get_order"]} for hello in ("Hi", "Hey")],
        variants={"now": wb.Variant(), "generous": generous},
        scorers={"tools": wb.scorers.tool_calls()},
        answers=approve,
    )
    view = Comparison(experiment)
    assert "get_order 2 calls · refund · 2 calls" in words(view)
    assert "commonest mistake on tools none refund(order=101) · 2 times" in words(view)
    view.on_tab("Cases")
    assert "tool calls get_order(order=101)" in words(view)


def test_a_rating_can_be_given_again(bench):
    view = Comparison(experiment := sorting.compare(bench))
    view.on_tab("Rate blind")
    scale = offered(view, "rate")
    view.on_rate(scale[0])
    view.on_back("")
    assert offered(view, "rate") == scale
    view.on_rate(scale[4])
    assert set(experiment.results.rating.dropna()) == {5}


def test_the_view_keeps_what_was_scored_when_the_run_is_edited(bench):
    experiment = sorting.compare(bench)
    experiment.run("second", 1).edit({"category": "changed later"})
    view = Comparison(experiment)
    view.on_filter("fixed")
    assert shown(view) == [1] and "changed later" not in words(view)


def test_an_edit_from_cases_goes_to_a_fork(bench):
    view = Comparison(experiment := sorting.compare(bench))
    run = experiment.run("second", 1)
    view.on_open(run.id)
    screen = Screen(run)
    screen.view = view.debugger
    screen.send("edit", "category")
    screen.type("category", "mine")
    screen.click("Apply")
    assert (view.debugger.run.state["category"], run.state["category"]) == ("mine", "配送")


def blamed(view, run):
    with view._lock:  # The job is forgotten once it ends.
        view.on_blame(run)
        return view.blaming


def test_a_lost_case_has_a_button_that_names_the_step(bench):
    view = Comparison(experiment := sorting.compare(bench))
    view.on_filter("all")
    lost = [experiment.run("second", case).id for case in (2, 4)]
    assert set(offered(view, "blame")) == set(lost)
    job = blamed(view, lost[0])
    job.thread.join()
    assert (job.result.step, job.result.node) == (1, "sort")
    assert view.debugger.run.id == job.result.proof.id

    reopened = Comparison(bench.experiment(experiment.id, sorting.sorter()))
    blamed(reopened, lost[0]).thread.join()
    assert "Give them again" in words(reopened)


def test_a_blame_can_be_stopped(bench):
    view, release = Comparison(experiment := sorting.compare(bench)), threading.Event()
    right = experiment.scorers["right"]
    experiment.scorers = {"right": lambda output, case: release.wait() and right(output, case)}
    job = blamed(view, experiment.run("second", 2).id)
    assert "Blaming second on case 2" in words(view)
    view.on_tab("Cases")
    release.set()
    job.thread.join()
    assert job.result.proof is None
    assert view.debugger is None and shown(view)


def test_a_chat_shows_what_was_added_and_another_graph_is_described(bench):
    def replying(name):
        return chain(
            (name, lambda _: {"messages": [AIMessage(f"By {name}.")]}), state=MessagesState
        )

    variants = {"a": wb.Variant(), "b": replying("new")}
    view = Comparison(bench.compare(replying("old"), [{"messages": "Hello"}], variants=variants))
    assert "Another graph: node &#x27;old&#x27; is gone" in words(view)
    view.on_tab("Cases")
    assert words(view).count("Hello") == 1
    assert "added to messages ai By new ." in words(view)


def test_long_names_stay_inside_the_plots_and_apart(bench):
    names = [f"a_long_name_for_a_prompt_that_differs_at_the_end_{n}" for n in range(4)]
    variants = {name: wb.Variant(options={"seed": n}) for n, name in enumerate(names)}
    scorers = {f"a scorer with a name of some length {n}": lambda o, c: True for n in range(3)}
    cases = [{"topic": "x"}, {"topic": "y"}]
    figure = bench.compare(writer(), cases, variants=variants, scorers=scorers).plot()
    figure.draw_without_rendering()
    labels = [text for text in figure.findobj(Text) if "long" in text.get_text()]
    boxes = [label.get_window_extent() for label in labels if label.get_visible()]
    assert len(boxes) > len(names)
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert min(axes.bbox.width for axes in figure.axes) > figure.bbox.width / 4


def test_an_experiment_with_no_finished_run_still_shows(bench, monkeypatch):
    experiment = sorting.compare(bench)
    monkeypatch.setattr(type(bench._registry.store.trials), "of", lambda *_: [])
    experiment = bench.experiment(experiment.id)
    assert experiment.results.empty
    view = Comparison(experiment)
    for tab in TABS:
        view.on_tab(tab)
        assert "notice failed" not in view.content.html
    assert "Variants" in experiment.export("a.html").read_text(encoding="utf-8")
