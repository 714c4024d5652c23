"""Tells a server's bad minute, which is no result, from a request that keeps failing."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from workbench.errors import ModelUnavailableError
from workbench.models import failures
from workbench.models.scope import Outage
from workbench.store.records import CallRecord

PAUSES = (0.5, 1, 2, 4, 8, 15)  # seconds. After the last, the experiment stops unfinished.
STRIKES = 3  # failures in a row with the server up, after which the failure is the request's
RATE_LIMITS = 25  # that one request waits out, before the experiment stops unfinished
LONGEST_WAIT = 600  # seconds. A server that asks for more stops it at once.


class Patience:
    """For the attempts at one piece of work."""

    def __init__(self) -> None:
        self.waiting = False
        self._furthest = 0
        self._failures = self._limits = self._strikes = 0

    async def worth_another_attempt(self, outages: Sequence[Outage], answered: int = 0) -> bool:
        """Called after each attempt, with its outages and the number of its calls answered.

        False if the attempt stands as a result. Otherwise this pauses, and raises once there have
        been too many pauses. It also raises if the attempt was not made as its Variant says.
        """
        if not outages:
            return False
        for outage in outages:
            if isinstance(outage.error, failures.OverrideRefused):
                raise outage.error
        if answered > self._furthest:  # It is another request that failed this time.
            self._furthest = answered
            self._failures = self._limits = self._strikes = 0
        # An attempt can stand only if its requests may have caused all that went wrong in it.
        others = [each for each in outages if not failures.may_be_the_requests(each.error)]
        outage = (others or outages)[0]
        self.waiting = True
        try:
            is_strike = not others and await asyncio.to_thread(outage.probe)
            self._strikes = self._strikes + 1 if is_strike else 0
            if self._strikes == STRIKES:
                return False
            await asyncio.sleep(self._pause(outage.error))
        finally:
            self.waiting = False
        return True

    def _pause(self, error: Exception) -> float:
        if getattr(error, "status_code", None) == failures.RATE_LIMITED:
            self._limits += 1
            pause, is_too_often = min(self._limits, len(PAUSES)), self._limits > RATE_LIMITS
        else:
            self._failures += 1
            pause, is_too_often = self._failures, self._failures > len(PAUSES)
        asked = getattr(error, "retry_after", None) or 0
        if is_too_often or asked > LONGEST_WAIT:
            raise ModelUnavailableError(str(error))
        return max(PAUSES[pause - 1], asked)


def stored(calls: Iterable[CallRecord], probe: Callable[[], bool]) -> list[Outage]:
    """The outages of a run that was driven in another process."""
    found: list[tuple[str, Outage]] = []
    for call in calls:
        if call.details.get("retried"):
            found = [each for each in found if (each[0], each[1].key) != (call.task, call.key)]
        if call.details.get("outage"):
            message = call.error or "The model server broke off in mid-reply."
            status = call.details.get("turned_away")
            error = failures.Busy(message, status) if status else failures.Broken(message)
            error.retry_after = call.details.get("retry_after")
            found.append((call.task, Outage(error, call.key or "", probe)))
    return [outage for _, outage in found]
