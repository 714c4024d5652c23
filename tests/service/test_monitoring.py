import json
import re
import subprocess
import time

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families

from tests.support.graphs import writer
from tests.support.needs import ROOT, need
from workbench.common import loop
from workbench.models.servers.launcher import program
from workbench.service import Monitor, telemetry
from workbench.service.executor import Executor
from workbench.service.intake import Intake
from workbench.service.metrics import exposition
from workbench.service.monitor import ALERTS
from workbench.store.records import RequestFigures, RequestRecord

RULES = (ROOT / "deploy/alerts.yml").read_text()


@pytest.fixture
def spans(bench, monkeypatch):
    """Serves one request."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(telemetry, "_tracer", provider.get_tracer("test"))
    intake = Intake(bench, {"writer": writer()})
    loop.wait(Executor(intake).execute(intake.accept_message("coal", None, None).run))
    return exporter.get_finished_spans()


def test_spans_nest_as_task_node_and_call(spans):
    names = {span.context.span_id: span.name for span in spans}
    nesting = {(span.name, span.parent and names[span.parent.span_id]) for span in spans}
    assert nesting == {("task", None), ("node", "task"), ("call", "node")}


def test_the_rules_pass_promtool():
    promtool = need(program("promtool"), "promtool is not installed.")
    subprocess.run([promtool, "test", "rules", ROOT / "deploy/alerts_test.yml"], check=True)


def test_the_rules_are_the_notebooks_alerts():
    assert RULES.count("- alert:") == len(ALERTS) == 7
    for name, a in ALERTS.items():
        limit = f"{a.limit}{f' * workbench_baseline_{a.figure}' * a.relative}"
        assert (
            f"alert: {name} expr: workbench_{a.figure} {a.sign} {limit} for: {a.minutes}m"
            in " ".join(RULES.split())
        )


def test_rules_and_dashboard_query_real_metrics(bench, spans):
    families = text_string_to_metric_families(exposition(Monitor(bench)).decode())
    real = {sample.name: sample.value for family in families for sample in family.samples}
    panels = json.loads((ROOT / "deploy/dashboard.json").read_text())["panels"]
    queries = {target["expr"] for panel in panels for target in panel["targets"]}
    assert queries | set(re.findall(r"workbench_\w+", RULES)) <= real.keys()
    assert (real["workbench_success_rate"], real["workbench_tokens_per_task"]) == (1, 43)


def test_alerts_fire_from_the_store(bench):
    def add(run, **fields):
        request = RequestRecord(run=run, kind="task", pipeline="p", environment="test", **fields)
        bench._store.requests.add(request)

    def ended(minutes_ago, seconds, **figures):
        at = time.time() - 60 * minutes_ago
        totals = RequestFigures(**figures)
        add(f"run{minutes_ago}", state="done", updated=at, seconds=seconds, figures=totals)

    monitor = Monitor(bench)
    ended(60, 1, success=True, tokens=100, writes=5)
    assert not monitor.alerts.firing.any()
    for minute in range(17):
        ended(
            minute,
            2,
            success=False,
            tokens=300,
            writes=20,
            loops_stopped=1,
            tool_calls=2,
            tool_failures=1,
        )
    for n in range(6):
        add(f"waits{n}", state="waiting")
    assert monitor.alerts.firing.all()
    assert len(monitor.plot().axes) == 4
