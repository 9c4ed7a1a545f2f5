"""Carries out the planner's steps: runs, scores and records each trial."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from agentlens.evaluators.base import Sample, Services
from agentlens.evaluators.scoring import score_trial
from agentlens.execution.agents import Agent, Surroundings
from agentlens.execution.budget import Budget
from agentlens.records import Experiment, Trace, Trial
from agentlens.stats.arrays import Ints
from agentlens.stats.observations import Observations
from agentlens.suite.model import Case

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

    agent: Agent
    experiment: Experiment
    observations: Observations
    answered: bool = False
    errors: dict[str, Trace] = field(default_factory=dict)
    """The first few distinct ones."""

    async def start(self) -> None:
        self.experiment.environment |= await self.agent.start()


def interleave(wanted: Sequence[tuple[Lane, Ints]]) -> list[tuple[int, int, int]]:
    """Side, case and repetition of each missing trial: a pair's two together, each side first in every other pair."""
    missing = [lane.observations.missing(depth) for lane, depth in wanted]
    side = np.concatenate([np.full(len(cases), index) for index, (cases, _) in enumerate(missing)])
    case, repetition = (np.concatenate(column) for column in zip(*missing, strict=True))
    turn = (side + np.unique(case, return_inverse=True)[1] + repetition) % len(wanted)
    order = np.lexsort((turn, case, repetition))
    return list(zip(side[order].tolist(), case[order].tolist(), repetition[order].tolist(), strict=True))


@dataclass
class Runner:
    cases: Sequence[Case]
    surroundings: Surroundings
    services: Services
    budget: Budget
    commit: Callable[[Sequence[tuple[int, Trial]]], None]
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self._finished: list[tuple[int, Trial]] = []
        self._has_finished = asyncio.Event()
        self._unscored_in_a_row = 0

    async def run(self, purpose: str, wanted: Sequence[tuple[Lane, Ints]]) -> None:
        """Bring each lane's cases to the depth given, as far as the budget allows."""
        schedule = interleave(wanted)
        if not schedule:
            return
        if self.progress:
            self.progress.begin(purpose, len(schedule))
        queue = ((wanted[side][0], case, repetition) for side, case, repetition in schedule)
        try:
            async with asyncio.timeout(self.budget.seconds_left()), asyncio.TaskGroup() as tasks:
                committer = tasks.create_task(self._keep_committing())
                at_once = min(self.surroundings.suite.concurrency, len(schedule))
                await asyncio.wait([tasks.create_task(self._work_through(queue)) for _ in range(at_once)])
                committer.cancel()
        except TimeoutError:
            self.budget.out_of_time()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            self._commit()

    async def score(self, case: Case, trace: Trace, repetition: int) -> Trial:
        sample = Sample(case.input, trace.output, trace, self.services, case.expected, case.metadata)
        # Secrets are masked only after scoring, so that a check can catch an agent that leaks one.
        return self.surroundings.secrets.hide(await score_trial(case.checks, sample, case.id, repetition))

    async def _work_through(self, queue: Iterator[tuple[Lane, int, int]]) -> None:
        for lane, index, repetition in queue:
            if not self.budget.admit():
                return
            case = self.cases[index]
            trial = await self.score(case, await self._attempt(lane, case, repetition), repetition)
            lane.observations.add(index, repetition, trial.passed, trial.measures())
            if trial.trace.error:
                if len(lane.errors) < _ERRORS_KEPT:
                    lane.errors.setdefault(trial.trace.error, trial.trace)
            elif not trial.trace.fault:
                lane.answered = True
            self._unscored_in_a_row = self._unscored_in_a_row + 1 if trial.unscored else 0
            if self._unscored_in_a_row >= _UNSCORED_IN_A_ROW:
                self.budget.stopped = f"{_UNSCORED_IN_A_ROW} trials in a row could not be scored ({trial.unscored})"
            self._finished.append((lane.experiment.id, trial))
            self._has_finished.set()
            if self.progress:
                self.progress.advance()

    async def _attempt(self, lane: Lane, case: Case, repetition: int) -> Trace:
        """A fault is not the agent's, so the trial gets further chances."""
        for delay in (*RETRY_DELAYS_S, None):
            trace = await lane.agent.run(case, repetition)
            self.budget.charge(trace)
            if trace.fault is None or delay is None or not self.budget.admit():
                break
            await asyncio.sleep(delay)
        return trace

    async def _keep_committing(self) -> None:
        while await self._has_finished.wait():
            self._has_finished.clear()
            self._commit()
            await asyncio.sleep(_COMMIT_DELAY_S)

    def _commit(self) -> None:
        finished, self._finished = self._finished, []
        self.commit(finished)
