"""Runs the trials of a plan, and keeps each as it ends."""

import asyncio
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from workbench.common import loop
from workbench.engine import creation
from workbench.engine.driver import Driver
from workbench.engine.registry import Registry
from workbench.engine.status import STOPPED
from workbench.errors import ModelUnavailableError, WorkbenchError, WorkbenchWarning
from workbench.experiments import scores, trial
from workbench.experiments.outages import Patience, stored
from workbench.experiments.plan import Plan, check_count
from workbench.experiments.records import Design, Trial, TrialKey, known_tokens
from workbench.experiments.results import early_stop
from workbench.experiments.results.measures import Measures
from workbench.experiments.results.problems import notices_in
from workbench.experiments.results.verdict import figure
from workbench.experiments.runner.attempts import Attempts, Turn, Workers, in_parallel
from workbench.experiments.runner.progress import Progress
from workbench.experiments.runner.resumption import Changed, Replay
from workbench.history.history import History
from workbench.history.position import Position
from workbench.models.finishes import is_whole
from workbench.models.policy import Policy
from workbench.models.scope import Outage
from workbench.run import run_of
from workbench.store.records import CallRecord, ExperimentRecord, TrialRecord, judging
from workbench.store.values import Values

# Runs under way advance together, so few give early results. But among more of them, the queue
# finds more calls that share a prefix.
IN_FLIGHT, CASES_IN_FLIGHT = 8, 4


@dataclass(frozen=True)
class Options:
    """How an experiment is run. None of this changes a result."""

    name: str | None = None
    budget: int | None = None
    workers: Workers | None = None
    concurrency: int | None = None
    owner: str | None = None  # the run or experiment that it is hidden under and deleted with
    progress: bool = True

    def __post_init__(self) -> None:
        if self.concurrency is not None:
            check_count("concurrency", self.concurrency)


