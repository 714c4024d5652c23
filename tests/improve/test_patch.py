"""After a patch is applied, the plain graph sends the very requests that the variant did."""

import json
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

import workbench as wb
from tests.support.ollama import Reply
from tests.support.shops import approve

HEAD = """\
import os
import textwrap
from pathlib import Path
from typing import TypedDict

import ollama
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.prompts import HumanMessagePromptTemplate, SystemMessagePromptTemplate
from langchain_core.tools import tool
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph

import workbench as wb

URL = os.environ["OLLAMA_BASE_URL"]
llm = ChatOllama(model="stand-in", base_url=URL, temperature=0)


class State(MessagesState):
    text: str
    reply: str


def line(*nodes):
    return StateGraph(State).add_sequence(nodes).set_entry_point("ask").compile()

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
    "from_template": """
template = PromptTemplate.from_template("Classify this. {text}")

def ask(state):
    return {"reply": (template | llm).invoke(state).text}
""",
    "message templates, in a chain as the node": """
template = ChatPromptTemplate.from_messages(
    [
        SystemMessagePromptTemplate.from_template("Classify this."),
        MessagesPlaceholder("messages"),
        HumanMessagePromptTemplate.from_template("{text}"),
    ]
)
graph = line(("ask", template | llm | (lambda said: {"reply": said.text})))
""",
    "a callable class that is given its model": """
class Asker:
    rules = (
        "Read it. "
        "Classify this."
    )

    def __init__(self, model):
        self.model = model

    async def __call__(self, state):
        said = await self.model.ainvoke([SystemMessage(self.rules)] + state["messages"])
        return {"reply": said.text}

graph = line(("ask", Asker(llm)))
""",
    "messages straight from the state": """
def ask(state):
    return {"reply": llm.bind(stop=["x"]).invoke(state["messages"]).text}
""",
    "two calls": """
def ask(state):
    first = llm.invoke("Classify this. " + state["text"])
    return {"reply": llm.invoke([("system", "Check it."), ("user", first.text)]).text}
""",
    "a dedented text": """
def ask(state):
    rules = textwrap.dedent('''
        Read it.
        Classify this.
    ''').strip()
    return {"reply": llm.invoke([("system", rules), ("user", state["text"])]).text}
""",
    "OpenAI's protocol": """
llm = ChatOpenAI(model="stand-in", base_url=URL, api_key="none")

def ask(state):
    return {"reply": llm.invoke("Classify this. %s" % state["text"]).text}
""",
    "a configurable model": """
shared = init_chat_model(configurable_fields=["model", "base_url", "api_key"])

def ask(state):
    own = shared.with_config(model="openai:stand-in", base_url=URL, api_key="none").with_retry()
    return {"reply": own.invoke("Classify this. " + state["text"]).text}
""",
    "a system message that an earlier node writes": """
class Briefed(State):
    brief: list

def prepare(state):
    return {"brief": [SystemMessage("Classify this."), HumanMessage(state["text"])]}

def ask(state: Briefed):
    return {"reply": llm.invoke(state["brief"]).text}

graph = StateGraph(Briefed).add_sequence([prepare, ask]).set_entry_point("prepare").compile()
""",
    "an agent from a factory": """
def graph(config):
    return line(("ask", create_agent(llm, [], system_prompt="Classify this.")))
