"""One side's workers: started when needed, and replaced when they die or hang."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentlens.core.errors import NoVerdict
from agentlens.core.records import Trace
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Gateway
from agentlens.runner.agents.base import LoadFailure
from agentlens.runner.process import Reply, WorkerProcess
from agentlens.sides.side import Side

MIN_LOAD_TIMEOUT_S = 120.0
_CORES = os.cpu_count() or 1
_HEAD_START_S = 0.5
"""A load that takes longer may be waiting, not computing, and no longer holds up the next worker's."""


class _Worker:
    def __init__(self, side: Side, settings: Mapping[str, Any], gateway: Gateway, slots: int) -> None:
        checkout = side.checkout
        self.endpoint = gateway.open_endpoint() if "agent" in settings else None
        self.busy, self.retired, self.started_at = 0, False, time.monotonic()
        self._secrets, self._timeout_s = checkout.secrets, checkout.suite.timeout_s
        self.process = WorkerProcess(side.environment, {**checkout.env, **(self.endpoint.env if self.endpoint else {})})
        self.load_failure: Trace | None = None
        self.loaded = asyncio.create_task(self._load({**settings, "slots": slots}))

    async def _load(self, settings: Mapping[str, Any]) -> Reply:
        reply = await self.process.load(settings, max(self._timeout_s, MIN_LOAD_TIMEOUT_S))
        if reply.trace.error or reply.trace.fault:
            self.load_failure = reply.trace
        return self._received(reply)

    @property
    def is_in_service(self) -> bool:
        """One that failed to load stays until a trial has been told, or it would be replaced without end."""
        return not self.retired and (self.process.alive or bool(self.load_failure) or not self.loaded.done())

    async def ask(self, request: Mapping[str, Any]) -> Reply:
        self.loaded.result()  # Raises if it loaded the wrong side's code.
        if failure := self.load_failure:
            self.retired = True
            problem = failure.error or failure.fault
            return Reply(Trace(fault=f"a further worker failed to load: {problem}", printed=failure.printed))
        reply = await self.process.ask(request, self._timeout_s)
        self.retired |= reply.lost
        return self._received(reply)

    def _received(self, reply: Reply) -> Reply:
        if reply.environ:
            self._secrets.learn(reply.environ)
        if reply.strays:
            raise NoVerdict(
                "The base ran code from the candidate's checkout, so the two sides would not differ:\n  "
                + "\n  ".join(reply.strays[:5])
                + "\nImport it by name rather than by path, or give each side its own environment with --install."
            )
        return reply


class _WorkerGroup:
    """Workers of `slots` places each. A trial takes the first place that is free, whichever worker's it is.

    More start while trials wait, but only as many at a time as there are cores, so that the first are ready soon.
    """

    def __init__(self, slots: int, start_worker: Callable[[int], _Worker]) -> None:
        self.workers: list[_Worker] = []
        self._slots, self._start_worker = slots, start_worker
        self._chances = asyncio.Semaphore(0)
        """One for each free place, and some more: a trial that wakes and finds no place starts workers."""
        self._waiting = 0

    def add(self) -> _Worker:
        worker = self._start_worker(self._slots)
        self.workers.append(worker)
        worker.loaded.add_done_callback(self._open_places)
        asyncio.get_running_loop().call_later(_HEAD_START_S, self._chances.release)
        return worker

    async def take(self) -> _Worker:
        while True:
            self._waiting += 1
            try:
                if self._chances.locked():
                    self._grow()
                await self._chances.acquire()
            finally:
                self._waiting -= 1
            for worker in self.workers:
                if worker.busy < self._slots and worker.loaded.done() and worker.is_in_service:
                    worker.busy += 1
                    return worker

    def give_back(self, worker: _Worker) -> None:
        worker.busy -= 1
        if worker.retired and not worker.busy:
            worker.process.kill()
            self.workers.remove(worker)
        self._chances.release()

    def _open_places(self, _: object) -> None:
        for _ in range(self._slots + 1):
            self._chances.release()

    def _grow(self) -> None:
        while self._waiting > sum(self._slots - worker.busy for worker in self.workers if worker.is_in_service):
            since = time.monotonic() - _HEAD_START_S
            if sum(worker.started_at > since and not worker.loaded.done() for worker in self.workers) >= _CORES:
                return
            self.add()


@dataclass
class Lease:
    """A place in one worker."""

    _worker: _Worker
    trial: str
    is_shared: bool

    async def ask(self, request: Mapping[str, Any]) -> Reply:
        return await self._worker.ask(request)

    @property
    def is_alive(self) -> bool:
        return not self._worker.retired


class Pool:
    """Each process runs up to `slots` requests at once."""

    def __init__(self, side: Side, settings: Mapping[str, Any], gateway: Gateway, slots: int = 1) -> None:
        start_worker = partial(_Worker, side, {**settings, "imports": side.environment.imports}, gateway)
        self._slots, self._groups = slots, {size: _WorkerGroup(size, start_worker) for size in (1, slots)}

    async def start(self) -> dict[str, str]:
        """Load the code once, so that a side that cannot work costs no trial of the other. Describes its runtime."""
        first = self._groups[self._slots].add()
        loaded = (await first.loaded).trace
        if first.load_failure:
            raise LoadFailure(f"{loaded.error or loaded.fault}\n{loaded.traceback or loaded.printed}".strip())
        if self._slots > 1:  # More trials at once than processes, so another is sure to be wanted.
            self._groups[self._slots].add()
        return {"python": loaded.output["python"]}

    @asynccontextmanager
    async def lease(self, alone: bool = False, log: CallLog | None = None) -> AsyncIterator[Lease]:
        slots = 1 if alone else self._slots
        worker, trial = await self._groups[slots].take(), os.urandom(16).hex()
        if worker.endpoint and log:
            worker.endpoint.trials[trial] = log
        try:
            yield Lease(worker, trial, slots > 1)
        finally:
            if worker.endpoint:
                worker.endpoint.trials.pop(trial, None)
            self._groups[slots].give_back(worker)

    async def close(self, gracefully: bool) -> None:
        workers = [worker for group in self._groups.values() for worker in group.workers]
        try:
            if gracefully:
                await asyncio.gather(*(worker.process.finish() for worker in workers))
        finally:
            for worker in workers:
                worker.loaded.cancel()
                worker.process.kill()
