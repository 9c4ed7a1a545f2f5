"""Carries out the planner's steps: runs, scores and records each trial."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from agentlens.core.records import Experiment, Trace, Trial
from agentlens.evaluators.base import Sample
from agentlens.evaluators.scoring import score_trial
from agentlens.gateway.call_log import CallLog
from agentlens.runner.agents.base import Agent, Attempt, RunAlone, Surroundings
from agentlens.runner.budget import Budget
from agentlens.runner.conversation import converse
from agentlens.runner.scorer import Scorer, TrialServices
from agentlens.stats.arrays import Ints
from agentlens.stats.observations import Observations
from agentlens.suite.fingerprint import situation_fingerprint
from agentlens.suite.model import Case

Schedule = Sequence[tuple[int, int, int]]
"""The side, case and repetition of each trial."""

RETRY_DELAYS_S = (0.5, 2.0)
_COMMIT_DELAY_S = 0.02
"""Trials that finish this close together share a commit."""
_ERRORS_KEPT = 20
_UNSCORED_IN_A_ROW = 20
"""Past this the cause is not passing, and more runs would only cost money."""


class Progress(Protocol):
    def begin(self, purpose: str, trials: int) -> None: ...

    def advance(self) -> None: ...


@dataclass(eq=False)
class Lane:
    """One side: its agent, and where its trials go."""

    side: str
    agent: Agent
    experiment: Experiment
    observations: Observations
    answered: bool = False
    truncated: int = 0
    errors: dict[str, Trace] = field(default_factory=dict)
    """The first few distinct ones."""


def interleave(wanted: Sequence[tuple[Lane, Ints]]) -> Schedule:
    """The missing trials: a pair's two together, each side first in every other pair."""
    missing = [lane.observations.missing(depth) for lane, depth in wanted]
    side = np.concatenate([np.full(len(cases), index) for index, (cases, _) in enumerate(missing)])
    case, repetition = (np.concatenate(column) for column in zip(*missing, strict=True))
    turn = (side + np.unique(case, return_inverse=True)[1] + repetition) % len(wanted)
    order = np.lexsort((turn, case, repetition))
    return list(zip(side[order].tolist(), case[order].tolist(), repetition[order].tolist(), strict=True))


def _first_of(failure: BaseException) -> BaseException:
    return _first_of(failure.exceptions[0]) if isinstance(failure, BaseExceptionGroup) else failure


class _Pair:
    """The trials of one case and repetition that are still to finish."""

    def __init__(self, sides: int) -> None:
        self.sides = self.left = sides
        self.waiting: tuple[Lane, Trace, TrialServices] | None = None
        """A finished run whose checks need the other side's."""


