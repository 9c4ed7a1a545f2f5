"""Everything that running trials takes, opened for one command and closed after it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec.structs import replace

from agentlens.core.errors import AgentLensError, UsageError
from agentlens.core.records import Experiment, Trial
from agentlens.project.base import DeadBaseline, open_base
from agentlens.project.project import Project, Version
from agentlens.runner.agents import make_agent
from agentlens.runner.agents.base import Agent, LoadFailure, Surroundings
from agentlens.runner.budget import Budget
from agentlens.runner.runner import Lane, Runner
from agentlens.runner.scorer import Scorer
from agentlens.session.surroundings import open_surroundings
from agentlens.sides.sides import BaseNotInstalled
from agentlens.stats.observations import Observations

Commit = Callable[[Sequence[tuple[int, Trial]]], None]


class Bench:
    def __init__(
        self, project: Project, version: Version, surroundings: Surroundings, commit: Commit, stack: AsyncExitStack
    ) -> None:
        """The suite's own evaluators come from `version`."""
        self.project, self.surroundings, self._stack = project, surroundings, stack
        self._built: set[object] = set()
        self.budget = Budget(project.options.limits)
        self._sides = {version.tree: stack.enter_context(project.open(version))}
        self.scorer = Scorer(self._sides[version.tree], project.cases, surroundings, project.options.cache)
        self._close_later(self.scorer)
        self.runner = Runner(project.cases, surroundings, self.scorer, self.budget, commit, project.options.progress)

    async def lane(self, side: str, version: Version, experiment: Experiment, into: Observations | None = None) -> Lane:
        """Started, on the experiment's model. Raises LoadFailure."""
        if version.tree not in self._sides:
            self._sides[version.tree] = self._stack.enter_context(self.project.open(version))
        if version.subject.build and version.tree not in self._built:
            from agentlens.runner.agents.programs import Launcher

            await Launcher(self._sides[version.tree], version.subject, self.surroundings).build(version.subject.build)
            self._built.add(version.tree)
        agent = make_agent(
            self._sides[version.tree], replace(version.subject, model=experiment.model), self.surroundings
        )
        self._close_later(agent)
        experiment.environment |= await agent.start()
        if remote := self.project.options.remote:
            await remote.ship(side, version, experiment.model)
        return Lane(side, agent, experiment, into or Observations(len(self.project.cases)))

    async def own_lane(
        self, side: str, version: Version, experiment: Experiment, into: Observations | None = None
    ) -> Lane:
        """For code that the user asked to run, whose failure to load is theirs to fix."""
        try:
            return await self.lane(side, version, experiment, into)
        except LoadFailure as failure:
            raise self.cannot_load(f"agent `{experiment.agent}`", failure) from None

    async def checkout_lane(self, side: str = "candidate") -> Lane:
        """The working tree, for trials that are not stored."""
        version = self.project.candidate
        return await self.own_lane(side, version, self.project.experiment(version, side))

    async def commit_lane(self, commit: str) -> Lane | None:
        """The same for a commit; None if the suite does not exist there. Raises DeadBaseline."""
        version = self._stack.enter_context(open_base(self.project, commit)).version
        return await self.base_lane(version, self.project.experiment(version, "base")) if version else None

    async def base_lane(self, version: Version, experiment: Experiment, into: Observations | None = None) -> Lane:
        """For earlier code, whose failure to load is not the user's to fix here. Raises DeadBaseline."""
        try:
            return await self.lane("base", version, experiment, into)
        except BaseNotInstalled as error:
            raise DeadBaseline(self.project.secrets.hide(str(error))) from None
        except LoadFailure as failure:
            raise DeadBaseline(self.project.secrets.hide(f"it cannot load `{experiment.agent}`: {failure}")) from None

    def cannot_load(self, what: str, failure: LoadFailure) -> UsageError:
        return UsageError(f"{self.project.relative(self.project.suite.path)}: cannot load the {what}: {failure}")

    def _close_later(self, resource: Agent | Scorer) -> None:
        async def close(failure: object, *_: object) -> None:
            await resource.close(gracefully=failure is None)

        self._stack.push_async_exit(close)


@asynccontextmanager
async def open_bench(
    project: Project, commit: Commit = lambda trials: None, version: Version | None = None
) -> AsyncIterator[Bench]:
    async with AsyncExitStack() as stack:
        try:
            if remote := project.options.remote:
                await remote.connect(project)
                stack.push_async_callback(remote.close)
            surroundings = await stack.enter_async_context(open_surroundings(project))
            bench = Bench(project, version or project.candidate, surroundings, commit, stack)
            try:
                await bench.scorer.start()
            except LoadFailure as failure:
                raise bench.cannot_load("evaluators", failure) from None
            if remote:
                bench.runner = remote.take_over(bench.runner)
            yield bench
        except AgentLensError as error:  # It may quote an installer's or the agent's output.
            if (task := asyncio.current_task()) and task.cancelling():  # Ctrl-C reached a program that we waited for.
                raise asyncio.CancelledError from None
            error.args = (project.secrets.hide(str(error)),)
            raise
