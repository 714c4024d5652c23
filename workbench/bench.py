"""One store, and the runs and experiments in it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd
from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore
from langgraph.types import Command

from workbench.cases.case import Cases
from workbench.engine import chat
from workbench.engine.registry import Registry
from workbench.engine.setups import RunSetup
from workbench.errors import WorkbenchError
from workbench.experiments import evidence
from workbench.experiments.experiment import Experiment, run_experiment
from workbench.experiments.plan import (
    Answers,
    CaseSet,
    Plan,
    Setup,
    User,
    arms_of,
    check_scorers,
)
from workbench.experiments.runner.attempts import Workers
from workbench.experiments.runner.runner import Options
from workbench.experiments.scores import Scorers
from workbench.history import archive, overview
from workbench.history.structure import Graph, GraphStructure
from workbench.improve.proof import CURRENT, Goal
from workbench.improve.search import Improvement, improve
from workbench.models import recordings as recorded
from workbench.models.calls import transport
from workbench.models.gateway import Gateway
from workbench.models.policy import Permissions, Stub, checked_names, checked_stubs
from workbench.run import Run, prepared, run_of
from workbench.settings import settings
from workbench.store.database import Store
from workbench.variant.record import Variant


class Bench:
    """A store of runs, experiments and cached replies.

    Args:
        path: A SQLite file or a PostgreSQL URL. By default `.workbench/bench.db`.
        recordings: A file, or a folder of files, that `record()` wrote. A request found there
            is answered from it, with no server.
        allow: The tools and nodes that may run in a rehearsal, or True for all. Forks and
            experiments are rehearsals, and are held before any other acts on the world.
        stubs: By name, what runs in place of a tool or a node in a rehearsal. It takes the tool's
            arguments, or the node's state.
        replay_tools: A rehearsal that makes the same tool call as its original, or as another
            variant on its case, gets that result, and the tool does not run.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        recordings: recorded.Source | None = None,
        allow: Iterable[str] | bool = (),
        stubs: Mapping[str, Stub] | None = None,
        replay_tools: bool = True,
    ) -> None:
        permissions = Permissions(allow, stubs, replay_tools)
        transport.install()
        self._store = Store(settings().store if path is None else path)
        try:
            self._gateway = Gateway(self._store, recordings, permissions)
        except BaseException:
            self._store.close()
            raise
        self._registry = Registry(self._gateway)

    def debug(
        self,
        graph: Graph,
        input: Any,
        *,
        variant: Variant | None = None,
        config: RunnableConfig | None = None,
        context: Any = None,
        name: str | None = None,
        after: Run | None = None,
        store: BaseStore | None = None,
    ) -> Run:
        """A new Run, paused before its first node. The arguments are those of `graph.invoke`.

        With `after`, it starts from that finished run's blackboard, as on the same thread.
        So it does with the `thread_id` of an earlier run, if the graph has a checkpointer.
        `store` is a LangGraph store. The run works on a copy, as it was at the start.
        """
        before = after._history if after else None
        if before:
            before.check_finished()
        GraphStructure.of(graph)  # It refuses what is no graph.
        thread = chat.thread_of(graph, config)
        last = thread.last(self._store) if thread and not before else None
        if last and (input is None or isinstance(input, Command)):
            return _resumed(self.open(last.id), input)
        setup = RunSetup(variant, config, context, store, name, after=before or last)
        driver = self._registry.start(graph, input, setup)
        if thread:
            thread.runs.append(driver.history.id)
        return prepared(run_of(self._registry, driver.history))

    def open(
        self,
        run_id: str,
        graph: Graph | None = None,
        *,
        config: RunnableConfig | None = None,
        context: Any = None,
        store: BaseStore | None = None,
    ) -> Run:
        """A stored Run. It can be read with no graph, and continued with one.

        A run that is open already is that same object, and goes on with `graph` if one is given.
        Give `config`, `context` or `store` again only if it held something that cannot be stored.
        """
        run = run_of(self._registry, run_id)
        nodes = run._history.structure.nodes
        if graph is not None and nodes.keys().isdisjoint(GraphStructure.of(graph).nodes):
            raise WorkbenchError(
                f"Run {run.id} is of another graph. Give the one with the nodes {', '.join(nodes)}."
            )
        given = {"config": config, "context": context, "store": store}
        run._driver.use(graph, **{part: v for part, v in given.items() if v is not None})
        return run

    def compare(
        self,
        graph: Graph,
        cases: Cases | Iterable[Run],
        *,
        variants: Mapping[str, Variant | Graph],
        scorers: Scorers | None = None,
        repeats: int = 1,
        name: str | None = None,
        node: str | None = None,
        budget: int | None = None,
        config: RunnableConfig | None = None,
        context: Any = None,
        workers: Workers | None = None,
        store: BaseStore | None = None,
        answers: Answers | None = None,
        concurrency: int | None = None,
        stop_early: bool = False,
        setup: Setup | None = None,
        user: User | None = None,
    ) -> Experiment:
        """Run every variant on every case, and judge them. The first variant is the baseline.

        If it is interrupted, the same call goes on from the cases that were finished.

        Args:
            cases: A list of dicts, a DataFrame or a file. Or stored Runs, for a shadow run on
                their inputs. A case with `turns` is played as a conversation.
            variants: By name, each a Variant or another compiled graph.
            scorers: By name, each `f(output, case)`, plain or async. With a parameter named `run`
                it gets the Run. It returns a bool, a number, None where it does not apply, or
                `(value, reason)`.
            repeats: How often to run each case. Later repeats get other seeds.
            node: Compare this node alone, on what it was given in the Runs that are `cases`.
            budget: Start no more cases once this many tokens have been spent, with a judge's.
            workers: A `workbench.service.Workers`, to spread the cases over them.
            store: A LangGraph store. Each run sees it as it was at the start.
            answers: `f(interrupt, case)`, which replies to each `interrupt()`.
            concurrency: How many model calls to send at once. By default, what the server takes.
            stop_early: Take the cases in a random order, and end as soon as the verdict on the
                first scorer is settled.
            setup: `f(case)`, called before each run, to reset a test database. The runs then go
                one at a time, and replay no tool.
            user: `f(output, case)`, which gives the next input of a conversation, or None to end.
        """
        scorers = {} if scorers is None else scorers
        check_scorers(scorers)
        arms = arms_of(graph, variants, node)
        plan = Plan(
            arms,
            CaseSet.of(cases, [arm.graph for arm in arms.values()], scorers, node, user),
            scorers,
            repeats=repeats,
            node=node,
            config=config or {},
            context=context,
            store=store,
            answers=answers,
            stop_early=stop_early,
            setup=setup,
        )
        return run_experiment(self._registry, plan, Options(name, budget, workers, concurrency))

    def improve(
        self,
        graph: Graph,
        cases: Cases | Iterable[Run],
        *,
        scorers: Scorers,
        node: str | None = None,
        goal: Goal = "quality",
        teacher: str | None = None,
        budget: int | None = None,
        name: str | None = None,
        config: RunnableConfig | None = None,
        context: Any = None,
        store: BaseStore | None = None,
        answers: Answers | None = None,
        setup: Setup | None = None,
        user: User | None = None,
    ) -> Improvement:
        """Search for a better Variant on half of the cases, and test the best on the other half.

        If it is interrupted, the same call goes on from the cache. The last six arguments are
        those of `compare`.

        Args:
            scorers: The first is the aim. The others must not get worse.
            node: The node to work on. By default it is chosen from the losses.
            goal: "quality", or "tokens" for the cheapest Variant that is shown to be no worse.
            teacher: A stronger model, whose replies may become examples.
            budget: The tokens for the search and the test together. A server that is not on
                this machine needs one.
            name: For the experiment that tests the winner.
        """
        check_scorers(scorers)
        plan = Plan(
            arms_of(graph, {CURRENT: Variant()}),
            CaseSet.of(cases, [graph], scorers, user=user),
            scorers,
            config=config or {},
            context=context,
            store=store,
            answers=answers,
            setup=setup,
        )
        return improve(self._registry, plan, node, goal, teacher, budget, name)

    def experiment(self, experiment_id: str, graph: Graph | None = None) -> Experiment:
        """A stored Experiment, by id or name. With `graph`, its runs can go on."""
        return Experiment(self._registry, experiment_id, graph)

    @property
    def runs(self) -> pd.DataFrame:
        """A row per run, oldest first."""
        return overview.runs(self._store)

    @property
    def experiments(self) -> pd.DataFrame:
        """A row per experiment, oldest first."""
        return evidence.listing(self._store)

    @property
    def allow(self) -> Any:
        """The names of the tools and nodes that may run in a rehearsal, or True for all."""
        return self._gateway.permissions.allow

    @allow.setter
    def allow(self, names: Iterable[str] | bool) -> None:
        self._gateway.permissions.allow = checked_names(names)

    @property
    def stubs(self) -> dict[str, Stub]:
        """By name, the functions that run in place of tools and nodes in a rehearsal."""
        return self._gateway.permissions.stubs

    @stubs.setter
    def stubs(self, stubs: Mapping[str, Stub]) -> None:
        self._gateway.permissions.stubs = checked_stubs(stubs)

    @property
    def prices(self) -> dict[str, tuple[float, float]]:
        """`{model: (input, output)}`, per million tokens. Set it to fill the `cost` columns."""
        return self._gateway.prices

    @prices.setter
    def prices(self, prices: Mapping[str, tuple[float, float]]) -> None:
        try:
            self._gateway.prices = {m: (float(a), float(b)) for m, (a, b) in prices.items()}
        except (TypeError, ValueError, AttributeError):
            raise WorkbenchError(
                "Prices are {model: (input, output)}, per million tokens."
            ) from None

    def record(self, path: str | Path) -> Path:
        """Write every finished Ollama call of this bench to a file for `Bench(recordings=...)`."""
        calls = self._store.calls.all()
        recorded.save(Path(path), recorded.entries(calls))
        return Path(path)

    def load(self, path: str | Path, graph: Graph | None = None) -> Run:
        """Add a run that `Run.export` wrote. Its replies answer that run and its forks alone."""
        id = archive.load(self._store, Path(path))
        self._gateway.loaded[id] = recorded.load(recorded.entries(self._store.calls.of(id)))
        return self.open(id, graph)

    def delete(self, *ids: str, cache: bool = False) -> None:
        """Delete runs, or experiments with their runs, and give their space back.

        Forks of a deleted run stay whole. With `cache`, all cached replies go too.
        """
        self._store.delete(ids, replies=cache)
        self._registry.forget_deleted()

    def close(self) -> None:
        """Stop what is running and close the store. Every run can be opened again later."""
        self._registry.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Bench({str(self._store)!r})"


def _resumed(run: Run, command: Command[Any] | None) -> Run:
    """The run that its thread is at, with what `invoke(command)` would have given it."""
    if command is None:
        return run
    if command.goto or command.update:
        raise WorkbenchError(f"The thread is at run {run.id}. Change it with edit() or send().")
    ids = {question.id for question in run.interrupts}
    given: Any = command.resume
    is_by_id = isinstance(given, dict) and given and given.keys() <= ids
    for id, value in given.items() if is_by_id else [(None, given)]:
        run.answer(value, id)
    return run
