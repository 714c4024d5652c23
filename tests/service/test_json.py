"""A caller gets odd values as JSON, and is told which of its own are refused."""

import json
from datetime import datetime
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

import pytest
from fastapi.testclient import TestClient
from langgraph.types import interrupt

from tests.support.graphs import chain
from tests.support.needs import eventually
from workbench.service.api import application
from workbench.service.intake import Intake

ODD = {
    "last": datetime.max,
    "zoned": datetime(2031, 1, 1, tzinfo=ZoneInfo("Asia/Shanghai")),
    "huge": 10**5000,
    "half \ud83d": "煤 \ud83d",
    "nothing": float("nan"),
}
AS_JSON = {
    "last": "9999-12-31T23:59:59.999999",
    "zoned": "2031-01-01T00:00:00+08:00",
    "huge": "1" + "0" * 5000,
    "half \ud83d": "煤 \ud83d",
    "nothing": None,
}


class State(TypedDict, total=False):
    topic: str
    value: Any
    report: str


@pytest.fixture
def client(bench):
    graphs = {
        "odd": chain(("give", lambda state: {"value": ODD, "report": "\ud83d"}), state=State),
        "asks": chain(("ask", lambda state: {"value": interrupt(ODD)}), state=State),
    }
    app = application(Intake(bench, graphs), None, "100/second", 60)
    with TestClient(app, base_url="http://localhost") as opened:
        yield opened


def post(client, route, text):
    return client.post(route, content=text, headers={"content-type": "application/json"})


def test_an_output_is_reported(client):
    report = client.post("/agent/run", json={"topic": "coal"}).json()
    assert (report["report"], report["output"]["value"]) == ("\ud83d", AS_JSON)


def test_an_output_is_streamed(client):
    lines = client.post("/agent/stream", json={"topic": "coal"}).text.splitlines()
    _, update, done = (json.loads(line[5:]) for line in lines if line.startswith("data:"))
    assert update["data"]["value"] == done["output"]["value"] == AS_JSON


def test_a_question_is_reported_and_an_answer_arrives(client):
    waiting = client.post("/agent/run", json={"topic": "coal", "pipeline": "asks"}).json()
    assert waiting["questions"][0]["value"] == AS_JSON
    task = f"/tasks/{waiting['id']}"
    refused = post(client, f"{task}/answer", '{"value": 1%s}' % ("0" * 5000))
    assert (refused.status_code, "5001 digits" in refused.json()["error"]) == (400, True)
    assert post(client, f"{task}/answer", r'{"value": "\ud83d"}').status_code == 200
    assert eventually(lambda: client.get(task).json().get("output"))["value"] == "\ud83d"


@pytest.mark.parametrize("field", ["topic", "thread_id", "pipeline"])
def test_half_a_character_in_a_name_or_a_topic_is_refused_by_its_field(client, field):
    response = post(client, "/agent/run", json.dumps({"topic": "coal", field: "half \ud83d"}))
    assert (response.status_code, field in response.json()["error"]) == (422, True)
