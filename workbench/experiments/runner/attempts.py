"""One attempt at one trial: a new run of an arm for each turn of a case, driven to its end."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple, Protocol

from workbench.cases.case import Case
from workbench.cases.turns import later_input
from workbench.engine.breakpoints import STEPS_WITHOUT_LIMIT
from workbench.engine.driver import Driver
from workbench.engine.memory.stores import as_found_by, snapshot
from workbench.engine.policies import Orders
from workbench.engine.registry import Registry
from workbench.engine.setups import RunSetup
from workbench.engine.status import STOPPED
from workbench.errors import RunBusyError, StoreError, WorkbenchError
from workbench.experiments.outages import Patience
from workbench.experiments.plan import Answers, Plan
from workbench.experiments.records import TrialKey
from workbench.experiments.scores import judging_scope
from workbench.history.history import History
from workbench.history.outcome import outcome_of
from workbench.history.position import Position
from workbench.history.structure import Graph
from workbench.models.policy import Policy
from workbench.models.scope import CURRENT, NodeScope

MOST_TURNS = 20  # of a conversation, up to which `user=` may take it
MOST_ROUNDS_OF_QUESTIONS = 100  # A graph that keeps asking is left waiting.


class Workers(Protocol):
    def execute(self, run: History, graph: Graph) -> Awaitable[None]:
        """Have a stored run of `graph` driven elsewhere, until it comes to rest."""


class Turn(NamedTuple):
    """A later turn of a conversation, before it starts."""

    number: int  # The first turn is number 0.
    input: Any
    after: History


class Attempts:
    """Starts and drives the runs of one plan."""

    def __init__(self, registry: Registry, plan: Plan) -> None:
        self.registry, self.plan = registry, plan
        self.under_way: set[Driver] = set()
        self.capped: set[str] = set()  # the runs after which a conversation was cut off
        # A graph's own store is copied too, or one run would remember what another wrote.
        self._stores = {
            name: arm.graph.store if plan.store is None else plan.store
            for name, arm in plan.arms.items()
        }
        stores = {id(store): store for store in self._stores.values() if store is not None}
        self._snapshots = {key: snapshot(store) for key, store in stores.items()}

    def create(self, key: TrialKey, policy: Policy, turn: Turn | None = None) -> Driver:
        plan, arm = self.plan, self.plan.arms[key.variant]
        config, context = plan.config, plan.context
        store = self._snapshots.get(id(self._stores[key.variant]))
        shadowed = plan.cases.shadowed[key.case] if plan.cases.shadowed else None
        if shadowed:
            config = shadowed.config_under(config)
            context = shadowed.context if context is None else context
            if store and plan.store is None:
                store = as_found_by(shadowed.history, store)
        allowed = self.registry.gateway.permissions.allow
        allow = allowed is True or list(allowed)  # A plain list can be stored.
        setup = RunSetup(
            variant=arm.variant,
            config=config,
            context=context,
            name=f"{key.variant} · case {key.case}",
            repeat=key.repeat,
            memory=store,
            after=turn.after if turn else None,
            like=shadowed.history if shadowed and not plan.node and not turn else None,
            policy=policy,
            orders=Orders(allow, list(policy.earlier() if policy.earlier else ())),
        )
        input = turn.input if turn else plan.cases.inputs[arm.graph][key.case]
        return self.registry.start(arm.graph, input, setup)

    async def next_turn(self, key: TrialKey, history: History, policy: Policy) -> Turn | None:
        """None if the conversation ends with this run. `policy` is for the user's model calls."""
        cases, graph = self.plan.cases, self.plan.arms[key.variant].graph
        later = cases.later[graph][key.case]
        if not (later or cases.user) or history.status() != "finished":
            return None
        if outcome_of(history) == "failed":
            return None
        number = len(history.turns())
        if number <= len(later):
            return Turn(number, later[number - 1], history)
        if cases.user is None or (said := await self._ask_user(key, history, policy)) is None:
            return None
        if number >= MOST_TURNS:
            self.capped.add(history.id)
            return None
        first = cases.inputs[graph][key.case]
        return Turn(number, later_input(graph, said, first, key.case), history)

    async def _ask_user(self, key: TrialKey, history: History, policy: Policy) -> Any:
        """Its model calls are filed with the scorers', and its server's outages waited out."""
        assert self.plan.cases.user is not None
        scope = judging_scope(self.registry.gateway, history.id, policy, key.repeat)
        patience, output = Patience(), history.position().output
        while True:
            scope.outages.clear()
            token = CURRENT.set(NodeScope(scope, 0, "user=", "user=", threading.Event()))
            try:
                return await self._call("user=", self.plan.cases.user, key.case, output)
            except WorkbenchError:
                if scope.not_stored:
                    raise scope.not_stored[0] from None
                if not await patience.worth_another_attempt(scope.outages):
                    raise
            finally:
                CURRENT.reset(token)

    async def set_up(self, key: TrialKey) -> None:
        if self.plan.setup:
            await self._call("setup=", self.plan.setup, key.case)

    async def _call(self, name: str, function: Callable[..., Any], case: int, *first: Any) -> Any:
        try:
            result = await asyncio.to_thread(function, *first, Case(self.plan.cases.cases[case]))
            return await result if inspect.isawaitable(result) else result
        except Exception as error:
            question = f", at the question {first[0].value!r:.100}" if name == "answers=" else ""
            raise WorkbenchError(
                f"{name} raised {error!r} on case {case}{question}. "
                "Mend it, and the same call goes on."
            ) from error

    def ending(self, driver: Driver) -> Position:
        """Where a run has come to rest. A hold is raised."""
        position = driver.history.position()
        if position.held:
            driver.refuse_if_held(arm.graph for arm in self.plan.arms.values())
        return position

    async def drive(self, driver: Driver, key: TrialKey) -> None:
        """A failure of the run is kept with it, and is not raised."""
        answers = self.plan.answers
        self.under_way.add(driver)
        try:
            await _advance(driver)
            if answers is not None:
                await self._stand_in_for_a_person(driver, answers, key.case)
        finally:
            self.under_way.discard(driver)
            driver.pending_warnings.clear()  # The experiment gives them.
            await driver.close()

    async def _stand_in_for_a_person(self, driver: Driver, answers: Answers, case: int) -> None:
        """Answer its questions, and take it past the breakpoints that it was compiled with."""
        last_step = 0
        for _ in range(MOST_ROUNDS_OF_QUESTIONS):
            position = driver.history.position()
            may_never_stop = position.step >= last_step + STEPS_WITHOUT_LIMIT
            if position.status == "waiting":
                for question in position.unanswered:
                    reply = await self._call("answers=", answers, case, question)
                    await driver.answer(reply, question.id)
            elif (
                position.status != "paused"
                or position.message == STOPPED
                or position.held
                or may_never_stop
            ):
                return
            last_step = position.step
            await _advance(driver)


async def _advance(driver: Driver) -> None:
    try:
        await driver.advance()
    except (StoreError, RunBusyError):  # Neither is the variant's fault.
        raise
    except Exception as error:
        if driver.history.status() != "failed" and not isinstance(error, WorkbenchError):
            raise


async def in_parallel(
    keys: Iterator[TrialKey], work: Callable[[TrialKey], Awaitable[None]], width: Callable[[], int]
) -> None:
    """The first error cancels the rest, and is raised as it is.

    `width` may grow, since a server tells how many calls it takes only once it has been called.
    """
    workers = 0

    def add_workers() -> None:
        nonlocal workers
        while workers < width():
            workers += 1
            group.create_task(worker())

    async def worker() -> None:
        for key in keys:
            await work(key)
            add_workers()

    try:
        async with asyncio.TaskGroup() as group:
            add_workers()
    except ExceptionGroup as errors:
        first = errors.exceptions[0]
    else:
        return
    raise first