""",
}
CALL = {"role": "assistant", "tool_calls": [{"name": "balance", "args": {"of": "me"}}]}
VARIANTS = {
    "replace": wb.Variant(replace={"ask": {"Classify this.": 'It\'s "{urgent}"\\ 9%?\n请回答'}}),
    "the rest": wb.Variant(
        system={"ask": 'Answer as {"kind": ...}'},
        examples={"ask": [("卡丢了", '{"kind": "lost"}'), ("two\nlines", "100%")]},
        options={"ask": {"temperature": 0.5}},
    ),
}
GIVEN = {"text": "my card", "messages": [("user", "my card")]}
SYSTEM = wb.Variant(system={"ask": "Be brief."})


@pytest.fixture(autouse=True)
def project():
    Path("prompt.txt").write_text("Classify this.\n{text}")
    Path("prompts.py").write_text('def wording(text):\n    return f"Classify this. {text}"\n')


def load(code=None, newline="\n"):
    if code is not None:
        ending = "" if "graph" in code else "\ngraph = line(ask)"
        Path("app.py").write_text(HEAD + code + ending, encoding="utf-8", newline=newline)
    return wb.load_graph("app.py:graph")


def asking(argument, before=""):
    return f'def ask(state):\n    {before}\n    return {{"reply": llm.invoke({argument}).text}}\n'


def sent(ollama, graph, given, variant=None):
    """With a store of its own, so that nothing is answered from a cache."""
    ollama.requests.clear()
    with wb.Bench(f"{uuid4()}.db") as bench:
        bench.debug(graph, given, variant=variant).resume()
    return list(ollama.requests)


def check(bench, ollama, code, variant, *, newline="\n", then=GIVEN | {"text": "a fee"}):
    """Returns the diff. It is tried on an input that the patch has not seen."""
    graph = load(code, newline)
    bench.debug(graph, GIVEN, variant=variant).resume()
    files, asked = Path("app.py").read_bytes(), len(ollama.requests)
    diff = variant.patch(graph)
    assert Path("app.py").read_bytes() == files
    assert (len(ollama.requests), len(bench.runs)) == (asked, 1)
    plain, varied = sent(ollama, load(), then), sent(ollama, load(), then, variant)
    subprocess.run(["git", "apply"], input=diff.encode(), check=True)
    assert sent(ollama, load(), then) == varied != plain
    return diff


@pytest.mark.parametrize(
    ("node", "variant"),
    [(n, v) for n in NODES for v in VARIANTS if v != "replace" or "the state" not in n],
)
def test_the_patched_graph_sends_what_the_variant_sent(bench, ollama, node, variant):
    assert "variant.json" not in check(bench, ollama, NODES[node], VARIANTS[variant])


def test_a_patch_that_is_applied_already_is_empty(bench, ollama):
    variant, old = VARIANTS["the rest"], load(NODES["message classes"])
    check(bench, ollama, None, variant)
    assert variant.patch(old) == variant.patch(load()) == ""


def test_a_prompt_with_the_time_in_it_is_checked_in_all_but_that(bench):
    before = "from datetime import datetime"
    graph = load(asking('f"It is {datetime.now()}. We open at 9:00."', before))
    bench.debug(graph, GIVEN).resume()
    diff = wb.Variant(replace={"ask": {"at 9": "at 8"}}).patch(graph)
    assert 'f"It is {datetime.now()}. We open at 8:00."' in diff


def test_windows_line_ends_are_kept(bench, ollama):
    check(bench, ollama, NODES["a dedented text"], VARIANTS["the rest"], newline="\r\n")
    assert b"\n" not in Path("app.py").read_bytes().replace(b"\r\n", b"")


@pytest.mark.parametrize(
    "written",
    [
        "f'''You sort.\nToday is {DAY}. Be kind.'''",
        "'You sort.\\nToday is {day}. Be kind.'.format(day=DAY)",
        '"You sort.\\nToday is %s. Be kind." % DAY',
    ],
)
def test_a_value_that_was_filled_in_stays_a_placeholder_in_the_same_quotes(bench, ollama, written):
    variant = wb.Variant(system={"ask": "You rank.\nToday is Monday. Be brief."})
    check(bench, ollama, asking(f'[("system", {written}), "Go"]', 'DAY = "Monday"'), variant)
    assert written.replace("sort", "rank").replace("kind", "brief") in Path("app.py").read_text()


@pytest.mark.parametrize("name", ['"ollama:stand-in"', 'model="ollama:stand-in"'])
def test_a_model_and_its_options_are_set_where_it_is_made(bench, ollama, name):
    code = asking('"Go"', f"llm = init_chat_model({name}, base_url=URL)")
    variant = wb.Variant(model="other", options={"temperature": 0.5, "num_predict": 9}, think=False)
    diff = check(bench, ollama, code, variant)
    assert '"ollama:other", base_url=URL, temperature=0.5, num_predict=9, reasoning=False)' in diff


def test_an_option_is_added_to_those_that_a_call_gives_itself(bench, ollama):
    code, variant = asking('"Go", options={"seed": 1}'), wb.Variant(options={"temperature": 1})
    assert 'options={"seed": 1} | {"temperature": 1}' in check(bench, ollama, code, variant)


def test_an_agent_behind_langgraph_json_is_patched_from_another_folder(bench, shop, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("notebooks").mkdir()
    monkeypatch.chdir("notebooks")
    variant = wb.Variant(
        replace={"model": {"Be brief.": "Be brief and kind."}},
        tools={"get_order": "Find an order."},
        examples={"model": [[("user", "And me?"), CALL, ("tool", "900"), ("ai", "It is 900.")]]},
    )
    bench.allow, before = ["get_order"], shop.world
    bench.stubs["refund"] = lambda order: "Refunded."
    cases = [{"messages": ["Where is 101?"]}, {"messages": ["Refund 102"]}]
    bench.compare(shop.graph, cases, variants={"new": variant}, answers=approve)
    diff = variant.patch(shop.graph)
    assert shop.world == before and "variant.json" not in diff
    subprocess.run(["git", "apply"], input=diff.encode(), check=True, cwd="..")
    prompts = (shop.folder / "prompts.py").read_text()
    assert "Be brief and kind." in prompts and "{memory}" in prompts
    assert '"""Find an order."""' in (shop.folder / "tools.py").read_text()


def test_a_named_prompt_gets_its_new_template(bench, ollama):
    code = asking('wb.prompt("sort", "Sort {{ it }}", it=state["text"])')
    assert "Rank {{ it }}" in check(
        bench, ollama, code, wb.Variant(prompts={"sort": "Rank {{ it }}"})
    )


@pytest.mark.parametrize(
    "overrides",
    [
        {"examples": {"ask": [("a", "b"), [("user", "c"), CALL, ("tool", "d")]]}},
        {"examples": {"ask": [("card", "1"), ("fee", "2")]}, "nearest": {"ask": 1}},
        {"replace": {"ask": {"Classify this.": "Classify this. Be brief."}}},
        {"replace": {"ask": {"Classify": "Sort"}}, "config": {"k": 1}},
    ],
    ids=["examples", "nearest", "an addition", "a swap"],
)
def test_what_is_applied_is_known_from_the_patched_graph_alone(overrides):
    def diff(code=None, **more):
        with wb.Bench(f"{uuid4()}.db") as bench:
            graph = load(code)
            bench.debug(graph, GIVEN).resume()
            return wb.Variant(**overrides, **more).patch(graph)

    subprocess.run(["git", "apply"], input=diff(NODES["message classes"]).encode(), check=True)
    assert diff() == ""
    (added,) = (line for line in diff(options={"seed": 3}).splitlines() if line[:2] == "+l")
    assert "seed=3" in added and diff(options={"seed": 3}).count("\n+") == 2


SHARING = """
def other(state):
    return {"reply": llm.invoke([SystemMessage(RULES), ("user", "Again")]).text}

