"""The queue: streaq, on Redis Streams. No other module knows of either.

A message is only a run's id. Sending one twice does no harm, and one that Redis lost is sent again.
"""

import asyncio
import json
import signal
from datetime import timedelta
from functools import partial
from typing import Any

from streaq import StreaqRetry, Worker

from workbench.common import loop
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.service.executor import Executor
from workbench.service.lifecycle import OPEN, find
from workbench.service.telemetry import keep_going, log, start_log
from workbench.settings import settings
from workbench.store.encoding.secrets import without_secrets
from workbench.store.records import RequestRecord


class _Queue(Worker[None]):
    """Each named queue has its own streams and its own share of a worker."""

    def __init__(self, url: str, queue: str, **options: Any) -> None:
        super().__init__(
            url,
            queue_name=f"workbench-{queue}",
            priorities=["low", "normal", "high"],
            serializer=partial(json.dumps, default=repr),
            deserializer=json.loads,
            prefetch=1,  # What is fetched early cannot be overtaken by a higher priority.
            **options,
        )

    async def signal_handler(self, scope: Any) -> None:
        """A worker simply dies. Its tasks go on elsewhere from their last step."""

    async def send(self, request: RequestRecord) -> None:
        message = self.enqueue_unsafe("execute", request.run).start(priority=request.priority)
        message.id = f"{request.run}-{request.round}"
        await message


class Sender:
    """Sends without making its caller wait for Redis."""

    def __init__(self, url: str, queues: list[str]) -> None:
        self.url = url
        self.outboxes = {queue: asyncio.Queue[RequestRecord]() for queue in queues}
        self.connected: dict[str, bool] = dict.fromkeys(queues, False)

    def send(self, request: RequestRecord) -> None:
        if self.connected.get(request.queue):  # If not, a worker's sweep finds it.
            self.outboxes[request.queue].put_nowait(request)

    async def run(self) -> None:
        await asyncio.gather(
            *(keep_going(partial(self._connect, queue)) for queue in self.outboxes)
        )

    async def _connect(self, name: str) -> None:
        try:
            async with _Queue(self.url, name) as queue:
                self.connected[name] = True
                while True:
                    try:
                        request = await asyncio.wait_for(self.outboxes[name].get(), 2)
                    except TimeoutError:
                        await queue.redis.ping()
                    else:
                        await queue.send(request)
        finally:
            self.connected[name] = False


def work(executor: Executor, url: str, tasks: int, lease: int) -> None:
    """Be a worker, until the process is ended."""
    sender = Sender(url, executor.intake.queues)

    async def execute(run: str) -> None:
        if (delay := await asyncio.wrap_future(loop.submit(executor.execute(run)))) is not None:
            raise StreaqRetry(delay=timedelta(seconds=delay))

    async def consume(name: str) -> None:
        queue = _Queue(url, name, concurrency=tasks, idle_timeout=lease)
        queue.task(name="execute", max_tries=None, silent=True, ttl=0)(execute)
        await queue.run_async()

    async def sweep() -> None:
        for tick in range(lease):  # Answers are looked for each second, lost messages less often.
            idle = lease if tick == 0 else float("inf")
            for request in await asyncio.to_thread(executor.intake.unfinished, idle):
                sender.send(request)
            await asyncio.sleep(1)

    async def everything() -> None:
        queues = [keep_going(partial(consume, name)) for name in executor.intake.queues]
        await asyncio.gather(sender.run(), keep_going(sweep), *queues)

    start_log()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    log.info("worker", queues=executor.intake.queues, pipelines=list(executor.intake.graphs))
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
        self._url = redis_url or settings().redis_url
        self._pipeline, self._queue = pipeline, line
        if not self._url:
            raise WorkbenchError("Give Workers a Redis URL, or set WORKBENCH_REDIS_URL.")

    async def execute(self, run: History, graph: Any) -> None:
        """`Bench.compare` calls this for each run."""
        store, pipeline = run.store, self._pipeline or graph.name
        request = RequestRecord(
            run=run.id,
            kind="trial",
            pipeline=pipeline,
            queue=self._queue,
            environment=settings().environment,
        )
        store.requests.add(request)  # An interrupted experiment may have added it already.
        try:
            async with _Queue(str(self._url), self._queue) as queue:
                await queue.send(find(store, run.id))
        except Exception as error:
            cause = without_secrets(repr(error))
            raise WorkbenchError(f"Cannot reach the workers' Redis: {cause}") from error
        while (request := find(store, run.id)).state in OPEN:
            await asyncio.sleep(0.2)
        if request.error == "failed" and run.status() != "failed":
            store.requests.drop(run.id)
            raise WorkbenchError(
                f"The workers do not serve this graph as {pipeline!r}. Start them with it, and "
                "give its name as Workers(pipeline=...). Or they lack a key that is in its config "
                "or context. Keys are not stored, so set it in their environment."
            )
