"""What runs on a Dask worker: the same runner as at home, on the trees that were shipped."""

import asyncio
import io
import tarfile
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from distributed import WorkerPlugin, get_worker, secede

from agentlens.core.options import Options
from agentlens.core.records import Finished, Note, Trial
from agentlens.core.trajectories import Trajectory
from agentlens.core.values import encode_written
from agentlens.gateway.replays import Findings
from agentlens.runner.budget import Budget
from agentlens.runner.rounds import Pace
from agentlens.runner.runner import Runner, open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.git import Git
from agentlens.sides.repository import Repository
from agentlens.sides.scratch import scratch_folder
from agentlens.sides.side import Side, in_tree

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


@dataclass(frozen=True)
class Task:
    purpose: str
    round: int
    pace: Pace
    trials: Sequence[tuple[str, int, int]]
    stored: bytes | None = None
    """A `Shipment`, as MessagePack. None if no trajectory is kept."""
    only_replays: bool = False


class Shipment(msgspec.Struct):
    """The trajectories of a task's cases. It stands in for the store."""

    by_case: dict[str, list[Trajectory]]
    used: dict[str, set[str]]
    remembered: set[str]
    replays: bool
    new: list[Trajectory] = []

    def of_case(self, case: str) -> list[Trajectory]:
        return self.by_case[case]

    def add(self, new: Sequence[Trajectory]) -> None:
        self.new += new


class Outcome(msgspec.Struct):
    trials: list[tuple[str, int, Trial]]
    retries: int
    spent_usd: float | None
    stopped: str | None
    model_calls: dict[str, int | float]
    notes: list[Note]
    replayed: int
    findings: Findings | None


class Tree(WorkerPlugin):  # type: ignore[misc]
    """One side's code. The candidate's also holds the runner."""

    def __init__(self, job: Job, side: str, packed: bytes, suite: Path, model: str | None, commit: str | None) -> None:
        self.job, self.side, self.name, self.model = job, side, job.plugin(side), model
        self._packed, self._suite, self._commit = packed, suite, commit

    def setup(self, worker: Any) -> None:
        self._files, self._running, self._lock = ExitStack(), AsyncExitStack(), asyncio.Lock()
        self._runner: Runner | None = None
        self._sides: dict[str, Side] = {}
        self._rounds: dict[str, int] = {}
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
            self._runner, self._sides = None, {}
            await self._running.aclose()

    def as_side(self, checkout: Checkout) -> Side:
        side = in_tree(checkout, self._root, self._root / self._suite, self.side, self._commit)
        side.use_model(self.model)
        return side

    def _checkout(self) -> Checkout:
        job = self.job
        # Where this host has the user's checkout too, installs may point at it, and must be steered off it.
        repository = Repository.find(job.checkout) if (job.checkout / job.directory).is_dir() else None
        repository = repository or Repository(self._root)
        checkout = Checkout(self._root / job.suite, job.options, (repository, repository.root / job.directory))
        checkout.env |= job.env
        checkout.secrets.learn(job.env)
        return checkout

    async def run(self, work: Task, plugins: dict[str, Any]) -> Outcome:
        task = asyncio.create_task(self._run(work, plugins))
        self._tasks.add(task)
        if self._idle:
            self._idle.cancel()
        try:
            return await task
        finally:
            self._tasks.remove(task)
            if not self._tasks:
                self._idle = asyncio.get_running_loop().call_later(_IDLE_S, lambda: asyncio.ensure_future(self._stop()))

    async def _started(self, names: set[str], plugins: dict[str, Any]) -> Runner:
        async with self._lock:
            if self._runner is None:
                self._runner = await self._running.enter_async_context(open_runner(self.as_side(self._checkout())))
                self._runner.slots = asyncio.Semaphore(self._runner.checkout.suite.concurrency)
            for name in names - self._sides.keys():
                side: Side = plugins[self.job.plugin(name)].as_side(self._runner.checkout)
                side.experiment.id = len(self._sides)
                await self._runner.start(side)
                self._sides[name] = side
            return self._runner

    async def _run(self, work: Task, plugins: dict[str, Any]) -> Outcome:
        trials = work.trials
        runner = await self._started({name for name, _, _ in trials}, plugins)
        budget, finished = Budget(Options(), only_replays=work.only_replays), list[Finished]()
        schedule = [(self._sides[name], case, repetition) for name, case, repetition in trials]
        async with self._lock:
            for side in {side for side, _, _ in schedule if self._rounds.get(side.name) != work.round}:
                self._rounds[side.name] = work.round
                await runner.start_afresh([trial for trial in schedule if trial[0] is side])
        own = replace(runner, budget=budget, commit=finished.extend)
        shipment = msgspec.msgpack.decode(work.stored, type=Shipment) if work.stored else None
        if shipment:
            own.trajectories, own.replays, own.remembered = shipment, shipment.replays, shipment.remembered
            assert own.stored
            own.stored.findings.used = shipment.used
        await own.within_budget(own.carry_out(work.purpose, schedule, work.pace))
        findings = own.stored.findings if own.stored else None
        if findings and shipment:
            findings.new = shipment.new
        runner.likeness.require(list(runner.agents))
        notes = list(runner.likeness.notes((), run_alone=False))
        names, places = list(self._sides), {runner.cases[index].id: index for _, index, _ in trials}
        results = [(names[side], places[trial.case], trial) for side, trial, _ in finished]
        # Each call is reported once, by whichever task ends next.
        calls = dict(runner.gateway.broker.counts)
        runner.gateway.broker.counts.clear()
        retries = budget.trials - len(trials)
        return Outcome(results, retries, budget.spent_usd, budget.stopped, calls, notes, budget.replayed, findings)


def run_trials(token: str, work: Task) -> bytes:
    worker = get_worker()
    secede()  # This thread only waits, so the worker may start the next task.
    running = worker.plugins[f"agentlens-{token}-candidate"].run(work, worker.plugins)
    outcome = asyncio.run_coroutine_threadsafe(running, worker.loop.asyncio_loop).result()
    return msgspec.json.encode(outcome, enc_hook=encode_written)