builder = StateGraph(State).add_node(ask).add_node(other).set_entry_point("ask")
graph = builder.add_conditional_edges("ask", lambda s: "other" if %s else "__end__").compile()
"""


@pytest.mark.parametrize("route", ["True", "s['text'] == 'a fee'"], ids=["run", "never run"])
def test_a_node_that_shares_the_prompt_and_the_model_stays_as_it_was(bench, ollama, route):
    variant = wb.Variant(system={"ask": "Be brief."}, model={"ask": "other"})
    diff = check(bench, ollama, NODES["message classes"] + SHARING % route, variant)
    assert "variant.json" not in diff


METHODS = """
class Nodes:
    def __init__(self):
        self._rules, self.goodbye = "Classify this.", "Say goodbye."

    @property
    def rules(self):
        return self._rules

    def ask(self, state):
        return {"reply": llm.invoke([("system", self.rules), ("user", state["text"])]).text}

    def other(self, state):
        return {"reply": llm.invoke(self.%s).text}

nodes = Nodes()
builder = StateGraph(State).add_node(nodes.ask).add_node(nodes.other).set_entry_point("ask")
builder.add_conditional_edges("ask", lambda s: "other" if s["text"] == "a fee" else "__end__")
graph = builder.compile()
"""


@pytest.mark.parametrize(("used", "is_saved"), [("goodbye", False), ("rules", True)])
def test_a_method_that_never_ran_holds_back_only_a_prompt_that_it_uses(
    bench, ollama, used, is_saved
):
    variant = wb.Variant(replace={"ask": {"Classify": "Sort"}})
    assert ("variant.json" in check(bench, ollama, METHODS % used, variant)) == is_saved


def test_an_option_for_every_node_reaches_one_that_no_stored_run_ran(bench, ollama):
    own = SHARING.replace("llm.invoke", 'ChatOllama(model="other", base_url=URL).invoke')
    code = NODES["message classes"] + own % "s['text'] == 'a fee'"
    check(bench, ollama, code, wb.Variant(options={"seed": 3}))


LABELS = """
KINDS = ["bill", "tech"]

