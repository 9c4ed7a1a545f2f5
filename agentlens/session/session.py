"""Runs a study: starts each side when it is first needed, and follows the planner to the end."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import numpy as np

from agentlens.core.records import Experiment
from agentlens.project.base import DeadBaseline
from agentlens.project.project import Project, Version
from agentlens.runner.runner import Lane
from agentlens.session.bench import Bench, open_bench
from agentlens.session.resume import require_same, take_over
from agentlens.sides.paths import counterpart
from agentlens.stats.observations import Observations
from agentlens.stats.planner import Step
from agentlens.stats.study import Study

if TYPE_CHECKING:
    from agentlens.store.store import Store


class Session:
    def __init__(self, bench: Bench, store: Store, study: Study, candidate: Lane) -> None:
        self._bench, self.store, self.study, self.candidate = bench, store, study, candidate
        self.project, self.surroundings = bench.project, bench.surroundings
        self.runner, self.budget = bench.runner, bench.budget
        self.base: Lane | None = None
        self._planned_base: tuple[Version, Experiment] | None = None

    def add_base(self, version: Version, experiment: Experiment) -> None:
        if earlier := self.store.look_up(str(self.candidate.experiment.paired_with)):  # The run is resumed.
            require_same(earlier, experiment)
            experiment = earlier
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
            experiment.rounds, experiment.stopped = self.study.rounds(), bool(self.budget.stopped)
            if lane is self.base and self.study.stored:
                experiment.selection, experiment.complete = not experiment.complete, not self.budget.stopped
            elif not self.budget.stopped and (self.study.stored or not self.base):
                experiment.paired_with = None  # Those trials were not a whole other side.
            self.store.update(experiment)

    def experiments(self) -> dict[Observations, Experiment]:
        return {lane.observations: lane.experiment for lane in (self.candidate, self.base) if lane}

    async def _start_base(self) -> None:
        assert self._planned_base and self.study.base
        version, experiment = self._planned_base
        self.base = await self._bench.base_lane(version, experiment, self.study.base)
        _begin(self.store, self.project, self.base)
        self.candidate.experiment.paired_with = experiment.id
        self.store.update(self.candidate.experiment)


def _begin(store: Store, project: Project, lane: Lane) -> None:
    if lane.experiment.id:
        take_over(store, project, lane)
    else:
        store.begin(lane.experiment, project.records)


@asynccontextmanager
async def open_session(
    project: Project, get_store: Callable[[], Store], study: Study, version: Version, experiment: Experiment
) -> AsyncIterator[Session]:
    """With the candidate loaded. The store is asked for late, so that its libraries can load meanwhile."""
    if version.subject.build or not isinstance(version.subject.agent, str):
        get_store()  # Starting a program may cost money, so a bad --db must show first.
    study.screening = project.suite.repetitions
    async with open_bench(project, lambda trials: get_store().add_trials(trials), version) as bench:
        candidate = await bench.own_lane("candidate", version, experiment, study.candidate)
        store = get_store()
        _begin(store, project, candidate)
        yield Session(bench, store, study, candidate)
