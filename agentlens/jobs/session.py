"""Runs a study: starts each side when it is first needed, and follows the planner to the end."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager

import numpy as np
from msgspec.structs import replace

from agentlens.errors import AgentLensError, NoVerdict, UsageError
from agentlens.execution.agents import make_agent
from agentlens.execution.agents.base import Agent, LoadFailure, Surroundings
from agentlens.execution.budget import Budget
from agentlens.execution.runner import Lane, Runner
from agentlens.execution.services import Examiner
from agentlens.jobs.base import DeadBaseline
from agentlens.jobs.project import Project, Version
from agentlens.jobs.surroundings import open_surroundings
from agentlens.records import Experiment
from agentlens.stats.observations import Observations
from agentlens.stats.planner import Step
from agentlens.stats.study import Study
from agentlens.store.store import Store
from agentlens.trees.paths import counterpart
from agentlens.trees.side import Side


class Session:
    def __init__(
        self, project: Project, store: Store, study: Study, surroundings: Surroundings, stack: AsyncExitStack
    ) -> None:
        self.surroundings = surroundings
        self.project, self.store, self.study, self._stack = project, store, study, stack
        self.budget = Budget(project.options.limits)
        self.base: Lane | None = None
        self._planned_base: tuple[Version, Experiment] | None = None

    async def start(self, version: Version, experiment: Experiment) -> None:
        project = self.project
        side = self._stack.enter_context(project.open(version))
        self.candidate = self._lane(side, version, experiment, self.study.candidate)
        examiner = Examiner(side, project.cases, self.surroundings, project.options.cache)
        self._close_later(examiner)
        progress = project.options.progress
        self.runner = Runner(project.cases, self.surroundings, examiner, self.budget, self.store.add_trials, progress)
        loaded = await asyncio.gather(self.candidate.start(), examiner.start(), return_exceptions=True)
        for what, failure in zip((f"agent `{experiment.agent}`", "evaluators"), loaded, strict=True):
            if isinstance(failure, LoadFailure):
                raise UsageError(f"{project.relative(project.suite.path)}: cannot load the {what}: {failure}")
            if failure:
                raise failure
        self.store.begin(experiment, project.records)

    def add_base(self, version: Version, experiment: Experiment) -> None:
        self._planned_base = version, experiment
        self.study.base = Observations(len(self.project.cases))

    def drop_base(self) -> None:
        self.study.base = self.base = None

    async def follow(self, steps: Iterator[Step]) -> None:
        """Raises DeadBaseline."""
        for step in steps:
            if step.base.any() and self.base is None:
                await self._start_base()
            wanted = [(self.base, step.base)] if self.base else []
            await self.runner.run(step.purpose, [*wanted, (self.candidate, step.candidate)])
            if self.budget.stopped:
                return
            if self.base and self.base.errors:
                await self._require_living(self.base)

    async def run_whole_base(self) -> None:
        depth = np.full(len(self.project.cases), self.study.rounds())
        await self.follow(iter([Step("extend", depth, depth)]))

    async def _require_living(self, base: Lane) -> None:
        for error in base.errors:
            if path := self._ignored_file_in(error):
                raise DeadBaseline(f"it lacks the git-ignored `{path}`: {error}")
        if base.answered or self.project.options.cases:  # A few chosen cases may well be ones that crashed.
            return
        if not self.study.is_live():  # So may the suspects; the other cases will tell.
            await self.run_whole_base()
            return
        error, trace = next(iter(base.errors.items()))
        raise DeadBaseline(f"it failed in every trial: {error}\n{trace.traceback or trace.printed}")

    def _ignored_file_in(self, error: str) -> str | None:
        """The file that the base could not find, if the checkout has it only because git ignores it."""
        project, missing = self.project, re.search(r"No such file or directory: '(.+)'", error)
        tree = self._planned_base and self._planned_base[0].tree
        if not (missing and tree and project.repository):
            return None
        path = counterpart(project.cwd / missing[1], tree, project.root)
        return project.relative(path) if path.exists() and project.repository.ignores(path) else None

    def finish(self) -> None:
        for lane in filter(None, (self.candidate, self.base)):
            experiment, depth = lane.experiment, int(lane.observations.depth().min())
            experiment.complete = depth >= (experiment.screening or 1)
            experiment.rounds = self.study.rounds()
            if lane is self.base and self.study.stored:
                experiment.selection, experiment.complete = not experiment.complete, not self.budget.stopped
            elif lane is self.candidate and self.base and not self.study.stored:
                experiment.paired_with = self.base.experiment.id
            self.store.update(experiment)

    def experiments(self) -> dict[Observations, Experiment]:
        return {lane.observations: lane.experiment for lane in (self.candidate, self.base) if lane}

    async def _start_base(self) -> None:
        assert self._planned_base and self.study.base
        version, experiment = self._planned_base
        try:
            side = self._stack.enter_context(self.project.open(version))
        except NoVerdict as error:
            raise DeadBaseline(self._hidden(str(error))) from None
        lane = self._lane(side, version, experiment, self.study.base)
        try:
            await lane.start()
        except LoadFailure as failure:
            raise DeadBaseline(self._hidden(f"it cannot load `{experiment.agent}`: {failure}")) from None
        self.store.begin(experiment, self.project.records)
        self.base = lane

    def _lane(self, side: Side, version: Version, experiment: Experiment, observations: Observations) -> Lane:
        agent = make_agent(side, replace(version.subject, model=experiment.model), self.surroundings)
        self._close_later(agent)
        return Lane("candidate" if observations is self.study.candidate else "base", agent, experiment, observations)

    def _close_later(self, resource: Agent | Examiner) -> None:
        async def close(failure: object, *_: object) -> None:
            await resource.close(gracefully=failure is None)

        self._stack.push_async_exit(close)

    def _hidden(self, message: str) -> str:
        return self.project.secrets.hide(message)


@asynccontextmanager
async def open_session(
    project: Project, store: Store, study: Study, version: Version, experiment: Experiment
) -> AsyncIterator[Session]:
    """With the candidate loaded."""
    async with AsyncExitStack() as stack:
        session = Session(project, store, study, await stack.enter_async_context(open_surroundings(project)), stack)
        study.screening = project.suite.repetitions
        try:
            await session.start(version, experiment)
            yield session
        except AgentLensError as error:  # It may quote an installer's or the agent's output.
            error.args = (project.secrets.hide(str(error)),)
            raise
