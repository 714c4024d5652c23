"""Against real servers and a real model. The tests check what it said."""

import threading

import psutil
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_ollama import ChatOllama, OllamaEmbeddings
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

import workbench as wb
from tests.support.calling import ask, saying, scope_of
from tests.support.live import MODEL, llama_server, real_ollama
from tests.support.needs import eventually
from tests.support.scripted import job

pytestmark = pytest.mark.timeout(900)
ENDLESS = "Write a very long story about a lighthouse, in ten chapters."


@pytest.fixture(scope="module")
def real():
    with real_ollama() as server:
        yield server


@pytest.fixture(scope="module")
def llama():
    with llama_server("--parallel", "2", "--threads", "1") as server:
        yield server


def by_ollama(server, limit=40, **options):
    return ChatOllama(model=MODEL, base_url=server.url, temperature=0, num_predict=limit, **options)


def by_openai(server, limit=40):
    connection = {"base_url": f"{server.url}/v1", "api_key": "none", "max_retries": 0}
    return ChatOpenAI(model=MODEL, temperature=0, extra_body={"max_tokens": limit}, **connection)


@pytest.fixture(params=["Ollama", "Ollama by OpenAI's protocol", "llama-server"])
def llm(request):
    """Makes a chat model, given its limit of tokens."""
    server = request.getfixturevalue("llama" if request.param == "llama-server" else "real")
    make = by_ollama if request.param == "Ollama" else by_openai
    return lambda limit=40: make(server, limit)


def test_a_call_is_counted_cached_and_varied(bench, llm):
    run = ask(bench, saying(llm(), "What is the capital of France?")).resume()
    assert "Paris" in run.output["report"]
    assert run.calls.input_tokens[0] > 7 and run.calls.output_tokens[0] > 0
    again = run.fork(at=0).resume()
    assert (again.output, again.calls.source[0]) == (run.output, "cache")
    variant = wb.Variant(replace={"say": {"France": "Japan"}})
    assert "Tokyo" in run.fork(at=0, variant=variant).resume().output["report"]


def test_a_cut_reply_is_flagged_and_counted(bench, llm):
    calls = ask(bench, saying(llm(), ENDLESS), options={"num_predict": 5}).resume().calls
    assert (calls.finish[0], calls.output_tokens[0]) == ("length", 5)


def test_a_tool_runs_once_it_is_approved_and_a_fork_does_not_run_it_again(tmp_path, llm):
    paid = []

    @tool
    def pay(euros: int) -> str:
        """Pay an amount of euros."""
        paid.append(euros)
        return "Done. The receipt number is 7341."

    agent = create_agent(llm(60), [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
    asked = {"messages": [("user", "Pay 50 euros, then tell me the receipt number.")]}
    approval = {"decisions": [{"type": "approve"}]}
    with wb.Bench(tmp_path / "tools.db", replay_tools=True) as bench:
        run = bench.debug(agent, asked).resume()
        assert (run.status, paid) == ("waiting", [])
        assert "7341" in run.answer(approval).resume().output["messages"][-1].text
        fork = run.fork(at=0).resume().answer(approval).resume()
        assert (fork.status, set(fork.calls.source), paid) == ("finished", {"cache"}, [50])


def once_it_writes(run, action, shown="reply"):
    def wait_and_act():
        eventually(lambda: any(getattr(call, shown) for call in scope_of(run).streaming), 300)
        action()

    threading.Thread(target=wait_and_act, daemon=True).start()


def test_stop_ends_a_reply_and_the_server_answers_the_next(bench, llm):
    run = ask(bench, saying(llm(2_000), ENDLESS))
    once_it_writes(run, run.stop, shown="sent")  # A reply that is not streamed shows nothing.
    assert run.step().status == "paused"
    assert eventually(lambda: run.calls.finish.tolist()) == ["aborted"]
    assert "Rome" in ask(bench, saying(llm(), "Name Italy's capital.")).resume().output["report"]


@pytest.mark.parametrize("kind", [OllamaEmbeddings, OpenAIEmbeddings])
def test_a_retrieval_replays_with_no_server(bench, real, kind):
    def embedder(url):
        if kind is OllamaEmbeddings:
            return kind(model=MODEL, base_url=url)
        return kind(
            model=MODEL, base_url=f"{url}/v1", api_key="-", check_embedding_ctx_length=False
        )

    def finding(url):
        def find(state):
            texts = ["Interest rates rose in March.", "The cat sleeps on the sofa."]
            index = InMemoryVectorStore.from_texts(texts, embedder(url))
            return {"report": index.similarity_search("The dog sleeps on the bed.")[0].page_content}

        return find

    run = ask(bench, finding(real.url)).resume()
    assert "cat" in run.output["report"] and (run.calls.input_tokens > 0).all()
    with wb.Bench("new.db", recordings=bench.record("replies.json")) as new:
        again = ask(new, finding(real.url)).resume()
        assert (again.output, set(again.calls.source)) == (run.output, {"recording"})


def test_llama_server_reports_its_slots_and_refuses_a_prompt_that_does_not_fit(bench, llama):
    run = ask(bench, saying(by_openai(llama), "kelp " * 5_000))
    with pytest.raises(Exception, match="exceed"):
        run.resume()
    assert "more than fits" in run.calls.error[0]
    assert scope_of(run).gateway.most_slots() == 2


def test_research_gives_a_grounded_report(bench, real, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", real.url)
    monkeypatch.setenv("OLLAMA_MODEL", MODEL)
    graph, given = job("research")
    run = bench.debug(graph, given).resume()
    assert wb.scorers.numbers_consistent()(run.output, given)
    assert wb.scorers.citations_valid()(run.output, given)
    assert "market.md" in run.output["report"]
    assert (run.calls.input_tokens > 0).all() and set(run.calls.source) == {"live"}


def test_a_prompt_that_does_not_fit_is_refused_and_not_cut(bench, real):
    with pytest.raises(wb.ModelError, match="512-token context"):
        ask(bench, saying(by_ollama(real, num_ctx=512), "kelp " * 2_000)).resume()


@pytest.mark.parametrize("make", [by_ollama, by_openai])
def test_a_chat_whose_first_turn_ollama_dropped_is_an_error(bench, real, make):
    turns = [("user", "kelp " * 5_000), ("assistant", "Yes."), ("user", "And now?")]
    with pytest.raises(wb.ModelError, match="4,096-token context"):
        ask(bench, saying(make(real, 3), turns)).resume()


def test_llama_server_is_not_taken_to_have_changed_its_model(bench, llama):
    with pytest.raises(wb.WorkbenchError, match=f"'{MODEL}' answered"):
        ask(bench, saying(by_openai(llama, 3)), model="does-not-exist").resume()


def test_a_run_goes_on_after_its_server_was_killed_in_mid_reply(bench):
    with real_ollama() as server:
        run = ask(bench, saying(by_ollama(server, 40), ENDLESS))
        once_it_writes(run, lambda: kill(server))
        with pytest.raises(wb.ModelUnavailableError, match="broke"):
            run.step()
    assert (run.status, len(scope_of(run).outages)) == ("failed", 1)
    with real_ollama(port=int(server.url.rpartition(":")[2])):
        assert "lighthouse" in run.resume().output["report"].lower()
    assert run.calls.finish.tolist() == ["error", "length"]


def kill(server):
    """With the process that holds its model, which would otherwise be left behind."""
    process = psutil.Process(server.process.pid)
    for each in [process, *process.children(recursive=True)]:
        each.kill()
