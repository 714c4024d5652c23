"""What every HTTP request passes first: the token, the rate limit and the size limit."""

import math
import secrets
import time

import limits
from starlette.datastructures import URL, Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.service.responses import refusal
from workbench.settings import LOOPBACK, settings

LARGEST_BODY = 1_000_000


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, rate: limits.RateLimitItem) -> None:
        self.app, self.rate, self.token = app, rate, settings().token
        self.limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refused := self._refusal(scope):
            return await refused(scope, receive, send)
        body = await _body(receive)
        if body is None:
            return await refusal(413, "The body is over 1 MB.")(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, receive_again, send)

    def _refusal(self, scope: Scope) -> Response | None:
        if self.token and scope["path"] != "/health":
            given = Headers(scope=scope).get("authorization", "").encode()
            if not secrets.compare_digest(given, f"Bearer {self.token}".encode()):
                challenge = {"WWW-Authenticate": "Bearer"}
                return refusal(401, "A bearer token is needed.", headers=challenge)
        # Or a web page could reach this machine's port under a name of its own.
        if not self.token and URL(scope=scope).hostname not in LOOPBACK:
            return refusal(403, "Without WORKBENCH_TOKEN, only localhost is served.")
        caller = (scope.get("client") or [""])[0]
        if scope["method"] == "POST" and not self.limiter.hit(self.rate, caller):
            reset = self.limiter.get_window_stats(self.rate, caller).reset_time
            seconds = max(1, math.ceil(reset - time.time()))
            return refusal(429, "Too many requests.", headers={"Retry-After": str(seconds)})
        return None


async def _body(receive: Receive) -> bytes | None:
    """None as soon as it is too large."""
    body = b""
    while True:
        message = await receive()
        body += bytes(message.get("body", b""))
        if len(body) > LARGEST_BODY:
            return None
        if not message.get("more_body"):
            return body
