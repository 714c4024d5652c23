"""Values at the edge of what Python holds come back exactly, or are named."""

import math
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from langchain_core.tools import tool

import workbench as wb
from tests.support.graphs import chain, model
from workbench.store.encoding.codec import Codec
from workbench.store.events import MemoryRead, ToolEvent
from workbench.store.records import Place

HUGE = 10**5000
NEW_YORK = ZoneInfo("America/New_York")
MOMENTS = {
    "the last": datetime.max,
    "the last in a zone": datetime.max.replace(tzinfo=NEW_YORK),
    "the first in a zone": datetime.min.replace(tzinfo=ZoneInfo("Asia/Shanghai")),
    "skipped by the clocks": datetime(2031, 3, 9, 2, 30, tzinfo=NEW_YORK),
    "repeated by the clocks": datetime(2031, 11, 2, 1, 30, fold=1, tzinfo=NEW_YORK),
    "a named offset": datetime(2031, 1, 1, tzinfo=timezone(timedelta(hours=5.5), "IST")),
    "a time of day": time(9, tzinfo=NEW_YORK),
    "a timestamp": pd.Timestamp("2031-07-01 12:00:00.000000001", tz=NEW_YORK),
    "a zone": NEW_YORK,
    "UTC": UTC,
}


class Box(TypedDict, total=False):
    value: Any


class Seasonal(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=1 + (3 < moment.month < 10))

    def dst(self, moment):
        return None


def holding(value):
    return chain(("a", lambda state: {"value": value}), state=Box)


@pytest.mark.parametrize("moment", MOMENTS.values(), ids=MOMENTS)
def test_a_time_keeps_its_zone(moment):
    again = Codec().loads(Codec().dumps(moment))
    assert (again, repr(again)) == (moment, repr(moment))


def test_a_zone_that_cannot_be_stored_is_named_and_its_instant_is_kept(bench):
    moment = datetime(2031, 7, 1, tzinfo=Seasonal())
    with pytest.warns(wb.WorkbenchWarning, match="'value' holds a Seasonal"):
        run = bench.debug(holding(moment), {"value": None}).resume()
    assert run.state["value"].tzinfo is moment.tzinfo
    with wb.Bench("bench.db") as again:
        assert again.open(run.id).state["value"] == moment


def test_odd_values_survive_a_restart_and_an_export(location):
    value = [HUGE, {-HUGE, 1}, {HUGE: "\ud800"}, "\0\udfff" * 200, *MOMENTS.values()]
    with wb.Bench(location) as bench:
        run = bench.debug(holding(value), {"value": HUGE}, name="\ud800").resume()
        run.export("run.db")
    with wb.Bench(location) as again, wb.Bench("theirs.db") as theirs:
        assert again.open(run.id).output == theirs.load("run.db").output == {"value": value}


def test_a_reply_that_a_database_refuses_as_text_is_kept_exactly(location, ollama):
    ollama.script = lambda request: "a \0 inside"
    graph = chain(("a", lambda state: {"value": model().invoke("go").content}), state=Box)
    with wb.Bench(location) as bench:
        run = bench.debug(graph, {"value": None}).resume()
        assert bench._store.calls.of(run.id)[0].reply == "a \0 inside"


def test_a_note_can_hold_what_json_cannot(location):
    itself = []
    itself.append(itself)
    with wb.Bench(location) as bench:
        events = bench._store.events
        events.add(Place("run", 1), MemoryRead(items={"n": HUGE, "keys": {(1, 2): itself}}))
        events.add(Place("run", 1), MemoryRead(items={"n": math.inf}))
        assert [event.items for event in events.of("run", MemoryRead)] == [
            {"n": "1" + "0" * 5000, "keys": {"(1, 2)": ["..."]}},
            {"n": math.inf},
        ]


def test_a_tool_can_take_and_give_odd_values(bench):
    @tool
    def echo(value: Any) -> Any:
        """Gives back what it gets."""
        return value

    value = [datetime.max, "\ud800", {(1, 2): math.inf}]
    graph = chain(("a", lambda state: {"value": echo.invoke({"value": value})}), state=Box)
    run = bench.debug(graph, {"value": None}).resume()
    assert run.output == {"value": value}
    assert len(bench._store.events.of(run.id, ToolEvent)) == 1


@pytest.mark.parametrize("id", ["\ud800", "\0"], ids=ascii)
def test_an_id_that_no_database_can_hold_is_not_found(location, id):
    with wb.Bench(location) as bench:
        for find in (bench.open, bench.experiment, bench.delete):
            with pytest.raises(wb.WorkbenchError, match="There is no"):
                find(id)