def ask(state):
    said = llm.invoke("/".join(KINDS)).text
    return {"reply": said if said in KINDS else "unknown"}
"""


@pytest.mark.parametrize(
    ("code", "overrides"),
    [
        (LABELS, {"replace": {"ask": {"bill": "bill (refunds)"}}}),
        (asking('state["messages"]'), {"replace": {"ask": {"my card": "it"}}}),
        (
            "def ask(state, config):\n    llm.invoke(config['configurable'].get('word', 'Go'))",
            {"config": {"word": "Stop"}},
        ),
        (
            asking('state["text"]'),
            {"examples": {"ask": [("card", "1"), ("fee", "2")]}, "nearest": {"ask": 1}},
        ),
    ],
    ids=[
        "a label that is also compared",
        "a case's text",
        "config",
        "nearest",
    ],
)
def test_what_has_no_place_is_saved_and_applied_at_the_graph(bench, ollama, code, overrides):
    ollama.script = lambda request: Reply("bill")
    diff = check(bench, ollama, code, wb.Variant(**overrides))
    assert diff.startswith("# No place in the source was found for `")
    assert wb.Variant(**json.loads(Path("variant.json").read_bytes())) == wb.Variant(**overrides)
    assert wb.Variant(**overrides).patch(load()) == ""


@pytest.mark.parametrize(
    ("code", "variant", "said"),
    [
        (asking('"Go"'), wb.Variant(system={"aks": "x"}), "Did you mean 'ask'"),
        (asking('"Go"'), wb.Variant(replace={"ask": {"Stop": "x"}}), "reaches no call"),
        (asking("str(os.urandom(9))"), SYSTEM, "does not send the same requests"),
    ],
    ids=range(3),
)
def test_what_cannot_be_checked_gets_no_diff(bench, code, variant, said):
    graph = load(code)
    bench.debug(graph, GIVEN).resume()
    with pytest.raises(wb.WorkbenchError, match=said):
        variant.patch(graph)


def test_a_diff_needs_a_run_and_files_that_are_the_graphs_own(bench):
    graph = load(asking('"Go"'))
    with pytest.raises(wb.WorkbenchError, match="no open bench has run this graph"):
        SYSTEM.patch(graph)
    bench.debug(graph, GIVEN).resume()
    assert '("system", "Be brief.")' in SYSTEM.patch(graph)
    load(asking('"Stop"'))
    with pytest.raises(wb.WorkbenchError, match="load the graph again"):
        SYSTEM.patch(graph)


USING = f"""
with open("ran.txt", "a") as log:
    log.write("once")
bench = wb.Bench()
bench.debug(graph, {GIVEN}).resume()
print(wb.Variant(system={{"ask": "Be brief."}}).patch(graph))
"""
BUILDING = """
builder = StateGraph(State)
builder.add_node(ask)
builder.set_entry_point("ask")
graph = builder.compile()
"""


@pytest.mark.parametrize("label", ["cell [2]", "session.py"])
def test_of_a_notebook_or_a_script_only_what_makes_the_graph_runs_again(label):
    cells = [HEAD, NODES["message classes"], BUILDING, USING]
    in_cells = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "shell = InteractiveShell.instance()\n"
        f"for cell in {cells!r}:\n"
        "    shell.run_cell(cell, store_history=True)\n"
    )
    Path("session.py").write_text(in_cells if "cell" in label else "".join(cells))
    done = subprocess.run([sys.executable, "session.py"], capture_output=True, text=True)
    assert f"--- a/{label}" in done.stdout, done.stdout + done.stderr
    assert '+RULES = "Be brief."' in done.stdout and Path("ran.txt").read_text() == "once"
