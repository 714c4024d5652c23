"""After a patch is applied, the plain graph sends the very requests that the variant did."""

import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb

HEAD = """\
import os
import textwrap
from pathlib import Path
from typing import TypedDict

import ollama
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_ollama import ChatOllama
from langgraph.graph import MessagesState, StateGraph

import workbench as wb

URL = os.environ["OLLAMA_BASE_URL"]
llm = ChatOllama(model="stand-in", base_url=URL, temperature=0)


class State(MessagesState):
    text: str
    reply: str


def line(*nodes):
    return StateGraph(State).add_sequence(nodes).set_entry_point(nodes[0].__name__).compile()

"""
NODES = {
    "an f-string": """
def ask(state):
    return {"reply": llm.invoke(f"分类 Classify this. Text: {state['text']}").text}
""",
    "a constant and format": """
PROMPT = '''Classify this.
Text: {text}'''

def ask(state):
    prompt = PROMPT.format(text=state["text"])
    return {"reply": llm.invoke(prompt).text}
""",
    "message classes": """
RULES = "Classify this."

def ask(state):
    \"\"\"Classify this. A docstring is no prompt.\"\"\"
    messages = [
        SystemMessage(RULES),
        HumanMessage(content=state["text"]),
    ]
    return {"reply": llm.invoke(messages).text}
""",
    "a history behind a system message": """
def ask(state):
    return {"reply": llm.invoke([("system", "Classify this.")] + state["messages"]).text}
""",
    "a chat template": """
template = ChatPromptTemplate.from_messages([("system", "Classify this."), ("human", "{text}")])

def ask(state):
    return {"reply": (template | llm).invoke({"text": state["text"]}).text}
""",
    "a message object in a chat template": """
template = ChatPromptTemplate([SystemMessage("Classify this."), ("human", "{text}")])

def ask(state):
    return {"reply": (template | llm).invoke({"text": state["text"]}).text}
""",
    "two system messages": """
def ask(state):
    messages = [("system", "Classify this."), ("system", "Be kind."), *state["messages"]]
    return {"reply": llm.invoke(messages).text}
""",
    "the bare client": """
def ask(state):
    messages = [{"role": "user", "content": "Classify this. " + state["text"]}]
    client = ollama.Client(URL)
    with client._client:
        return {"reply": client.chat("stand-in", messages=messages).message.content}
""",
    "a template file": """
def ask(state):
    prompt = Path("prompt.txt").read_text().format(text=state["text"])
    return {"reply": llm.invoke(prompt).text}
""",
    "another module": """
from prompts import wording

def ask(state):
    return {"reply": llm.invoke([("user", wording(state["text"]))]).text}
""",
}
AGENT = """
@tool
def balance() -> str:
    \"\"\"The balance.\"\"\"
    return "900"

graph = create_agent(llm, [balance], system_prompt="You are a bank clerk.")
"""
VARIANTS = {
    "replace": wb.Variant(replace={"ask": {"Classify this.": 'It\'s "urgent"\\ or not?\n请回答'}}),
    "system and examples": wb.Variant(
        system={"ask": 'Answer as {"kind": ...}'},
        examples={"ask": [("卡丢了", '{"kind": "lost"}'), ("two\nlines", "100%")]},
    ),
    "examples": wb.Variant(examples={"ask": [("a", "b")]}),
}
GIVEN = {"text": "my card", "messages": [("user", "my card")]}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    Path("prompt.txt").write_text("Classify this.\n{text}")
    Path("prompts.py").write_text('def wording(text):\n    return f"Classify this. {text}"\n')
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in ("app", "prompts"):
        sys.modules.pop(name, None)


def load(code=None, newline="\n"):
    if code is not None:
        ending = "" if "graph =" in code else "\ngraph = line(ask)"
        Path("app.py").write_text(HEAD + code + ending, encoding="utf-8", newline=newline)
    for name in ("app", "prompts"):
        sys.modules.pop(name, None)
    return __import__("app").graph


def asking(argument, before=""):
    return f'def ask(state):\n    {before}\n    return {{"reply": llm.invoke({argument}).text}}\n'


def sent(ollama):
    kept = ("model", "messages", "options", "tools", "think")
    requests = [{name: each.get(name) for name in kept} for each in ollama.requests]
    ollama.requests.clear()
    return requests


def check(bench, ollama, graph, variant):
    graph.invoke(GIVEN)
    plain, files = sent(ollama), Path("app.py").read_bytes()
    bench.debug(graph, GIVEN, variant=variant).resume()
    varied = sent(ollama)
    diff = variant.patch(graph)
    assert Path("app.py").read_bytes() == files
    subprocess.run(["git", "apply"], input=diff.encode(), check=True)
    load().invoke(GIVEN)
    assert sent(ollama) == varied != plain


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("node", NODES)
def test_the_patched_graph_sends_what_the_variant_sent(bench, ollama, node, variant):
    check(bench, ollama, load(NODES[node]), VARIANTS[variant])


def test_windows_line_ends_are_kept(bench, ollama):
    check(bench, ollama, load(NODES["message classes"], "\r\n"), VARIANTS["system and examples"])
    assert b"\n" not in Path("app.py").read_bytes().replace(b"\r\n", b"")


def test_a_model_and_its_options_are_set_where_it_is_made(bench, ollama):
    variant = wb.Variant(model="other", options={"temperature": 0.5, "num_predict": 9}, think=False)
    check(bench, ollama, load(NODES["an f-string"]), variant)


