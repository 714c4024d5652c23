"""The editor changes what was typed in, and nothing else."""

import copy
import dataclasses
import re
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple, TypedDict
from zoneinfo import ZoneInfo

import pytest
from bs4 import BeautifulSoup
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import MessagesState
from pydantic import BaseModel, Field

import workbench as wb
from tests.support.graphs import chain, writer
from tests.support.shapes import SHAPES
from tests.support.views import Screen
from workbench.views.debugger.editing.editors import Editor


class Colour(Enum):
    red = 1
    blue = 2


class Box(BaseModel, frozen=True):
    first: Any
    second: Any = None


@dataclasses.dataclass(frozen=True)
class Record:
    first: Any
    second: Any


class Couple(NamedTuple):
    first: Any
    second: Any


class Account(BaseModel):
    opened: date
    balance: float = Field(ge=0)
    heir: "Account | None" = None


class Anything(TypedDict):
    value: Any


class Retrieval(TypedDict, total=False):
    docs: list[Document]
    account: Account
    titles: list[str]


PARIS = datetime(2031, 7, 1, 9, tzinfo=ZoneInfo("Europe/Paris"))
ODD = [10**5000, "\ud800", "a\r\nb", "\nx", datetime.max, PARIS, Colour.red, frozenset({1, "1"})]
leaves = st.one_of(
    st.sampled_from(range(len(ODD))).map(lambda n: ODD[n]),
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4),
    st.dates() | st.uuids() | st.binary(max_size=3) | st.decimals(allow_nan=False),
)
TARGET = "the leaf to change"


def containers(first, second):
    keys = st.sampled_from([(1, "1"), ("a", (1, 2)), (date(2030, 1, 1), None)])
    makers = [
        *(lambda a, b, kind=kind: kind([a, b]) for kind in (list, tuple, deque)),
        lambda a, b: Box(first=a, second=b),
        lambda a, b: Document("text", id="1", metadata={"a": a, "b": b}),
        lambda a, b: AIMessage("", tool_calls=[{"name": "f", "id": "1", "args": {"a": a, "b": b}}]),
        Record,
        Couple,
    ]
    mappings = [dict, OrderedDict, lambda pairs: defaultdict(list, pairs)]
    return st.builds(lambda make, a, b: make(a, b), st.sampled_from(makers), first, second) | (
        st.builds(
            lambda make, keys, a, b: make(zip(keys, (a, b), strict=True)),
            *(st.sampled_from(mappings), keys, first, second),
        )
    )


others = st.recursive(leaves, lambda inner: containers(inner, inner), max_leaves=3)
states = st.recursive(
    st.just(TARGET),
    lambda inner: containers(inner, others) | containers(others, inner),
    max_leaves=4,
)


def anatomy(value):
    """Every container's type, and every leaf with its type, found without the editor's code."""
    if isinstance(value, BaseModel | Record):
        parts = list(vars(value).items())
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, list | tuple | deque):
        parts = list(value)
    else:
        return [(type(value), value, getattr(value, "tzinfo", None))]
    return [type(value), *(each for part in parts for each in anatomy(part))]


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(state=states)
def test_changing_one_leaf_leaves_every_other_equal_and_of_the_same_type(bench, state):
    run = bench.debug(chain(("idle", lambda s: {}), state=Anything), {"value": state})
    screen = Screen(run)
    screen.send("edit", "value")
    for box in screen.select(".editor textarea[name*=leaf]"):  # The others are retyped as shown.
        screen.typed[box["name"]] = box.text[1:].replace(TARGET, "changed")
    screen.click("Apply")
    expected = [
        (str, "changed", None) if each == (str, TARGET, None) else each for each in anatomy(state)
    ]
    assert anatomy(run.state["value"]) == expected
    screen.view.close()


@pytest.mark.parametrize(
    ("old", "typed", "new"),
    [
        (1.5, "2", 2.0),
        (1, "2", 2),
        (None, '{"a": 1}', {"a": 1}),
        (True, "false", False),
        (Decimal("1.10"), "2.50", Decimal("2.50")),
        (date(2030, 1, 1), "2031-02-03", date(2031, 2, 3)),
        (PARIS, "2031-07-02T09:00:00+02:00", PARIS.replace(day=2)),
        (PARIS, "2031-07-02T09:00:00Z", datetime(2031, 7, 2, 9, tzinfo=UTC)),
        (Colour.red, "blue", Colour.blue),
        ("a\r\nb", '"a\\r\\nc"', "a\r\nc"),
    ],
)
def test_an_edited_leaf_keeps_its_own_type(old, typed, new):
    editor = Editor(value := {"leaf": old}, "value")
    before = copy.deepcopy(value)
    name = BeautifulSoup(editor.html(), "html.parser").select_one("[name]")["name"]
    assert anatomy(editor.read({name: typed})["leaf"]) == anatomy(new)
    assert value == before


