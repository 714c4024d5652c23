"""A support agent that chats, remembers, and pays refunds once a person approves."""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt
from langchain_ollama import ChatOllama
from langgraph.store.memory import InMemoryStore
from prompts import SYSTEM
from tools import CUSTOMER, get_order, refund, remember


@dynamic_prompt
def with_memory(request):
    facts = [item.value["text"] for item in request.runtime.store.search(CUSTOMER)]
    return SYSTEM.format(memory=" ".join(facts) or "nothing yet.")


model = ChatOllama(
    model=os.environ["OLLAMA_MODEL"],
    base_url=os.environ["OLLAMA_BASE_URL"],
    temperature=0,
    num_predict=120,
)
graph = create_agent(
    model,
    [get_order, refund, remember],
    middleware=[with_memory, HumanInTheLoopMiddleware({"refund": True})],
    store=InMemoryStore(),
)
