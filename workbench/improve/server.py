"""Questions of the search's own, put to the server that the node calls, by the node's client."""

from dataclasses import replace
from typing import TypedDict

from langgraph.graph import StateGraph

from workbench.engine import creation
from workbench.errors import ModelError
from workbench.improve.candidates import CannotPropose
from workbench.improve.trials import Trials
from workbench.models.calls.call import Call
from workbench.models.protocols.base import Json
from workbench.models.scope import CURRENT, unwatched
from workbench.models.servers.directory import by_model
from workbench.run import prepared, run_of
from workbench.store.records import CallRecord

LONGEST_ANSWER = 200  # tokens
# What makes a reply anything but a short text.
_SHAPING = {"format", "response_format", "tools", "tool_choice", "parallel_tool_calls", "stop"}
_SHAPING |= {"think", "system", "n"}


class _Writing(TypedDict):
    text: str


class NodesServer:
    def __init__(self, trials: Trials, call: CallRecord) -> None:
        self._trials, self.model = trials, call.model
        named = call.request.get("model") or ""
        self._last = trials.registry.gateway.last_asked.get((call.node, named))

    def sizes(self) -> dict[str, int]:
        """The bytes of each of its models, by full name. Empty if it does not say."""
        return by_model(self._page("/api/tags"), "size")

    def can_think(self) -> bool:
        return "thinking" in self._page("/api/show", {"model": self.model}).get("capabilities", ())

    def _page(self, path: str, body: Json | None = None) -> Json:
        if self._last is None or not self._last[0].expects_ollama:
            return {}
        return self._last[0].page(path, body) or {}

    def ask(self, question: str, model: str | None) -> str:
        """In a run of its own, so that the call is counted, cached and recorded."""
        if self._last is None:
            raise CannotPropose(f"The requests to {self.model} are in a protocol that is not read.")
        connection, asked = self._last
        trials, protocol = self._trials, asked.protocol
        request = {name: value for name, value in asked.request.items() if name not in _SHAPING}
        if options := request.get("options"):  # Another context size would reload the model.
            request["options"] = {name: options[name] for name in options.keys() & {"num_ctx"}}
        request |= {"model": model} if model else {}
        for name, value in (("temperature", 0), ("num_predict", LONGEST_ANSWER)):
            request = protocol.with_option(request, name, value) or request
        request = protocol.with_messages(request, [{"role": "user", "content": question}]) or {}

        def write(state: _Writing) -> None:
            scope = CURRENT.get()
            assert scope is not None
            with unwatched():
                list(Call(scope, connection, replace(asked, request=request)).pieces())

        trials.meter.check(len(question))
        graph = StateGraph(_Writing).add_node(write).set_entry_point("write").compile()
        history = creation.create(trials.registry.store, graph, {"text": question})
        trials.registry.store.runs.set_owner(history.id, trials.owner)
        run = run_of(trials.registry, history, graph)
        try:
            prepared(run).resume()
        except ModelError as error:
            raise CannotPropose(str(error)) from None
        finally:
            trials.meter.count(run)
        (call,) = history.calls()
        if call.error or not call.reply.strip():
            raise CannotPropose(call.error or f"{call.model} wrote nothing.")
        return call.reply.strip()
