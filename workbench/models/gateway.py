"""A bench's way to its models: recordings, the cache of replies, the servers and the prices."""

from typing import TYPE_CHECKING, Any

from workbench.models import recordings as recorded
from workbench.models.cache import ReplyCache
from workbench.models.policy import Permissions
from workbench.models.servers.directory import Servers, full_name
from workbench.settings import settings

if TYPE_CHECKING:  # A graph that only carries a Variant must not load the database.
    from workbench.models.calls.exchange import Asked
    from workbench.models.servers.connection import Connection
    from workbench.store.database import Store


class Gateway:
    """One per bench."""

    def __init__(
        self,
        store: "Store",
        recordings: recorded.Source | None = None,
        permissions: Permissions | None = None,
    ) -> None:
        self.store = store
        self.recordings = {} if recordings is None else recorded.load(recordings)
        self.loaded: dict[str, dict[str, Any]] = {}  # the replies of each export, by its run
        self.permissions = permissions or Permissions()
        self.cache = ReplyCache(store)
        self.servers = Servers()
        self.reserved_share = 0.0  # of a server's slots, kept for nodes that have priority
        self.prices = dict(settings().prices)
        # By node and model, the last call, so that a search can put a question in the same way.
        self.last_asked: dict[tuple[str, str], tuple[Connection, Asked]] = {}
        self.drivers: set[Any] = set()  # those with a live graph, to be closed with the bench
        self.tools_under_way: dict[tuple[str, str], str] = {}  # {(sharing, tool call): run}

    def cost(self, model: str, input_tokens: int | None, output_tokens: int | None) -> float | None:
        prices = {full_name(name): price for name, price in self.prices.items()}
        price = prices.get(full_name(model))
        if price is None or input_tokens is None or output_tokens is None:
            return None
        return (input_tokens * price[0] + output_tokens * price[1]) / 1_000_000

    def most_slots(self) -> int:
        """The most calls at once that any server has taken so far."""
        return self.servers.most_slots()