@pytest.fixture
def retrieval(bench):
    docs = [Document(f"text {n}", metadata={"seen": date(2030, 1, n), n: n}) for n in (1, 2, 3)]
    read = ("read", lambda s: {"titles": [doc.page_content for doc in s["docs"]]})
    account = Account(opened=date(2030, 1, 1), balance=5)
    return Screen(bench.debug(chain(read, state=Retrieval), {"docs": docs, "account": account}))


def test_removing_and_adding_items_leaves_the_others_as_they_were(retrieval):
    before = retrieval.run.state["docs"]
    retrieval.send("edit", "docs")
    retrieval.type("docs[2].page_content", "typed first")
    retrieval.click("Remove docs[0]")
    retrieval.click("Add to docs")
    retrieval.type("docs[2].page_content", "added")
    retrieval.click("Apply")
    assert anatomy(retrieval.run.state["docs"][0]) == anatomy(before[1])
    assert retrieval.run.resume().output["titles"] == ["text 2", "typed first", "added"]


def test_a_pydantic_field_is_checked_and_stays_a_model(retrieval):
    retrieval.send("edit", "account")
    for label, wrong, right, complaint in (
        ("account.balance", "-1", "7", "Account is not valid: balance"),
        ("account.opened", "soon", "2030-01-01", "account.opened: That is not a date"),
    ):
        retrieval.type(label, wrong)
        retrieval.click("Apply")
        assert complaint in retrieval.text("verdict")
        retrieval.type(label, right)
    retrieval.type("account.heir", '{"opened": "2040-01-01", "balance": 1}')
    retrieval.click("Apply")
    heir = Account(opened=date(2040, 1, 1), balance=1)
    assert retrieval.run.state["account"] == Account(opened=date(2030, 1, 1), balance=7, heir=heir)


def test_editing_a_message_keeps_its_image_and_reasoning(bench):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    thought = {"type": "reasoning", "reasoning": "hm"}
    chat = [
        HumanMessage([{"type": "text", "text": "What is it?"}, image]),
        AIMessage([thought, {"type": "text", "text": "A cat."}], additional_kwargs={"k": 1}),
    ]
    screen = Screen(
        bench.debug(chain(("idle", lambda s: {}), state=MessagesState), {"messages": chat})
    )
    expected = screen.run.state["messages"]
    screen.send("edit", "messages")
    screen.type("messages[0].content[0]['text']", "Who?")
    screen.type("messages[1].content[1]['text']", "Tom.")
    screen.click("Add to messages")
    screen.type("messages[2].role", "system")
    screen.type("messages[2].content", "Be brief.")
    screen.click("Apply")
    expected[0].content[0]["text"], expected[1].content[1]["text"] = "Who?", "Tom."
    *kept, added = screen.run.state["messages"]
    assert (kept, added.type, added.content) == (expected, "system", "Be brief.")


def test_a_tool_calls_arguments_can_be_edited_and_its_removal_is_noticed(bench):
    screen = Screen(bench.debug(*SHAPES["langchain_agent"](Counter())).resume())
    screen.send("edit", "messages")
    screen.type("messages[1].tool_calls[0]['args']['a']", "40")
    screen.click("Apply")
    assert screen.run.state["messages"][1].tool_calls[0]["args"]["a"] == 40
    screen.send("edit", "messages")
    screen.click("Remove messages[1]")
    assert "lost its call" in screen.text("verdict")


def test_any_item_of_a_long_list_can_be_reached_and_plain_data_can_be_pasted(bench):
    screen = Screen(bench.debug(writer(), {"topic": "", "facts": [str(n) for n in range(50)]}))
    screen.send("edit", "facts")
    screen.click("… 30 more …")
    screen.type("facts[25]", "middle")
    screen.click("Edit as JSON")
    screen.type("facts", screen.value("facts").replace('"0"', '"first"'))
    screen.click("Apply")
    assert screen.run.state["facts"][::25] == ["first", "middle"]


