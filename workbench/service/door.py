"""What every HTTP request passes first: the token, the rate limit and the size limit."""

import math
import secrets
import time

import limits
from starlette.datastructures import URL, Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.engine.creation import new_id
from workbench.service.telemetry import log
from workbench.settings import LOOPBACK, settings

LARGEST_BODY = 1_000_000


def refusal(status: int, message: str, trace_id: str = "", **headers: str) -> JSONResponse:
    trace_id = trace_id or new_id()
    log.info("refused", trace_id=trace_id, status=status, reason=message)
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return JSONResponse({"error": message, "trace_id": trace_id}, status, named)


class Door:
    def __init__(self, app: ASGIApp, rate: limits.RateLimitItem) -> None:
        self.app, self.rate, self.token = app, rate, settings().token
        self.limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        refused, body, more = self._refused(scope), b"", True
        while more and not refused:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
            refused = refusal(413, "The body is over 1 MB.") if len(body) > LARGEST_BODY else None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await (refused or self.app)(scope, again, send)

    def _refused(self, scope: Scope) -> JSONResponse | None:
        if self.token and scope["path"] != "/health":
            given = Headers(scope=scope).get("authorization", "").encode()
            if not secrets.compare_digest(given, f"Bearer {self.token}".encode()):
                return refusal(401, "A bearer token is needed.", WWW_Authenticate="Bearer")
        # Or a web page could reach this machine's port under a name of its own.
        if not self.token and URL(scope=scope).hostname not in LOOPBACK:
            return refusal(403, "Without WORKBENCH_TOKEN, only localhost is served.")
        caller = (scope.get("client") or [""])[0]
        if scope["method"] == "POST" and not self.limiter.hit(self.rate, caller):
            wait = self.limiter.get_window_stats(self.rate, caller).reset_time - time.time()
            return refusal(429, "Too many requests.", Retry_After=str(max(1, math.ceil(wait))))
        return None
