"""The queue: streaq, on Redis Streams. No other module knows of either.

A message is only a run's id. Sending one twice does no harm, and one that Redis lost is sent again.
"""

import asyncio
import json
import signal
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from streaq import StreaqRetry, Worker

from workbench import loop
from workbench.errors import WorkbenchError
from workbench.history.history import History, Row
from workbench.service import desk
from workbench.service.executor import Executor
from workbench.service.telemetry import keep_going, log, start_log
from workbench.settings import settings
from workbench.store.tables import requests


class _Line(Worker[None]):
    """Each business line has its own streams and its own share of a worker."""

    def __init__(self, url: str, line: str, **options: Any) -> None:
        super().__init__(
            url,
            queue_name=f"workbench-{line}",
            priorities=["low", "normal", "high"],
            serializer=partial(json.dumps, default=repr),
            deserializer=json.loads,
            prefetch=1,  # What is fetched early cannot be overtaken by a higher priority.
            **options,
        )

    async def signal_handler(self, scope: Any) -> None:
        """A worker simply dies. Its tasks go on elsewhere from their last step."""

    async def send(self, row: Row) -> None:
        message = self.enqueue_unsafe("execute", row.run).start(priority=row.priority)
        message.id = f"{row.run}-{row.round}"
        await message


class Sender:
    """Sends without making its caller wait for Redis."""

    def __init__(self, url: str, lines: list[str]) -> None:
        self.url = url
        self.outboxes = {line: asyncio.Queue[Row]() for line in lines}
        self.connected: dict[str, bool] = dict.fromkeys(lines, False)

    def send(self, row: Row) -> None:
        if self.connected.get(row.line):  # If not, a worker's sweep finds it.
            self.outboxes[row.line].put_nowait(row)

    async def run(self) -> None:
        await asyncio.gather(*(keep_going(partial(self._connect, line)) for line in self.outboxes))

    async def _connect(self, name: str) -> None:
        try:
            async with _Line(self.url, name) as line:
                self.connected[name] = True
                while True:
                    try:
                        row = await asyncio.wait_for(self.outboxes[name].get(), 2)
                    except TimeoutError:
                        await line.redis.ping()
                    else:
                        await line.send(row)
        finally:
            self.connected[name] = False


def work(executor: Executor, url: str, tasks: int, lease: int) -> None:
    """Be a worker, until the process is ended."""
    sender = Sender(url, executor.desk.lines)

    async def execute(run: str) -> None:
        if (delay := await asyncio.wrap_future(loop.submit(executor.execute(run)))) is not None:
            raise StreaqRetry(delay=timedelta(seconds=delay))

    async def consume(name: str) -> None:
        line = _Line(url, name, concurrency=tasks, idle_timeout=lease)
        line.task(name="execute", max_tries=None, silent=True, ttl=0)(execute)
        await line.run_async()

    async def sweep() -> None:
        for tick in range(lease):  # Answers are looked for each second, lost messages less often.
            idle = lease if tick == 0 else float("inf")
            for row in await asyncio.to_thread(list, executor.desk.unfinished(idle)):
                sender.send(row)
            await asyncio.sleep(1)

    async def everything() -> None:
        lines = [keep_going(partial(consume, name)) for name in executor.desk.lines]
        await asyncio.gather(sender.run(), keep_going(sweep), *lines)

    start_log()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    log.info("worker", lines=executor.desk.lines, pipelines=list(executor.desk.graphs))
    asyncio.run(everything())


class Workers:
    """Lets `bench.compare(..., workers=Workers())` spread its cases over `workbench worker`s.

    The bench must be on the workers' store, and they must serve the same graph.

    Args:
        redis_url: By default, WORKBENCH_REDIS_URL.
        pipeline: The name that the workers serve the graph under. By default, the graph's own.
        line: The business line to queue on.
    """

    def __init__(
        self,
        redis_url: str | None = None,
        *,
        pipeline: str | None = None,
        line: str = "experiments",
    ) -> None:
        self._url, self._pipeline, self._line = redis_url or settings().redis_url, pipeline, line
        if not self._url:
            raise WorkbenchError("Give Workers a Redis URL, or set WORKBENCH_REDIS_URL.")

    async def execute(self, run: History, graph: Any) -> None:
        """`Bench.compare` calls this for each run."""
        store, pipeline = run.store, self._pipeline or graph.name
        with suppress(desk.Conflict):  # An interrupted experiment has queued it already.
            desk.enter(store, run.id, "trial", pipeline, line=self._line)
        try:
            async with _Line(str(self._url), self._line) as line:
                await line.send(desk.find(store, run.id))
        except Exception as error:
            raise WorkbenchError(f"Cannot reach the workers' Redis: {error!r}") from error
        while (row := desk.find(store, run.id)).state in desk.OPEN:
            await asyncio.sleep(0.2)
        if row.error == "failed" and run.status() != "failed":
            store.write(requests.delete().filter_by(run=run.id))
            raise WorkbenchError(
                f"The workers do not serve this graph as {pipeline!r}. Start them with it, and "
                "give its name as Workers(pipeline=...)."
            )
