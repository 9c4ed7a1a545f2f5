"""The home end: ships the trees, and hands out trials."""

import asyncio
import io
import os
import tarfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.preloading import import_meanwhile
from agentlens.gateway.replays import label
from agentlens.runner.rounds import Pace, Schedule, in_pairs, in_rounds
from agentlens.runner.runner import Runner
from agentlens.sides.paths import counterpart
from agentlens.sides.side import Side
from agentlens.sides.worktree import snapshot

try:
    from distributed import Client, KilledWorker

    from agentlens.cluster.host import Job, Outcome, Shipment, Task, Tree, run_trials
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


def on_cluster(options: Options, address: str) -> Options:
    return replace(options, make_runner=partial(ClusterRunner, address=address))


@dataclass
class ClusterRunner(Runner):
    """`concurrency` is each worker's."""

    address: str = field(kw_only=True)
    _round: int = 0

    async def prepare(self, candidate: Side) -> None:
        checkout, options = self.checkout, self.checkout.options
        if options.cassette or checkout.repository is None or not checkout.suite.path.is_relative_to(checkout.root):
            raise UsageError("--cluster needs the suite inside a git repository, and takes no --cassette.")
        local: dict[str, Any] = dict.fromkeys(("gates", "cache_dir", "progress", "make_runner"))
        portable = replace(options, **local, more_gates=(), env_files=())
        suite, directory = checkout.relative(checkout.suite.path), checkout.relative(checkout.cwd)
        self._job = Job(os.urandom(8).hex(), portable, dict(checkout.given_env), checkout.root, suite, directory)
        try:
            self._client = await Client(self.address, asynchronous=True, set_as_default=False, timeout=15)
        except (OSError, ValueError) as error:
            raise NoVerdict(f"The cluster's scheduler cannot be reached: {error}. Check --cluster.") from None
        self.stack.push_async_callback(self._client.close)
        # The workers get ready while the agent loads here; shipping tells of any that cannot.
        with suppress(Exception):
            await self._client.run(import_meanwhile, Tree.__module__)
        await super().prepare(candidate)

    async def start(self, side: Side) -> None:
        """The side is shipped as a plugin, so that a worker which joins later gets it too."""
        await super().start(side)
        checkout = self.checkout
        with nullcontext(side.tree) if side.tree else snapshot(checkout.root, checkout.carry) as folder:
            assert folder
            suite = counterpart(side.suite_path, checkout.root, folder).relative_to(folder)
            tree = Tree(
                self._job, side.name, _packed(folder), suite, side.experiment.model_override and side.model, side.commit
            )
        self.stack.push_async_callback(self._withdraw, tree.name)
        try:
            await self._client.register_plugin(tree)
        except Exception as error:
            raise NoVerdict(f"A worker cannot take the code: {error}. Each needs this version of AgentLens.") from None

    async def _withdraw(self, plugin: str) -> None:
        with suppress(Exception):  # The scheduler may be what failed.
            await asyncio.wait_for(self._client.unregister_worker_plugin(plugin), 20)

    def may_overlap(self, sides: Sequence[Side]) -> bool:
        return False

    async def start_afresh(self, schedule: Schedule, is_continuing: bool = False) -> None:
        """Each worker does, when it gets the first task of the new round."""
        self._round += 1

    async def carry_out(self, purpose: str, schedule: Schedule, pace: Pace) -> None:
        if not self.may_replay(purpose):
            await self._hand_out(purpose, schedule, pace)
            return
        # A round at a time, or two workers would replay the same trajectory of a case.
        for trials in in_rounds(schedule):
            if self.budget.options.max_trials is not None:  # A worker cannot ask the budget in mid-trial.
                hopeful = [trial for trial in trials if self.has_stored(*trial[:2])]
                if hopeful:
                    done = await self._hand_out(purpose, hopeful, pace, only_replays=True)
                    trials = [trial for trial in trials if trial not in done]
                    await self.start_afresh(trials)
            await self._hand_out(purpose, trials, pace)

    async def _hand_out(
        self, purpose: str, schedule: Schedule, pace: Pace, only_replays: bool = False
    ) -> set[tuple[Side, int, int]]:
        """Returns the trials that came back."""
        done: set[tuple[Side, int, int]] = set()
        if not schedule:
            return done
        workers, sides = await self._workers() * _TASKS_PER_WORKER, {side.name: side for side, _, _ in schedule}
        # A pair stays in one task, so that one host runs both its sides, and they can share model calls.
        pairs = deque(in_pairs(schedule))
        least = max(self.checkout.suite.concurrency // len(sides), 1)

        async def feed(worker: str) -> None:
            size = least
            while pairs:
                # Smaller towards the end, so that the workers finish together.
                taken = [pairs.popleft() for _ in range(min(size, len(pairs) // len(workers) + 1, len(pairs)))]
                admitted = (pair for pair in taken if all(self.budget.admit(may_be_free=only_replays) for _ in pair))
                if not (
                    batch := [(side.name, case, repetition) for pair in admitted for side, case, repetition in pair]
                ):
                    return
                started = time.monotonic()
                work = Task(purpose, self._round, pace, batch, self._shipment(purpose, batch), only_replays)
                outcome = await self._submit(worker, work)
                size = 2 * len(taken) if time.monotonic() - started < _QUICK_TASK_S else max(len(taken) * 3 // 4, least)
                self.budget.count_replayed(outcome.replayed, was_unpaid=len(batch) * only_replays)
                self.budget.absorb(outcome.retries, outcome.spent_usd, outcome.stopped)
                if self.stored and outcome.findings:
                    self.stored.findings.absorb(outcome.findings)
                self.likeness.elsewhere.update(outcome.notes)
                for name, amount in outcome.model_calls.items():
                    self.gateway.broker.counts[name] += amount
                for side, index, trial in outcome.trials:
                    self.budget.notice(trial.trace)
                    self.keep(sides[side], index, trial)
                    done.add((sides[side], index, trial.repetition))

        async with asyncio.TaskGroup() as feeders:
            for worker in workers:
                feeders.create_task(feed(worker))
        return done

    def _shipment(self, purpose: str, batch: Sequence[tuple[str, int, int]]) -> bytes | None:
        """A live trial needs its case's trajectories too, to tell a random id from a steady one."""
        if self.stored is None:
            return None
        cases = {self.cases[index].id for _, index, _ in batch}
        by_case = {case: self.stored.of_case(case) for case in cases}
        shipped = [each for trajectories in by_case.values() for each in trajectories]
        labels, names = set(map(label, shipped)), {name for each in shipped for name in each.names}
        used = {side: used & labels for side, used in self.stored.findings.used.items()}
        return msgspec.msgpack.encode(Shipment(by_case, used, names & self.remembered, self.may_replay(purpose)))

    async def _workers(self) -> list[str]:
        with suppress(TimeoutError):
            await self._client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
        if addresses := list(await self._client.nthreads()):
            return addresses
        raise NoVerdict(f"The cluster has had no worker for {_WORKER_WAIT_S} s.")

    async def _submit(self, worker: str, work: Task) -> Outcome:
        """If the worker is lost, Dask runs the whole task on another, and only that result arrives."""
        task = self._client.submit(
            run_trials, self._job.token, work, workers=[worker], allow_other_workers=True, pure=False
        )
        try:
            return msgspec.json.decode(await task, type=Outcome)
        except KilledWorker:
            raise NoVerdict("Several workers died running the same trials. The workers' logs may say why.") from None


def _packed(folder: Path) -> bytes:
    packed = io.BytesIO()

    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if packed.tell() > MOST_TREE_BYTES:
            raise UsageError(f"A side's tree is over {MOST_TREE_BYTES >> 20} MiB, the most that --cluster ships.")
        return None if Path(entry.name).name == ".git" else entry

    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(folder, ".", filter=keep)
    return packed.getvalue()