def test_a_value_that_contains_itself_leaves_the_view_usable(bench):
    loop = []
    loop.append(loop)
    with pytest.warns(wb.WorkbenchWarning, match="cannot be stored"):
        run = bench.debug(chain(("idle", lambda s: {}), state=Anything), {"value": loop})
    screen = Screen(run)
    screen.send("edit", "value")
    screen.click("Tokens")
    assert "No model has been called" in screen.text("content")


def test_json_is_not_offered_where_it_would_change_types(retrieval):
    retrieval.send("edit", "docs")
    assert "Edit as JSON" not in retrieval.text("form")


def test_a_member_of_a_set_is_removed_although_typing_has_moved_it(bench):
    screen = Screen(
        bench.debug(chain(("idle", lambda s: {}), state=Anything), {"value": set("abc")})
    )
    screen.send("edit", "value")
    screen.type("value['a']", "z")
    screen.click("Remove value['b']")
    screen.click("Apply")
    assert screen.run.state["value"] == {"z", "c"}


def test_a_payload_is_edited(bench):
    screen = Screen(bench.debug(*SHAPES["send"](Counter())).step())
    screen.click("Tasks")
    screen.click("Edit payload")
    screen.type("payload['n']", "7")
    screen.click("Apply")
    assert screen.run.resume().output["log"][1] == 14


def test_editing_the_past_forks_and_the_form_outlasts_a_click_in_the_timeline(bench):
    screen = Screen(run := bench.debug(writer(), {"topic": "coal"}).resume())
    screen.click("1 collect")
    screen.send("edit", "topic")
    screen.type("topic", "oil")
    screen.click("3 write")
    screen.click("Apply")
    assert (screen.run.state["topic"], screen.run.next) == ("oil", ("collect",))
    assert run.state["topic"] == "coal"


def test_a_form_that_the_run_has_left_behind_changes_nothing(bench):
    screen = Screen(run := bench.debug(writer(), {"topic": "coal"}).step())
    screen.send("edit", "facts")
    screen.click("Step")
    screen.click("Apply")
    assert "moved on" in screen.text("verdict")
    assert len(run.state["facts"]) == 2


def test_a_form_left_open_across_a_fork_writes_to_the_fork(bench):
    screen = Screen(run := bench.debug(writer(), {"topic": "coal"}).step())
    screen.send("edit", "topic")
    screen.type("topic", "oil")
    screen.click("Fork")
    fork = screen.run
    screen.click("Apply")
    assert (run.state["topic"], fork.state["topic"]) == ("coal", "oil")


def test_a_payloads_form_left_open_across_a_fork_writes_to_the_fork(bench):
    screen = Screen(run := bench.debug(*SHAPES["send"](Counter())).step())
    screen.click("Tasks")
    screen.click("Edit payload")
    screen.type("payload['n']", "7")
    screen.click("Fork")
    screen.click("Apply")
    assert screen.run.resume().output["log"][1] == 14 != run.resume().output["log"][1]


def test_a_finished_run_is_never_rewritten(bench):
    screen = Screen(run := bench.debug(writer(), {"topic": "coal"}).resume())
    screen.send("edit", "topic")
    screen.type("topic", "oil")
    screen.click("Apply")
    assert (run.state["topic"], screen.run.state["topic"]) == ("coal", "oil")


class Person(BaseModel):
    age: int = 30
    nickname: str | None = None


class Form(TypedDict):
    person: Person
    note: str | None
    counts: dict[str, int]


@pytest.mark.parametrize(
    ("label", "typed", "stored"),
    [
        ("person.age", '"31"', Person(age=31)),
        ("person.nickname", "Big Al", Person(nickname="Big Al")),
        ("person.nickname", "7", Person(nickname="7")),
        ("note", "plain words", "plain words"),
        ("counts['a']", '"2"', {"a": 2}),
    ],
)
def test_what_is_typed_takes_the_declared_type(bench, label, typed, stored):
    given = {"person": Person(), "note": None, "counts": {"a": 1}}
    screen = Screen(bench.debug(chain(("idle", lambda s: {}), state=Form), given))
    field = re.match(r"\w+", label)[0]
    screen.send("edit", field)
    screen.type(label, typed)
    screen.click("Apply")
    assert screen.run.state[field] == stored


def test_an_added_document_does_not_take_the_id_of_the_last(bench):
    given = {"value": [Document("one", id="1")]}
    screen = Screen(bench.debug(chain(("idle", lambda s: {}), state=Anything), given))
    screen.send("edit", "value")
    screen.click("Add to value")
    screen.type("value[1].page_content", "two")
    screen.click("Apply")
    assert screen.run.state["value"] == [Document("one", id="1"), Document("two")]
