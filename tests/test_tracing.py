"""Nothing goes to LangSmith unless the user's code asks for it."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

PROJECT = """
from tests.support.graphs import chain, model

def graph():
    model().invoke("private: in the factory")
    return chain(("ask", lambda state: {"report": model().invoke(state["topic"]).text}))
"""
PROGRAM = """
import os, sys
import langsmith
import workbench as wb
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers.langchain import wait_for_all_tracers
from tests.support.graphs import model

@langsmith.traceable
def judge(output, case):
    return model().invoke("private: judged " + case["topic"]).text.endswith("0")

graph, bench = wb.load_graph("."), wb.Bench()
bench.debug(graph, {"topic": "private: a run"}).resume().fork(at=0).resume()
cases = [{"topic": f"private: case {n}"} for n in range(24)]
bench.compare(graph, cases[:2], variants={"a": wb.Variant()}, scorers={"judge": judge})
bench.improve(graph, cases, scorers={"judge": judge}, budget=3000)

with langsmith.tracing_context(enabled=True):
    bench.debug(graph, {"topic": "by a context"}).resume()
bench.debug(graph, {"topic": "by a callback"}, config={"callbacks": [LangChainTracer()]}).resume()
graph.invoke({"topic": "outside the workbench"})
wait_for_all_tracers()
"""


@pytest.fixture
def langsmith():
    """A stand-in's URL, and the bodies that were posted to it."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def answer(self):
            bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        do_GET = do_POST = do_PATCH = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


@pytest.mark.parametrize("source", [".env", "the environment"])
def test_only_what_the_code_asks_for_is_traced(langsmith, source):
    url, bodies = langsmith
    switches = ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LANGCHAIN_TRACING")
    environment = {name: value for name, value in os.environ.items() if "LANG" not in name}
    environment |= {"LANGSMITH_ENDPOINT": url, "LANGSMITH_API_KEY": "none"}
    environment["LANGSMITH_DISABLE_RUN_COMPRESSION"] = "true"
    if source == ".env":
        Path(".env").write_text("".join(f"{name}=true\n" for name in switches))
    else:
        environment |= dict.fromkeys(switches, "true")
    Path("app.py").write_text(PROJECT)
    Path("langgraph.json").write_text(json.dumps({"graphs": {"a": "app.py:graph"}, "env": ".env"}))
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
    sent = b"".join(bodies)
    assert b"private" not in sent
    assert b"by a context" in sent
    assert b"by a callback" in sent
    assert (b"outside the workbench" in sent) == (source == "the environment")