class Runner:
    def __init__(self, registry: Registry, plan: Plan, options: Options) -> None:
        self.registry, self.plan, self.options = registry, plan, options
        self.gateway, self.store = registry.gateway, registry.store
        if options.workers:
            _check_for_workers(plan, bool(self.gateway.permissions.stubs))
        self.id, self.design = "", plan.design
        self._fingerprint = plan.call_key(options.name, options.owner)
        self.attempts = Attempts(registry, plan)
        self.done: dict[TrialKey, Trial] = {}
        self.spent = 0
        # Those of all its turns and attempts, the latest first. Each owns the one before it.
        self._runs: dict[TrialKey, list[str]] = defaultdict(list)
        self._runs_of_turn: dict[tuple[int, int], list[tuple[TrialKey, str]]] = defaultdict(list)
        self._patiences: dict[TrialKey, Patience] = {}  # of the trials under way
        self._so_far = 0, ""  # the number of runs that were done, and their scores in words
        self._steps = 0  # of the runs that are done

    def run(self) -> str:
        """Returns the experiment's id."""
        self.gateway.servers.forget()
        try:
            if not self._go_on():
                self.id = self._add()
                with self.store.locks.hold(f"Experiment {self.id}"):
                    self._run_trials()
        except ModelUnavailableError as error:
            raise ModelUnavailableError(
                f"{error} The same compare() goes on from the finished cases."
            ) from None
        except KeyboardInterrupt:
            raise self._interrupted() from None
        for notice in notices_in(each.result for each in self.done.values()):
            warnings.warn(notice.message, WorkbenchWarning, stacklevel=4)
        return self.id

    def _interrupted(self) -> KeyboardInterrupt:
        line = (
            f"Interrupted. {len(self.done):,} of {self.design.runs:,} runs are kept, and the same "
            "call goes on from there."
            if self.id and not self.options.owner
            else "Interrupted. Nothing is lost, and the same call goes on."
        )
        interrupt = KeyboardInterrupt(line)
        vars(interrupt)["_render_traceback_"] = lambda: [line]  # IPython shows just this.
        return interrupt

    def _add(self) -> str:
        values, options = Values(self.store), self.options
        with values.writing():
            record = ExperimentRecord(
                id=creation.new_id(),
                name=options.name,
                created=time.time(),
                fingerprint=self._fingerprint,
                plan=values.put(self.design.as_data()),
                owner=options.owner,
            )
            self.store.experiments.add(record)
        return record.id

    def _go_on(self) -> bool:
        """With the same call's experiment, if that was interrupted and the code is the same."""
        earlier = self.store.experiments.with_fingerprint(self._fingerprint)
        if not earlier or earlier[-1].status != "unfinished":
            return False
        record = earlier[-1]
        with self.store.locks.hold(f"Experiment {record.id}"):
            replay = Replay(self.attempts, record.id)
            try:
                with Progress(len(replay.records), 0, shown=self.options.progress) as bar:
                    checked = replay.kept
                    self._wait(replay.check(), lambda: bar.show(len(checked), "checked again"))
            except Changed as change:
                message = (
                    f"This is a new experiment, and does not go on with {record.id}: {change}. "
                    "Requests that are the same are answered from the cache."
                )
                warnings.warn(message, WorkbenchWarning, stacklevel=5)
                return False
            finally:
                replay.clean_up()
            self._take_up(record, replay)
            self._run_trials()
        return True

    def _take_up(self, experiment: ExperimentRecord, replay: Replay) -> None:
        values = Values(self.store)
        self.id, self.design = experiment.id, Design.model_validate(values.get(experiment.plan))
        if replay.notes:
            self.design.notes = replay.notes
            with values.writing():
                self.store.experiments.set_plan(self.id, values.put(self.design.as_data()))
        for record in self.store.trials.of(self.id):
            key = TrialKey.of(record)
            self._runs[key] = [record.run]
            for run in self._runs[key]:
                owned = self.store.runs.owned_by(run)
                self._runs[key] += [each.id for each in owned if each.forked_at is None]
                number = len(History(self.store, run).turns()) - 1
                self._runs_of_turn[key.case, number].append((key, run))
            if key in replay.kept:
                self._count(Trial(*key, record.run, replay.kept[key]))

    def _run_trials(self) -> None:
        with Progress(self.design.runs, len(self.done), shown=self.options.progress) as bar:
            self._wait(self._all(), lambda: self._show(bar))
        if not self._measures().unfinished:
            self.store.experiments.set_status(self.id, "finished")

    def _show(self, bar: Progress) -> None:
        if not self.options.progress:
            return
        under_way = list(self.attempts.under_way)
        if self.done:
            usual_steps = self._steps / len(self.done)
        else:
            usual_steps = max(len(arm.graph.nodes) - 1 for arm in self.plan.arms.values())
        steps = [max(0, (driver.step_under_way or 1) - 1) for driver in under_way]
        partly = sum(min(0.9, each / max(1, usual_steps)) for each in steps)
        waiting = any(patience.waiting for patience in list(self._patiences.values()))
        unfinished = [run for key in list(self._patiences) for run in self._runs[key]]
        spent = self.spent + known_tokens(self._sent_by(unfinished))
        note = "waiting for the model server" if waiting else f"{spent:,} tokens spent"
        bar.show(len(self.done), note + self._scores_so_far(), partly)

    def _scores_so_far(self) -> str:
        """On the first scorer, over the cases that every variant has finished."""
        if self.design.scorers and len(self.done) != self._so_far[0]:
            measures = self._measures()
            name = measures.scores[0]
            scores = measures.by_case(name).dropna()
            means = (f"{each} {figure(measures, name, scores[each].mean())}" for each in scores)
            words = f"; {name}: {', '.join(means)}" if len(scores) else ""
            self._so_far = len(measures.trials), words
        return self._so_far[1]

    def _wait(self, work: Coroutine[Any, Any, None], show: Callable[[], None]) -> None:
        """A kernel interrupt cancels the work, and is raised once that has come to rest."""
        if loop.on_loop():
            work.close()
            raise WorkbenchError("An experiment cannot be run from inside an async node or scorer.")
        tasks: list[asyncio.Task[Any]] = []

        async def tracked() -> None:
            tasks.append(asyncio.ensure_future(work))
            await tasks[0]

        future = loop.submit(tracked())
        try:
            while not wait([future], timeout=0.5).done:
                show()
        except KeyboardInterrupt:
            loop.get_loop().call_soon_threadsafe(lambda: tasks[0].cancel() if tasks else None)
            wait([future], timeout=10)
            future.cancel()
            raise
        future.result()

    async def _all(self) -> None:
        if not self.plan.stop_early:
            await in_parallel(self._keys(range(len(self.design.cases))), self._trial, self._width)
            return
        cases_so_far: set[int] = set()
        for batch in early_stop.batches(self.design.input_keys, self.options.concurrency or 0):
            await in_parallel(self._keys(batch), self._trial, self._width)
            cases_so_far.update(batch)
            # After an interruption, later cases may be under way: it was not settled here.
            is_latest = all(key.case in cases_so_far for key in self._runs)
            if self._is_spent() or (is_latest and self._measures().settled):
                return

    def _width(self) -> int:
        """How many runs to have under way."""
        if self.plan.setup:
            return 1
        slots = self.options.concurrency or self.gateway.most_slots()
        # A node's own timeout would count the queue, and a budget cannot recall runs in flight.
        if self.plan.has_node_timeout or self.options.budget is not None:
            return slots
        return max(IN_FLIGHT, CASES_IN_FLIGHT * len(self.plan.arms), 2 * slots)

    def _measures(self) -> Measures:
        return Measures(self.design, list(self.done.values()))

    def _is_spent(self) -> bool:
        return self.options.budget is not None and self.spent >= self.options.budget

    def _keys(self, cases: Iterable[int]) -> Iterator[TrialKey]:
        """Case by case, so that whatever is finished can be paired."""
        for case in cases:
            if self._is_spent():
                return
            for repeat, variant in product(range(self.plan.repeats), self.plan.arms):
                if (key := TrialKey(variant, case, repeat)) not in self.done:
                    yield key

    async def _trial(self, key: TrialKey) -> None:
        """An attempt that was cut short is dropped whole, so that it leaves no trace in a figure.

        The next one gets its replies from the cache and its tool results from the store.
        """
        patience = self._patiences[key] = Patience()
        try:
            while True:
                drivers, position, outages = await self._attempt(key)
                turns = [driver.history for driver in drivers]
                calls = [call for turn in turns if outages for call in turn.calls()]
                answered = sum(is_whole(call.finish) for call in calls)
                if not await patience.worth_another_attempt(outages, answered):
                    break
            await self._keep(key, turns, position, refused=bool(outages))
        finally:
            del self._patiences[key]

    async def _attempt(self, key: TrialKey) -> tuple[list[Driver], Position, list[Outage]]:
        """Plays the case to its last turn."""
        await self.attempts.set_up(key)
        turn, drivers, outages = None, list[Driver](), list[Outage]()
        while True:
            drivers.append(driver := self._begin(key, turn))
            outages += await self._execute(driver, key)
            position = self.attempts.ending(driver)
            turn = await self.attempts.next_turn(key, driver.history, self._scorers_policy)
            if turn is None:
                return drivers, position, outages

    def _begin(self, key: TrialKey, turn: Turn | None) -> Driver:
        number = turn.number if turn else 0
        with self.store.transaction():
            driver = self.attempts.create(key, self._policy(key, number), turn)
            run = driver.history.id
            self.store.trials.put(TrialRecord(experiment=self.id, run=run, **key._asdict()))
            if self._runs[key]:
                self.store.runs.set_owner(self._runs[key][0], run)
        self._runs[key].insert(0, run)
        self._runs_of_turn[key.case, number].append((key, run))
        return driver

    def _policy(self, key: TrialKey, turn: int) -> Policy:
        """Tool results are shared within a turn. One from an earlier turn may be out of date."""
        permissions, arms = self.gateway.permissions, self.plan.arms
        alone = replace(self._scorers_policy, permissions=permissions, earlier=list)
        if self.plan.setup:
            return alone
        arm, of_turn = arms[key.variant], self._runs_of_turn[key.case, turn]
        abandoned = [run for run in self._runs[key] if (key, run) in of_turn]
        if not permissions.replay_tools:
            return replace(alone, earlier=lambda: abandoned)
        originals = [] if turn else self.plan.cases.shadowed[key.case : key.case + 1]
        shadowed = [each.history.id for each in originals]

        def others(same_graph: bool) -> list[str]:
            """A tool may read a Variant's context or config, so those must be the same."""
            every = [(arms[other.variant], run) for other, run in of_turn]
            alike = [(other, run) for other, run in every if other.settings == arm.settings]
            return [run for other, run in alike if (other.graph is arm.graph) == same_graph]

        return replace(
            alone,
            earlier=lambda: [*abandoned, *shadowed, *others(True)],
            rivals=lambda: others(False),
        )

    @property
    def _scorers_policy(self) -> Policy:
        return Policy(sharing=self.options.owner or self.id, slots=self.options.concurrency)

    async def _execute(self, driver: Driver, key: TrialKey) -> list[Outage]:
        if self.options.workers is None:
            await self.attempts.drive(driver, key)
            return list(driver.scope.outages)
        done_before = len(self.done)
        await self.options.workers.execute(driver.history, self.plan.arms[key.variant].graph)
        # The workers' server cannot be asked from here, but other runs show whether it answers.
        calls = self.store.calls.of(driver.history.id)
        return stored(calls, lambda: len(self.done) > done_before)

    async def _keep(
        self, key: TrialKey, turns: list[History], position: Position, *, refused: bool
    ) -> None:
        history, plan = turns[-1], self.plan
        if (position.status, position.message) == ("paused", STOPPED):
            raise WorkbenchError(
                f"Run {history.id} was stopped. The same compare() goes on from the finished cases."
            )
        result = trial.measured(turns, position, plan.repeats)
        result.refused, result.capped = refused, history.id in self.attempts.capped
        wasted = self._sent_by(self._runs[key][result.turns :])
        result.wasted = trial.usage_of(call for call in wasted if call.known_tokens)
        if position.status == "finished":
            run, case = run_of(self.registry, history), plan.cases.cases[key.case]
            scope = scores.judging_scope(self.gateway, run.id, self._scorers_policy)
            for name, scorer in plan.scorers.items():
                score = await scores.score_patiently(scorer, run, case, name, scope)
                trial.add_score(result, name, score)
        with history.values.writing():
            record = TrialRecord(
                experiment=self.id,
                run=history.id,
                result=result.as_data(),
                output=history.values.put(position.output),
                **key._asdict(),
            )
            self.store.trials.put(record)
        self._count(Trial(*key, history.id, result))

    def _sent_by(self, runs: Iterable[str]) -> list[CallRecord]:
        return [call for run in runs for call in self.store.calls.of(run) if call.source == "live"]

    def _count(self, ended: Trial) -> None:
        self.done[ended.key] = ended
        self.spent += known_tokens(ended.result.spent)
        if self.options.budget is not None:
            self.spent += known_tokens(self._sent_by(map(judging, self._runs[ended.key])))
        self._steps += ended.result.last_step * ended.result.turns


def _check_for_workers(plan: Plan, has_stubs: bool) -> None:
    if plan.node or len({arm.graph for arm in plan.arms.values()}) > 1:
        raise WorkbenchError("Workers run whole graphs that they serve, under Variants alone.")
    if plan.store is not None or plan.answers is not None or has_stubs:
        raise WorkbenchError(
            "store=, answers= and stubs live in this process, so workers cannot use them."
        )