@dataclass
class Runner:
    cases: Sequence[Case]
    surroundings: Surroundings
    scorer: Scorer
    budget: Budget
    commit: Callable[[Sequence[tuple[int, Trial]]], None]
    progress: Progress | None = None
    slots: asyncio.Semaphore | None = None
    """Shared by runners that overlap: the next takes each slot over once this one has no trial left to start."""

    def __post_init__(self) -> None:
        self._finished: list[tuple[int, Trial]] = []
        self._has_finished = asyncio.Event()
        self._unscored_in_a_row = 0

    async def run(self, purpose: str, wanted: Sequence[tuple[Lane, Ints]]) -> None:
        """Bring each lane's cases to the depth given, as far as the budget allows."""
        await self.run_schedule(purpose, [lane for lane, _ in wanted], interleave(wanted))

    async def run_schedule(self, purpose: str, lanes: Sequence[Lane], schedule: Schedule) -> None:
        if not schedule:
            return
        if self.progress:
            self.progress.begin(purpose, len(schedule))
        try:
            async with asyncio.timeout(self.budget.seconds_left()), asyncio.TaskGroup() as tasks:
                committer = tasks.create_task(self._keep_committing())
                await self.carry_out(purpose, lanes, schedule)
                committer.cancel()
        except TimeoutError:
            self.budget.out_of_time()
        except ExceptionGroup as failures:
            raise _first_of(failures) from None
        finally:
            self._commit()

    async def carry_out(self, purpose: str, lanes: Sequence[Lane], schedule: Schedule) -> None:
        """Here, on this machine."""

        def trials() -> Iterator[tuple[Lane, int, int, _Pair]]:
            for (case, repetition), entries in groupby(schedule, key=lambda entry: entry[1:]):
                sides = [side for side, _, _ in entries]
                pair = _Pair(len(sides))
                yield from ((lanes[side], case, repetition, pair) for side in sides)

        queue = trials()

        async def fill_slot() -> None:
            async with self.slots or nullcontext():
                await self._work_through(queue, fresh=purpose == "confirm")

        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(self.surroundings.suite.concurrency, len(schedule))):
                tasks.create_task(fill_slot())

    async def rescore(self, case: Case, trial: Trial) -> Trial:
        services = TrialServices(self.scorer, CallLog(case.id, trial.repetition, "base"))
        return await self._score(case, trial.trace, services)

    async def _score(self, case: Case, trace: Trace, services: TrialServices) -> Trial:
        sample = Sample(case.input, trace.output, trace, services, case.expected, case.metadata, files=case.files)
        checks = case.checks if services.rival else [each for each in case.checks if not each.evaluator.needs_rival]
        trial = await score_trial(checks, sample, case.id, services.log.repetition, case.min_score)
        if services.outage and trial.passed is False:
            trial = replace(trial, passed=None, score=None, unscored=services.outage)
        if situation := situation_fingerprint(case):
            trial = replace(trial, situation=situation)
        self.surroundings.broker.end_trial(services.log)
        self.budget.spend(services.log.spent_usd)
        # Secrets are masked only after scoring, so that a check can catch an agent that leaks one.
        return self.surroundings.secrets.hide(trial)

    async def _work_through(self, queue: Iterator[tuple[Lane, int, int, _Pair]], fresh: bool) -> None:
        broker = self.surroundings.broker
        for lane, index, repetition, pair in queue:
            if not self.budget.admit():
                return
            new_log = partial(CallLog, self.cases[index].id, repetition, lane.side, fresh, pair.sides > 1)
            await self._run_trial(lane, index, pair, new_log)
            pair.left -= 1
            if not pair.left:
                broker.end_pair(self.cases[index].id, repetition)
            if broker.out_of_money:
                self.budget.stopped = f"the provider's quota is used up ({broker.out_of_money})"

    async def _run_trial(self, lane: Lane, index: int, pair: _Pair, new_log: Callable[[], CallLog]) -> None:
        """A fault is not the agent's, so the trial gets further chances."""
        case, broker, delays, alone = self.cases[index], self.surroundings.broker, list(RETRY_DELAYS_S), False
        while True:
            attempt, aside = Attempt(case, new_log(), alone), new_log()
            attempt.log.faults = case.faults
            try:
                async with lane.agent.slot(attempt) as slot:
                    trace = await converse(attempt, slot, self.surroundings, aside)
                    self.budget.charge(trace, attempt.log.saved_usd)
                    is_hopeless = attempt.log.miss or broker.out_of_money
                    if trace.fault is None or is_hopeless or not delays or not self.budget.admit():
                        if trace.fault is None:
                            broker.end_trial(attempt.log)
                        outage = next(iter(attempt.log.unanswered.values()), None)
                        services = TrialServices(self.scorer, aside, slot, outage=outage)
                        await self._conclude(lane, index, pair, trace, services)
                        return
            except RunAlone:
                self.budget.spend(attempt.log.spent_usd)
                if not self.budget.admit():
                    return
                alone = True
            else:
                await asyncio.sleep(delays.pop(0))

    async def _conclude(self, lane: Lane, index: int, pair: _Pair, trace: Trace, services: TrialServices) -> None:
        case = self.cases[index]
        if pair.sides > 1 and any(check.evaluator.needs_rival for check in case.checks):
            if pair.waiting is None:
                services.slot, pair.waiting = None, (lane, trace, services)
                return
            other_lane, services.rival, other_services = pair.waiting
            other_services.rival = trace
            self.keep(other_lane, index, await self._score(case, services.rival, other_services))
        self.keep(lane, index, await self._score(case, trace, services))

    def keep(self, lane: Lane, index: int, trial: Trial) -> None:
        trace = trial.trace
        lane.observations.add(index, trial.repetition, trial.passed, trial.measures())
        if trace.model_calls:
            lane.observations.replayed[index] = all(call.source == "replayed" for call in trace.model_calls)
            lane.truncated += trace.truncated
        if trace.error and len(lane.errors) < _ERRORS_KEPT:
            lane.errors.setdefault(trace.error, trace)
        lane.answered |= not (trace.error or trace.fault)
        self._unscored_in_a_row = self._unscored_in_a_row + 1 if trial.unscored else 0
        if self._unscored_in_a_row >= _UNSCORED_IN_A_ROW:
            self.budget.stopped = f"{_UNSCORED_IN_A_ROW} trials in a row could not be scored ({trial.unscored})"
        self._finished.append((lane.experiment.id, trial))
        self._has_finished.set()
        if self.progress:
            self.progress.advance()

    async def _keep_committing(self) -> None:
        while await self._has_finished.wait():
            self._has_finished.clear()
            self._commit()
            await asyncio.sleep(_COMMIT_DELAY_S)

    def _commit(self) -> None:
        finished, self._finished = self._finished, []
        self.commit(finished)
