"""Web search. Nothing uses it unless you give it to an Agent."""

import ipaddress
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import httpx

from workbench.agents.documents import Passage
from workbench.errors import WorkbenchError
from workbench.rehearsal.marks import read_only

SECONDS, LARGEST_PAGE, LONGEST_TEXT, REDIRECTS = 10, 2_000_000, 4_000, 3


def web_search(
    find: Callable[[str], Iterable[str]] | None = None, *, pages: int = 3
) -> Callable[[str], list[Passage]]:
    """A tool that searches the web and reads the first pages. It sends the query off the machine.

    It needs the `[web]` extra. `find(query)` gives addresses; by default, from DuckDuckGo.
    """
    try:
        import trafilatura
        from ddgs import DDGS
    except ImportError:
        raise WorkbenchError('Web search needs an extra: pip install ".[web]".') from None

    @read_only
    def search_web(query: str) -> list[Passage]:
        """Search the web, and read the best pages."""
        deadline, passages = time.monotonic() + SECONDS, []
        urls = find(query) if find else [hit["href"] for hit in DDGS(timeout=5).text(query)]
        for url in list(urls)[:pages]:
            with suppress(WorkbenchError, httpx.HTTPError, httpx.InvalidURL, OSError):
                if text := trafilatura.extract(fetch(url, deadline)):
                    passages.append(Passage(text[:LONGEST_TEXT], url))
        return passages

    return search_web


def public_address(host: str) -> str:
    addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
    if not all(address.is_global and not address.is_multicast for address in addresses):
        raise WorkbenchError(f"{host} is a private address, which web search does not read.")
    return str(addresses[0])


def fetch(address: str, deadline: float) -> bytes:
    url = httpx.URL(address)
    for _ in range(REDIRECTS + 1):
        if url.scheme not in ("http", "https"):
            raise WorkbenchError(f"{url} is not a web address.")
        # Connecting to the address that was checked leaves a name no chance to change its answer.
        pinned, left = url.copy_with(host=public_address(url.host)), deadline - time.monotonic()
        headers = {"Host": url.netloc.decode(), "Accept-Encoding": "identity"}
        with (
            httpx.Client(timeout=max(left, 0.01), trust_env=False) as client,
            client.stream(
                "GET", pinned, headers=headers, extensions={"sni_hostname": url.host}
            ) as page,
        ):
            if page.is_redirect:
                url = url.join(page.headers.get("location", ""))
                continue
            body = bytearray()
            for chunk in page.raise_for_status().iter_raw():
                body += chunk
                if len(body) > LARGEST_PAGE or time.monotonic() > deadline:
                    raise WorkbenchError(f"{url} is too large or too slow.")
            return bytes(body)
    raise WorkbenchError(f"{address} redirects too often.")
