"""An edit converts the parts that are spelt as JSON, and leaves every other part alone."""

from datetime import date

import pytest
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage
from pydantic import BaseModel
from typing_extensions import TypedDict

import workbench as wb
from tests.support.graphs import chain

ODD = {1: date(2020, 1, 2), "pair": (1, 2)}


class Order(BaseModel):
    due: date
    extra: dict


class Shelf(TypedDict, total=False):
    docs: list[Document]
    orders: dict[int, Order | None]
    said: list


@pytest.fixture
def run(bench):
    return bench.debug(chain(("a", lambda s: {}), state=Shelf), {"said": [HumanMessage("hi")]})


def test_a_document_spelt_as_a_dict_leaves_the_other_documents_as_they_were(run):
    kept = Document("kept", metadata=ODD)
    docs = run.edit({"docs": [kept, {"page_content": "new"}]}).state["docs"]
    assert docs == [kept, Document("new")]


def test_a_date_spelt_as_text_leaves_its_neighbours_as_they_were(run):
    orders = run.edit({"orders": {1: {"due": "2021-03-04", "extra": ODD}, 2: None}}).state["orders"]
    assert orders == {1: Order(due=date(2021, 3, 4), extra=ODD), 2: None}


def test_a_part_that_cannot_be_converted_is_refused_by_its_place(run):
    with pytest.raises(wb.WorkbenchError, match=r"'docs' takes list\[Document\].*at \[1\]"):
        run.edit({"docs": [Document("fine"), 3]})


def test_messages_in_a_plain_list_are_given_no_ids(run):
    said = run.edit({"said": [*run.state["said"], {"role": "user", "content": "more"}]}).state[
        "said"
    ]
    assert said == [HumanMessage("hi"), HumanMessage("more")]
