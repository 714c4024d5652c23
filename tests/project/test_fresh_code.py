"""The code on disk is the code that runs, and a graph keeps the code that it was loaded with."""

import gc
import importlib
import inspect
import os
import pickle
import pkgutil
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import workbench as wb
from tests.support.projects import agent, project, said, write
from workbench.project.loader import classes_of_project, has_changed, imported, reloaded

OLD, NEW = "WORDS = 'old'", "WORDS = 'new'"
LATE = [
    "from prompts import WORDS",
    "import prompts; WORDS = prompts.WORDS",
    "import importlib; WORDS = importlib.import_module('pro' + 'mpts').WORDS",
    "WORDS = __import__('prompts').WORDS",
]
LAYOUTS = {
    "beside it": ("agent.py:graph", "agent.py", "from prompts import WORDS", "prompts.py"),
    "by name": ("agent:graph", "agent.py", "from prompts import *", "prompts.py"),
    "relative": ("a/g.py:graph", "a/g.py", "from .b.words import WORDS", "a/b/words.py"),
    "submodule": ("a.g:graph", "a/g.py", "from . import w; WORDS = w.WORDS", "a/w.py"),
    "namespace": ("g.py:graph", "g.py", "import n.m.w; WORDS = n.m.w.WORDS", "n/m/w.py"),
    "working folder": ("app/g.py:graph", "app/g.py", "from words import WORDS", "words.py"),
    "added to the path": (
        "app/g.py:graph",
        "app/g.py",
        "import sys; sys.path.append('lib'); from words import WORDS",
        "lib/words.py",
    ),
    "text file": ("g.py:graph", "g.py", "exec(__import__('pathlib').Path('w').read_text())", "w"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_is_noticed_and_loaded_and_the_earlier_graph_keeps_its_code(layout):
    where, file, top, edited = LAYOUTS[layout]
    write({"a/__init__.py": "", file: agent(top), edited: OLD})
    before, saved = wb.load_graph(where), Path(edited).stat()
    assert not has_changed(before)
    write({edited: NEW})
    os.utime(edited, ns=(saved.st_atime_ns, saved.st_mtime_ns))  # A `.pyc` would pass for new.
    assert has_changed(before)
    after = reloaded(before)
    assert (said(before), said(after), said(wb.load_graph(where))) == ("old", "new", "new")
    assert not has_changed(after)
    write({edited: OLD})
    assert (has_changed(before), said(wb.load_graph(where))) == (False, "old")


@pytest.mark.parametrize("line", LATE)
def test_a_late_import_gets_the_text_of_its_own_load(bench, line):
    before = wb.load_graph(project("shop", agent("", line)))
    write({"shop/prompts.py": NEW})
    assert has_changed(before)
    after = wb.load_graph("shop")
    assert bench.debug(before, {}).resume().output == {"said": "old"}
    assert (said(after), said(before)) == ("new", "old")
    assert importlib.import_module("prompts").WORDS == "new"


def test_two_checkouts_that_import_late_at_the_same_moment_are_not_mixed_up(monkeypatch):
    monkeypatch.setattr(sys, "together", threading.Barrier(2, timeout=30), raising=False)
    for name in "ab":
        project(name, agent("", LATE[0]))
        write({"prompts.py": f"import sys; sys.together.wait(); WORDS = {name!r}"}, name)
    graphs = [wb.load_graph(name) for name in "ab"]
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(said, graphs)) == ["a", "b"]
    assert sys.modules["prompts"].WORDS == "b"


def test_two_checkouts_are_compared_each_with_its_own_code_and_data_files(bench):
    body = "from prompts import WORDS; WORDS += files('texts').joinpath('end').read_text()"
    source, graphs = agent("from importlib.resources import files", body), {}
    for name in "ab":
        write({"texts/__init__.py": "", "texts/end": name.upper()}, name)
        graphs[name] = wb.load_graph(project(name, source, words=name))
    experiment = bench.compare(graphs["a"], [{"said": ""}], variants=graphs)
    assert [experiment.run(name, 0).output["said"] for name in "ab"] == ["aA", "bB"]
    assert pkgutil.get_data("texts", "end") == b"B"


def test_a_key_stays_secret_when_another_project_has_replaced_it(bench):
    keys = {name: f"sk-made-up-{name}-7Qx93LmZp2Rt8VbN41Kd" for name in "ab"}
    source, graphs = agent("import os", "WORDS = os.environ['SHOP_API_KEY']"), {}
    for name, key in keys.items():
        write({".env": f"SHOP_API_KEY={key}"}, name)
        graphs[name] = wb.load_graph(project(name, source))
    run = bench.debug(graphs["a"], {}).resume()
    assert run.output["said"] == keys["a"]
    run.export("run.db")
    assert keys["a"].encode() not in Path("run.db").read_bytes()


def test_a_project_never_gets_a_module_that_only_another_has():
    wb.load_graph(project("a"))
    Path(project("b"), "prompts.py").unlink()
    with pytest.raises(wb.WorkbenchError, match="No module named 'prompts'"):
        wb.load_graph("b")


def test_installed_packages_are_left_alone_even_inside_the_project():
    site = "shop/.venv/lib/site-packages"
    write({f"{site}/library.py": OLD})
    sys.path.append(str(Path(site).absolute()))
    graph = wb.load_graph(project("shop", agent("from library import WORDS")))
    library = sys.modules["library"]
    write({f"{site}/library.py": "WORDS = 'upgraded'"})
    assert (has_changed(graph), said(wb.load_graph("shop"))) == (False, "old")
    assert sys.modules["library"] is library


def test_a_load_that_fails_leaves_the_earlier_one_in_place():
    graph = wb.load_graph(project("shop"))
    module, path = sys.modules["prompts"], list(sys.path)
    write({"shop/prompts.py": "WORDS = ("})
    with pytest.raises(wb.WorkbenchError, match=r"SyntaxError.*prompts.py, line 1"):
        reloaded(graph)
    assert (sys.modules["prompts"], sys.path, said(graph)) == (module, path, "old")


def test_loading_often_fills_neither_the_path_nor_memory():
    first = wb.load_graph(project("shop"))
    path, module = list(sys.path), weakref.ref(sys.modules["prompts"])
    del first
    wb.load_graph("shop")
    gc.collect()
    assert (sys.path, module()) == (path, None)


def test_a_scorer_and_a_notebook_share_the_modules_of_the_last_load():
    graph = wb.load_graph(project("shop", agent("", "from prompts import WORDS")))
    write({"checks.py": "import prompts\ndef reset(case): prompts.WORDS = 'reset'"})
    imported("checks:reset")(None)
    assert said(graph) == "reset"


def test_a_traceback_and_the_source_show_the_lines_that_ran():
    def failure(graph):
        with pytest.raises(KeyError) as caught:
            graph.invoke({})
        return traceback.extract_tb(caught.tb)[-1]

    before = wb.load_graph(project("shop", agent(body="state['first']")))
    write({"shop/agent.py": "\n\n" + agent(body="state['second']")})
    assert failure(before).line == "state['first']"
    after = wb.load_graph("shop")
    assert (failure(before).line, failure(after).line) == ("state['first']", "state['second']")
    assert "first" in inspect.getsource(before.nodes["say"].bound.func)
    assert failure(after).filename == str(Path("shop/agent.py").resolve())


def test_each_load_has_its_own_classes():
    top = """
from dataclasses import dataclass
@dataclass
class Order:
    number: "int"
    class Line: ...
WORDS = Order(1)"""
    before = wb.load_graph(project("shop", agent(top)))
    after = reloaded(before)
    assert set(classes_of_project(after)) == {"agent:Order", "agent:Order.Line", "agent:State"}
    for graph in (before, after):
        assert type(said(graph)) is classes_of_project(graph)["agent:Order"]
    assert pickle.loads(pickle.dumps(said(after))) == said(after)


def test_a_stored_value_gets_the_new_class_from_a_module_that_nodes_import_late(bench):
    source = """
    from langgraph.graph import START, StateGraph

    def make(state):
        from kinds import Order
        return {"order": Order(1)}

    def use(state):
        from kinds import Order
        return {"said": (isinstance(state["order"], Order), state["order"].words())}

    graph = StateGraph(dict).add_sequence([make, use]).add_edge(START, "make").compile()
    """
    kinds = """
    from dataclasses import dataclass

    @dataclass
    class Order:
        number: int
        def words(self): return "old"
    """
    write({"kinds.py": kinds}, project("shop", source))
    run = bench.debug(wb.load_graph("shop"), {}).step()
    write({"shop/kinds.py": kinds.replace("old", "new")})
    assert run.reload().resume().output["said"] == (True, "new")


def test_a_stored_value_keeps_a_class_from_a_module_that_the_graph_does_not_import(bench):
    kinds = "from typing import NamedTuple\nclass Order(NamedTuple):\n    number: int"
    write({"store/__init__.py": "", "store/kinds.py": kinds, "store/flow.py": agent("WORDS = 1")})
    order = importlib.import_module("store.kinds").Order(7)
    run = bench.debug(wb.load_graph("store.flow:graph"), {"said": order})
    assert "store.kinds" not in sys.modules
    with wb.Bench("bench.db") as again:
        assert again.open(run.id).state["said"].number == 7


READS = {
    "on import": agent("import os; WORDS = os.getenv('SHOP_OWNER')"),
    "in a node": agent("import os", "WORDS = os.getenv('SHOP_OWNER')"),
    "all of them": agent("import os", "WORDS = dict(os.environ).get('SHOP_OWNER')"),
}


@pytest.mark.parametrize("source", READS)
def test_each_project_has_its_own_variables(source):
    write({"a/.env": "SHOP_OWNER=Ada", "b/.env": "SHOP_OWNER=Grace"})
    graphs = [wb.load_graph(project(name, READS[source])) for name in "abc"]
    assert list(map(said, graphs)) == ["Ada", "Grace", None]
    write({"b/.env": ""})
    assert has_changed(graphs[1])
    assert (said(reloaded(graphs[1])), said(graphs[1])) == (None, "Grace")
    assert "SHOP_OWNER" not in os.environ


def test_a_variable_that_the_user_sets_later_holds_for_every_project():
    write({"a/.env": "SHOP_OWNER=Ada"})
    graph = wb.load_graph(project("a", READS["in a node"]))
    os.environ["SHOP_OWNER"] = "Mary"
    assert (said(graph), said(reloaded(graph))) == ("Mary", "Mary")


def test_a_project_that_reads_its_own_env_file_has_its_own_variables_too():
    source = agent("import os, dotenv; dotenv.load_dotenv()", "WORDS = os.environ['SHOP_OWNER']")
    write({"a/.env": "SHOP_OWNER=Ada", "b/.env": "SHOP_OWNER=Grace"})
    graphs = [wb.load_graph(project(name, source, env=None)) for name in "ab"]
    write({"a/.env": "SHOP_OWNER=Mary"})
    assert has_changed(graphs[0])
    assert list(map(said, [*graphs, reloaded(graphs[0])])) == ["Ada", "Grace", "Mary"]


KEEPERS = """
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from prompts import WORDS
store = InMemoryStore()
"""


def test_a_reloaded_graph_remembers_its_threads_and_its_store():
    source = agent(KEEPERS, "store.put(('said',), WORDS, {})", "InMemorySaver(), store=store")
    before, thread = wb.load_graph(project("shop", source)), {"configurable": {"thread_id": "1"}}
    before.invoke({}, thread)
    write({"shop/prompts.py": NEW})
    after = reloaded(before)
    assert after.get_state(thread).values == {"said": "old"}
    after.invoke({}, thread)
    assert {item.key for item in after.store.search(("said",))} == {"old", "new"}


def test_a_store_that_is_filled_on_import_has_the_new_items_and_what_runs_wrote():
    top = KEEPERS + "store.put(('all',), 'policy', {'text': WORDS})"
    source = agent(top, "store.put(('all',), 'memory', {'text': WORDS})", "store=store")
    before = wb.load_graph(project("shop", source))
    before.invoke({})
    write({"shop/prompts.py": NEW})
    items = reloaded(reloaded(before)).store.search(("all",))
    assert {item.key: item.value["text"] for item in items} == {"policy": "new", "memory": "old"}


def test_a_reloaded_copy_keeps_its_config_its_checkpointer_and_its_variant():
    body = "WORDS = [text, *map(get_config()['configurable'].get, ('thread_id', 'tone'))]"
    top = "from langgraph.config import get_config\nfrom prompts import WORDS as text"
    graph = wb.load_graph(project("shop", agent(top, body))).with_config(
        configurable={"thread_id": "7"}
    )
    graph.checkpointer = InMemorySaver()
    graph = wb.Variant(config={"tone": "kind"}).apply(graph)
    write({"shop/prompts.py": NEW})
    after = reloaded(graph)
    assert (said(after), after.checkpointer) == (["new", "7", "kind"], graph.checkpointer)
