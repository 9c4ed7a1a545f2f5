"""The home end: ships the trees, and hands out trials."""

import asyncio
import io
import os
import tarfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.preloading import import_meanwhile
from agentlens.project.project import Project, Version, read_env_files
from agentlens.runner.runner import Lane, Runner, Schedule
from agentlens.sides.worktree import snapshot

try:
    from distributed import Client, KilledWorker

    from agentlens.cluster.host import Job, Outcome, Tree, run_trials
except ImportError:
    raise UsageError(
        "--cluster needs Dask: install AgentLens with its `cluster` extra, here and on the workers."
    ) from None

MOST_TREE_BYTES = 2**30
_WORKER_WAIT_S = 120
_TASKS_PER_WORKER = 4
"""At once, so that no slot waits for a task's slowest trial, or for the next task to arrive."""
_QUICK_TASK_S = 1.0
"""Tasks grow until they take this long: enough to hide their overhead, while little is lost with a worker."""


class Cluster:
    _client: Any

    def __init__(self, address: str) -> None:
        self._address, self._shipped = address, list[str]()

    async def connect(self, project: Project) -> None:
        options = project.options
        if options.cassette or project.repository is None or not project.suite.path.is_relative_to(project.root):
            raise UsageError("--cluster needs the suite inside a git repository, and takes no --cassette.")
        portable = replace(options, gates=None, more_gates=None, env_files=(), cache=None, progress=None, remote=None)
        suite, directory = project.relative(project.suite.path), project.relative(project.cwd)
        env = dict(read_env_files(options.env_files))
        self._project, self._job = project, Job(os.urandom(8).hex(), portable, env, project.root, suite, directory)
        try:
            self._client = await Client(self._address, asynchronous=True, set_as_default=False, timeout=15)
        except (OSError, ValueError) as error:
            raise NoVerdict(f"The cluster's scheduler cannot be reached: {error}. Check --cluster.") from None
        # The workers get ready while the agent loads here; shipping tells of any that cannot.
        with suppress(Exception):
            await self._client.run(import_meanwhile, Tree.__module__)

    def take_over(self, runner: Runner) -> Runner:
        return ClusterRunner(**{each.name: getattr(runner, each.name) for each in fields(Runner)}, cluster=self)

    async def ship(self, side: str, version: Version, model: str | None) -> None:
        """As a plugin, so that a worker which joins later gets it too."""
        project = self._project
        with nullcontext(version.tree) if version.tree else snapshot(project.root, project.carry) as folder:
            assert folder
            suite = version.suite_path.relative_to(version.tree or project.root)
            tree = Tree(self._job, side, _packed(folder), suite, model)
        self._shipped.append(tree.name)
        try:
            await self._client.register_plugin(tree)
        except Exception as error:
            raise NoVerdict(f"A worker cannot take the code: {error}. Each needs this version of AgentLens.") from None

    async def workers(self) -> list[str]:
        with suppress(TimeoutError):
            await self._client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
        if addresses := list(await self._client.nthreads()):
            return addresses
        raise NoVerdict(f"The cluster has had no worker for {_WORKER_WAIT_S} s.")

    async def run(self, worker: str, purpose: str, trials: Sequence[tuple[str, int, int]]) -> Outcome:
        """If the worker is lost, Dask runs the whole task on another, and only that result arrives."""
        task = self._client.submit(
            run_trials, self._job.token, purpose, trials, workers=[worker], allow_other_workers=True, pure=False
        )
        try:
            return msgspec.json.decode(await task, type=Outcome)
        except KilledWorker:
            raise NoVerdict("Several workers died running the same trials. The workers' logs may say why.") from None

    async def close(self) -> None:
        for name in reversed(self._shipped):
            with suppress(Exception):  # The scheduler may be what failed.
                await asyncio.wait_for(self._client.unregister_worker_plugin(name), 20)
        await self._client.close()


def _packed(folder: Path) -> bytes:
    packed = io.BytesIO()

    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if packed.tell() > MOST_TREE_BYTES:
            raise UsageError(f"A side's tree is over {MOST_TREE_BYTES >> 20} MiB, the most that --cluster ships.")
        return None if Path(entry.name).name == ".git" else entry

    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(folder, ".", filter=keep)
    return packed.getvalue()


@dataclass
class ClusterRunner(Runner):
    """`concurrency` is each worker's."""

    cluster: Cluster = field(kw_only=True)

    async def carry_out(self, purpose: str, lanes: Sequence[Lane], schedule: Schedule) -> None:
        workers, by_side = await self.cluster.workers() * _TASKS_PER_WORKER, {lane.side: lane for lane in lanes}
        # A pair stays in one task, so that one host runs both its sides, and they can share model calls.
        pairs = deque(list(pair) for _, pair in groupby(schedule, key=lambda each: each[1:]))
        least = max(self.surroundings.suite.concurrency // len(lanes), 1)

        async def feed(worker: str) -> None:
            size = least
            while pairs:
                # Smaller towards the end, so that the workers finish together.
                taken = [pairs.popleft() for _ in range(min(size, len(pairs) // len(workers) + 1, len(pairs)))]
                admitted = (pair for pair in taken if all(self.budget.admit() for _ in pair))
                if not (batch := [(lanes[s].side, c, r) for pair in admitted for s, c, r in pair]):
                    return
                started = time.monotonic()
                outcome = await self.cluster.run(worker, purpose, batch)
                size = 2 * len(taken) if time.monotonic() - started < _QUICK_TASK_S else max(len(taken) * 3 // 4, least)
                self.budget.absorb(outcome.retries, outcome.spent_usd, outcome.stopped)
                self.surroundings.broker.counts.update(outcome.model_calls)
                self.surroundings.broker.saved_usd += outcome.saved_usd
                for side, index, trial in outcome.trials:
                    self.budget.notice(trial.trace)
                    self.keep(by_side[side], index, trial)

        async with asyncio.TaskGroup() as feeders:
            for worker in workers:
                feeders.create_task(feed(worker))