@pytest.mark.parametrize("name", ['"ollama:stand-in"', 'model="ollama:stand-in"'])
def test_a_model_keeps_its_provider(bench, ollama, name):
    code = asking('"Go"', f"llm = init_chat_model({name}, base_url=URL)")
    check(bench, ollama, load(code), wb.Variant(model="other"))


def test_a_prebuilt_agent_gets_its_system_prompt_and_tool_description(bench, ollama):
    variant = wb.Variant(system={"model": "Answer in French."}, tools={"balance": "In euros."})
    check(bench, ollama, load(AGENT), variant)


def test_a_named_prompt_gets_its_new_template(bench, ollama):
    code = """
def ask(state):
    return {"reply": llm.invoke(wb.prompt("sort", "Sort {{ it }}", it=state["text"])).text}
"""
    check(bench, ollama, load(code), wb.Variant(prompts={"sort": "Rank {{ it }}"}))


SHARED = (
    NODES["message classes"]
    + """
def check(state):
    return {"reply": llm.invoke([SystemMessage(RULES), ("user", state["reply"])]).text}

graph = line(ask, check)
"""
)
UNSEEN = 'def ask(state):\n    return {"reply": llm.invoke(state["messages"]).text}\n'


@pytest.mark.parametrize(
    ("code", "overrides", "said"),
    [
        (SHARED, {"system": {"ask": "x"}}, "node 'check' uses app.py, line"),
        (SHARED, {"model": {"ask": "other"}}, "node 'check' uses app.py, line"),
        (UNSEEN, {"examples": {"ask": [("a", "b")]}}, "`examples` for node 'ask'.*not written out"),
        (UNSEEN, {"replace": {"ask": {"my card": "x"}}}, "no literal .* 'my card'"),
        (NODES["a constant and format"], {"replace": {"ask": {"this": "{a}"}}}, "placeholder"),
        (
            NODES["a constant and format"],
            {"replace": {"ask": {"text": "x"}}},
            "part of a placeholder",
        ),
        (NODES["a chat template"], {"replace": {"ask": {"s": "x"}}}, "more than one"),
        (UNSEEN, {"replace": {"ask": {"reply": "x"}}}, "no literal"),
        (AGENT, {"examples": {"model": [("a", "b")]}}, "a library's code"),
        (UNSEEN, {"config": {"depth": 2}}, "`config`"),
        (UNSEEN, {"system": {"aks": "x"}}, "Did you mean 'ask'"),
    ],
    ids=range(11),
)
def test_what_has_no_one_exact_place_is_named(code, overrides, said):
    with pytest.raises(wb.WorkbenchError, match=said):
        wb.Variant(**overrides).patch(load(code))


TEMPLATE = 'ChatPromptTemplate.from_messages([("system", "Old"), ("user", "Go")]{})'
SYSTEM = {"system": {"ask": "{new}"}}
ROUTED = """
def other(state):
    return {}

def route(state):
    return llm.invoke("Where to?").text

builder = StateGraph(State).add_sequence([ask, other]).set_entry_point("ask")
graph = builder.add_conditional_edges("other", route).compile()
"""


@pytest.mark.parametrize(
    ("code", "overrides", "said"),
    [
        (asking(TEMPLATE.format(', template_format="jinja2"')), SYSTEM, "format of its own"),
        (asking(TEMPLATE.format("") + ".format()"), SYSTEM, "into one text"),
        (asking("m", 'm = [("user", "Go")]; m.insert(0, SystemMessage("Old"))'), SYSTEM, "order"),
        (asking('[("user", "Go"), ("system", "Old")]'), SYSTEM, "not the first"),
        (
            asking('"/".join(kinds)', 'kinds = ["bill", "tech"]; assert state["text"] in kinds'),
            {"replace": {"ask": {"bill": "bill (refunds)"}}},
            "compares",
        ),
        (
            asking(r'textwrap.dedent("  One.\n  Two.")'),
            {"replace": {"ask": {"One.": "One.\nMore."}}},
            "white space",
        ),
        (asking(r'"One.\nTwo.".strip()'), {"replace": {"ask": {"One.": ""}}}, "white space"),
        (asking('"Go", options={"seed": 1}'), {"options": {"temperature": 1}}, "overrule"),
        (asking('"Go"') + ROUTED, {"model": {"ask": "other"}}, "node 'other' uses"),
    ],
    ids=range(9),
)
def test_a_diff_that_would_behave_otherwise_is_refused(code, overrides, said):
    with pytest.raises(wb.WorkbenchError, match=said):
        wb.Variant(**overrides).patch(load(code))


def test_a_graph_in_a_notebook_gets_a_diff_of_its_cell():
    cells = [HEAD, NODES["message classes"], "graph = line(ask)"]
    Path("session.py").write_text(
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "shell = InteractiveShell.instance()\n"
        f"for cell in {cells!r}:\n"
        "    shell.run_cell(cell, store_history=True)\n"
        """shell.run_cell("print(wb.Variant(system={'ask': 'Be brief.'}).patch(graph))")\n"""
    )
    said = subprocess.run([sys.executable, "session.py"], capture_output=True, text=True).stdout
    assert "--- a/cell [2]" in said and '+RULES = "Be brief."' in said
