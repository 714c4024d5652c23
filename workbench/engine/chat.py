"""Going on with a conversation: a user's text as input, and the runs on a `thread_id`."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from workbench.engine.invocation import configurable_of
from workbench.engine.memory import threads
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.store.database import Store


def as_input(said: Any, before: History) -> Any:
    """Text is a message from the user, in the field of the last input that now holds the chat."""
    given = before.setup("input")
    if not isinstance(said, str) or isinstance(given, str):
        return said
    chats = [
        name
        for name, value in before.state().items()
        if isinstance(value, list) and any(map(_is_message, value))
    ]
    fields = given if isinstance(given, dict) else getattr(given, "__dict__", {})
    chats = [name for name in chats if name in fields] or chats
    if len(chats) != 1:
        raise WorkbenchError(
            f"This run has {'several lists' if chats else 'no list'} of messages, so text alone "
            f"cannot be sent. Send a whole input, such as {given!r:.80}."
        )
    chat = before.state()[chats[0]]
    message = (
        {"role": "user", "content": said} if isinstance(chat[-1], dict) else HumanMessage(said)
    )
    # With no reducer, the input replaces the list.
    return {chats[0]: [message] if chats[0] in before.structure.merged else [*chat, message]}


def _is_message(item: Any) -> bool:
    return isinstance(item, BaseMessage) or (isinstance(item, dict) and "role" in item)


@dataclass
class Thread:
    """The runs that went on from one checkpoint of the user's own thread."""

    checkpoint: str | None
    runs: list[str] = field(default_factory=list)

    def last(self, store: Store) -> History | None:
        """One that has yet to take a step has added nothing to the thread."""
        stored = (History(store, run) for run in reversed(self.runs) if store.runs.find(run))
        return next((run for run in stored if run.step or run.status() != "paused"), None)


# They last as long as their checkpointer, as its own threads do.
_threads = WeakKeyDictionary[BaseCheckpointSaver[Any], dict[str, Thread]]()


def thread_of(graph: Graph, config: RunnableConfig | None) -> Thread | None:
    """If the user's own app has gone on with the thread since, it begins afresh from there."""
    configurable = configurable_of(graph, config or {})
    id, saver = configurable.get("thread_id"), graph.checkpointer
    if id is None or "checkpoint_id" in configurable or not isinstance(saver, BaseCheckpointSaver):
        return None
    head = threads.read(graph, configurable, {}, follows=False).get("")
    checkpoint, known = head.checkpoint["id"] if head else None, _threads.setdefault(saver, {})
    if str(id) not in known or known[str(id)].checkpoint != checkpoint:
        known[str(id)] = Thread(checkpoint)
    return known[str(id)]


def hand_over(run: str, successor: str) -> None:
    """`successor` is the next turn of `run`, or has taken its place."""
    for thread in (each for known in _threads.values() for each in known.values()):
        if run in thread.runs:
            thread.runs.append(successor)
