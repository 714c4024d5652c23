"""Tells a server's bad minute, which is no result, from a request that keeps failing."""

import asyncio
from collections.abc import Sequence

from workbench.errors import ModelUnavailableError
from workbench.models.scope import Outage

PAUSES = (0.5, 1, 2, 4, 8, 15)  # seconds. After the last, the experiment stops unfinished.
STRIKES = 3  # failures in a row with the server up, after which the failure is the request's


class Patience:
    """For the attempts at one piece of work."""

    def __init__(self) -> None:
        self.waiting = False
        self._furthest = 0
        self._pauses = iter(PAUSES)
        self._strikes = 0

    async def worth_another_attempt(self, outages: Sequence[Outage], answered: int = 0) -> bool:
        """Called after each attempt, with its outages and the number of its calls answered.

        False if the attempt stands as a result. Otherwise this waits until the server answers,
        and raises if that takes too long.
        """
        if not outages:
            return False
        if answered > self._furthest:  # It is another request that failed this time.
            self._furthest, self._pauses, self._strikes = answered, iter(PAUSES), 0
        outage = outages[0]
        self.waiting = True
        try:
            is_up = await asyncio.to_thread(outage.probe)
            self._strikes = self._strikes + 1 if is_up else 0
            if self._strikes == STRIKES:
                return False
            for pause in self._pauses:
                await asyncio.sleep(pause)
                if is_up or await asyncio.to_thread(outage.probe):
                    return True
        finally:
            self.waiting = False
        raise ModelUnavailableError(str(outage.error))
