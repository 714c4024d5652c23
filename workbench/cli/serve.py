"""`workbench serve` and `workbench worker`."""

import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.bench import Bench
from workbench.cli import arguments
from workbench.errors import WorkbenchError
from workbench.settings import LOOPBACK, settings

Graphs = Annotated[
    list[str] | None, typer.Argument(help=f"Your own graphs: {arguments.OWN_GRAPH}.")
]
Redis = Annotated[str | None, typer.Option(help="Redis's URL, or WORKBENCH_REDIS_URL.")]
Timeout = Annotated[float, typer.Option(min=1, help="Seconds of work before a task is dead.")]
Lines = Annotated[list[str] | None, typer.Option(help="A business line. Repeatable.")]


def _service(module: str) -> Any:
    try:
        return import_module(f"workbench.service.{module}")
    except ModuleNotFoundError as error:
        raise WorkbenchError(f'The service needs {error.name}: pip install ".[service]".') from None


def serve(
    graphs: Graphs = None,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs WORKBENCH_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    *,
    sources: arguments.Sources,
    variant: arguments.VariantFile = None,
    canary: arguments.VariantFile = None,
    canary_share: Annotated[float, typer.Option(min=0, max=1)] = 0.1,
    rate_limit: Annotated[str, typer.Option(help="For each caller.")] = "1200/minute",
    store: arguments.Store = None,
    redis: Redis = None,
    line: Lines = None,
    cluster: Annotated[
        int, typer.Option(help="Also start Redis, PostgreSQL and this many workers.")
    ] = 0,
    timeout: Timeout = 600,
) -> None:
    """Serve pipelines over HTTP. With Redis it only accepts and reports, and workers execute."""
    if not settings().token and host not in LOOPBACK:
        raise WorkbenchError(f"To listen on {host}, set WORKBENCH_TOKEN to a long secret.")
    catalogue, redis = sources.catalogue(graphs or []), redis or settings().redis_url
    arms = {"main": arguments.read_variant(variant), "canary": arguments.read_variant(canary)}
    api = _service("api")
    with ExitStack() as stack:
        if cluster:
            options = [f"--{k}={v}" for k, v in {"timeout": timeout, **vars(sources)}.items() if v]
            options += [*(f"--line={each}" for each in line or ()), *(graphs or ())]
            command = [sys.executable, "-m", "workbench", "worker", *options]
            folder = Path(".workbench/cluster")
            store, redis = stack.enter_context(
                _service("cluster").started(folder, cluster, command)
            )
        bench = stack.enter_context(Bench(store))
        intake = _service("intake").Intake(
            bench, catalogue, arms, canary_share if canary else 0, line
        )
        api.serve(api.application(intake, redis, rate_limit, timeout), host, port)


def worker(
    graphs: Graphs = None,
    *,
    sources: arguments.Sources,
    store: arguments.Store = None,
    redis: Redis = None,
    line: Lines = None,
    tasks: Annotated[int, typer.Option(min=1, help="Tasks at once, for each line.")] = 16,
    timeout: Timeout = 600,
    lease: Annotated[
        int, typer.Option(min=1, help="Seconds before a dead worker's tasks move.")
    ] = 30,
) -> None:
    """Execute queued tasks, with the Ollama at OLLAMA_BASE_URL."""
    if not (redis := redis or settings().redis_url):
        raise WorkbenchError("A worker needs Redis: give --redis or WORKBENCH_REDIS_URL.")
    catalogue = sources.catalogue(graphs or [])
    with Bench(store) as bench:
        intake = _service("intake").Intake(bench, catalogue, queues=line)
        _service("queue").work(_service("executor").Executor(intake, timeout), redis, tasks, lease)
