"""What runs on a Dask worker: the same bench as at home, on the trees that were shipped."""

import asyncio
import io
import tarfile
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from distributed import WorkerPlugin, get_worker, secede

from agentlens.core.options import Options
from agentlens.core.records import Trial
from agentlens.core.values import encode_written
from agentlens.project.project import Project, Version
from agentlens.runner.budget import Budget, Limits
from agentlens.runner.runner import Lane
from agentlens.session.bench import Bench, open_bench
from agentlens.sides.git import Git
from agentlens.sides.repository import Repository
from agentlens.sides.scratch import scratch_folder
from agentlens.suite.load import load_home_and_subject

_IDLE_S = 900
"""After this, the agents of a client that vanished are stopped. They start again if it turns out not to have."""


@dataclass(frozen=True)
class Job:
    token: str
    options: Options
    env: dict[str, str]
    """From --env-file. All else comes from the worker's own environment."""
    checkout: Path
    suite: str
    directory: str

    def plugin(self, side: str) -> str:
        return f"agentlens-{self.token}-{side}"


class Outcome(msgspec.Struct):
    trials: list[tuple[str, int, Trial]]
    retries: int
    spent_usd: float | None
    stopped: str | None
    model_calls: dict[str, int]
    saved_usd: float


class Tree(WorkerPlugin):  # type: ignore[misc]
    """One side's code. The candidate's also holds the bench."""

    def __init__(self, job: Job, side: str, packed: bytes, suite: Path, model: str | None) -> None:
        self.job, self.side, self.name, self.model = job, side, job.plugin(side), model
        self._packed, self._suite = packed, suite

    def setup(self, worker: Any) -> None:
        self._files, self._running, self._lock = ExitStack(), AsyncExitStack(), asyncio.Lock()
        self._bench: Bench | None = None
        self._lanes: dict[str, Lane] = {}
        self._tasks: set[asyncio.Task[Outcome]] = set()
        self._idle: asyncio.TimerHandle | None = None
        self._root = self._files.enter_context(scratch_folder(outside=self.job.checkout)) / "tree"
        with tarfile.open(fileobj=io.BytesIO(self._packed)) as archive:
            archive.extractall(self._root, filter="tar")
        Git(self._root).output("init")  # Git's list of files is how a tree's projects are found.
        Git(self._root).output("add", "--all")

    async def teardown(self, worker: Any) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._stop()
        self._files.close()

    async def _stop(self) -> None:
        async with self._lock:
            self._bench, self._lanes = None, {}
            await self._running.aclose()

    def version(self) -> Version:
        home, subject = load_home_and_subject(self._root / self._suite)
        return Version(subject, self._root / self._suite, home, None, self._root)

    def _project(self) -> Project:
        job = self.job
        # Where this host has the user's checkout too, installs may point at it, and must be steered off it.
        repository = Repository.find(job.checkout) if (job.checkout / job.directory).is_dir() else None
        repository = repository or Repository(self._root)
        project = Project(self._root / job.suite, job.options, (repository, repository.root / job.directory))
        project.env |= job.env
        project.secrets.learn(job.env)
        return project

    async def run(self, purpose: str, trials: Sequence[tuple[str, int, int]], plugins: dict[str, Any]) -> Outcome:
        task = asyncio.create_task(self._run(purpose, trials, plugins))
        self._tasks.add(task)
        if self._idle:
            self._idle.cancel()
        try:
            return await task
        finally:
            self._tasks.remove(task)
            if not self._tasks:
                self._idle = asyncio.get_running_loop().call_later(_IDLE_S, lambda: asyncio.ensure_future(self._stop()))

    async def _started(self, sides: Sequence[str], plugins: dict[str, Any]) -> Bench:
        async with self._lock:
            if self._bench is None:
                self._bench = await self._running.enter_async_context(
                    open_bench(self._project(), version=self.version())
                )
                self._bench.runner.slots = asyncio.Semaphore(self._bench.project.suite.concurrency)
            for side in (side for side in sides if side not in self._lanes):
                tree: Tree = plugins[self.job.plugin(side)]
                experiment = self._bench.project.experiment(version := tree.version(), side)
                experiment.id, experiment.model = len(self._lanes), tree.model
                self._lanes[side] = await self._bench.own_lane(side, version, experiment)
            return self._bench

    async def _run(self, purpose: str, trials: Sequence[tuple[str, int, int]], plugins: dict[str, Any]) -> Outcome:
        sides, finished = list(dict.fromkeys(side for side, _, _ in trials)), list[tuple[int, Trial]]()
        bench, budget = await self._started(sides, plugins), Budget(Limits())
        await replace(bench.runner, budget=budget, commit=finished.extend).run_schedule(
            purpose, [self._lanes[side] for side in sides], [(sides.index(s), c, r) for s, c, r in trials]
        )
        names, places = list(self._lanes), {bench.project.cases[index].id: index for _, index, _ in trials}
        results = [(names[lane], places[trial.case], trial) for lane, trial in finished]
        # Each call is reported once, by whichever task ends next.
        broker = bench.surroundings.broker
        calls, saved_usd, broker.counts, broker.saved_usd = broker.counts, broker.saved_usd, Counter(), 0
        return Outcome(results, budget.trials - len(trials), budget.spent_usd, budget.stopped, dict(calls), saved_usd)


def run_trials(token: str, purpose: str, trials: Sequence[tuple[str, int, int]]) -> bytes:
    worker = get_worker()
    secede()  # This thread only waits, so the worker may start the next task.
    running = worker.plugins[f"agentlens-{token}-candidate"].run(purpose, trials, worker.plugins)
    outcome = asyncio.run_coroutine_threadsafe(running, worker.loop.asyncio_loop).result()
    return msgspec.json.encode(outcome, enc_hook=encode_written)
