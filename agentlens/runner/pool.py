"""One side's workers: started when needed, and replaced when they die or hang."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentlens.core.errors import NoVerdict
from agentlens.core.records import Trace
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Endpoint, Gateway
from agentlens.runner.agents.base import Attempt, LoadFailure
from agentlens.runner.process import Reply, WorkerProcess
from agentlens.sides.checkout import Checkout
from agentlens.sides.environment import Environment
from agentlens.sides.worker_start import StartedWorker

if TYPE_CHECKING:
    from agentlens.sides.project_tests.collecting import Collector

MIN_LOAD_TIMEOUT_S = 120.0
_CORES = os.cpu_count() or 1
_HEAD_START_S = 0.5
"""A load that takes longer may be waiting, not computing, and no longer holds up the next worker's."""


_log = logging.getLogger(__name__)


@dataclass
class Recipe:
    """What a pool's workers are made of."""

    checkout: Checkout
    environment: Environment
    env: Mapping[str, str]
    settings: Mapping[str, Any]
    gateway: Gateway
    collector: "Collector | None" = None
    """Becomes the first worker."""

    @property
    def is_agent(self) -> bool:
        return "agent" in self.settings


class _Worker:
    def __init__(self, recipe: Recipe, slots: int, original: "_Worker | None" = None, is_first: bool = False) -> None:
        if is_first and recipe.collector:
            started, endpoint = recipe.collector.worker, recipe.collector.endpoint
            endpoint = endpoint and recipe.gateway.adopt(endpoint)
        else:
            beside = original.endpoint if original else None
            endpoint = recipe.gateway.open_endpoint(beside=beside) if recipe.is_agent else None
            env = {**recipe.env, **(endpoint.env if endpoint else {})}
            make_copy = original.process.copy if original else None
            started = StartedWorker(recipe.environment, env, is_first and recipe.is_agent, make_copy)
        self.endpoint: Endpoint | None = endpoint
        self.process: WorkerProcess = WorkerProcess(started)
        self.busy, self.retired, self.started_at = 0, False, time.monotonic()
        self._secrets, self._timeout_s = recipe.checkout.secrets, recipe.checkout.suite.timeout_s
        self.load_failure: Trace | None = None
        loading = {**recipe.settings, "imports": recipe.environment.imports}
        settings = {"gateway": endpoint and (endpoint.url, endpoint.source)} if self.process.is_copy else loading
        self.loaded = asyncio.create_task(self._load({**settings, "slots": slots}))

    def kill(self) -> None:
        self.loaded.cancel()
        self.process.kill()
        if self.endpoint:
            self.endpoint.close()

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
        timeout_s = request.get("timeout_s", self._timeout_s)
        return self._refusal() or self._received(await self.process.ask(request, timeout_s))

    async def ask_in_turn(self, requests: Sequence[Mapping[str, Any]]) -> list[Reply]:
        if refusal := self._refusal():
            return [refusal]
        return list(map(self._received, await self.process.ask_in_turn(requests, self._timeout_s)))

    def _refusal(self) -> Reply | None:
        self.loaded.result()  # Raises if it loaded the wrong side's code.
        if not (failure := self.load_failure):
            return None
        self.retired = True
        problem = failure.error or failure.fault
        return Reply(Trace(fault=f"a further worker failed to load: {problem}", printed=failure.printed))

    def _received(self, reply: Reply) -> Reply:
        self.retired |= reply.lost and not self.load_failure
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

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or any(worker.busy for worker in self.workers))

    def add(self, worker: _Worker | None = None) -> None:
        worker = worker or self._start_worker(self._slots)
        self.workers.append(worker)
        worker.loaded.add_done_callback(self._open_places)
        asyncio.get_running_loop().call_later(_HEAD_START_S, self._chances.release)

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
            worker.kill()
            self.workers.remove(worker)
        self._chances.release()

    async def close(self, gracefully: bool) -> None:
        try:
            if gracefully:
                await asyncio.gather(*(worker.process.finish() for worker in self.workers))
        finally:
            for worker in self.workers:
                worker.kill()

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

    @property
    def is_copy(self) -> bool:
        return self._worker.process.is_copy

    async def ask(self, request: Mapping[str, Any]) -> Reply:
        return await self._worker.ask(request)

    @property
    def is_alive(self) -> bool:
        return not self._worker.retired

    def retire(self) -> None:
        """The worker serves no further trial."""
        self._worker.retired = True


class Pool:
    """Each process runs up to `slots` requests at once.

    A worker serves one round and one attempt, so it never meets a case twice. It is a copy of the first, if safe.
    """

    def __init__(self, recipe: Recipe, slots: int = 1) -> None:
        self._recipe, self._slots = recipe, slots
        self._groups: dict[tuple[int, int, int], _WorkerGroup] = {}
        """By round, attempt and slots."""
        self._closing: list[asyncio.Task[None]] = []
        self._original: _Worker | None = None
        self.takes_model = False

    async def start(self) -> dict[str, str]:
        """Load the code once, so that a side that cannot work costs no trial of the other. Describes its runtime."""
        self._original = first = _Worker(self._recipe, self._slots, is_first=True)
        loaded = (await first.loaded).trace
        if first.load_failure:
            raise LoadFailure(f"{loaded.error or loaded.fault}\n{loaded.traceback or loaded.printed}".strip())
        self.takes_model = loaded.output["takes_model"]
        if obstacle := loaded.output["obstacle"]:
            _log.info("Each process loads the agent anew, because %s while it loads", obstacle)
        if obstacle or not self._recipe.is_agent:
            self._original, group = None, self._group((0, 0, self._slots))
            group.add(first)
            if self._slots > 1:  # More trials at once than processes, so another is sure to be wanted.
                group.add()
        return {"python": loaded.output["python"]}

    @property
    def _source(self) -> _Worker | None:
        """The worker to copy. None once a client in native code has made a call that could be any copy's."""
        original = self._original
        return None if original and original.endpoint and original.endpoint.was_ambiguous else original

    def _group(self, key: tuple[int, int, int]) -> _WorkerGroup:
        if key not in self._groups:
            for past in [past for past, group in self._groups.items() if past[0] < key[0] and group.is_idle]:
                self._closing.append(asyncio.create_task(self._groups.pop(past).close(gracefully=True)))
            self._groups[key] = _WorkerGroup(key[2], lambda slots: _Worker(self._recipe, slots, self._source))
        return self._groups[key]

    @asynccontextmanager
    async def lease(self, attempt: Attempt | None = None, alone: bool = False) -> AsyncIterator[Lease]:
        slots = 1 if alone else self._slots
        group = self._group((attempt.round, attempt.number, slots) if attempt else (0, 0, slots))
        worker, trial = await group.take(), os.urandom(16).hex()
        logs = {trial: attempt.log} if attempt else {}
        self._enter(worker, logs)
        try:
            yield Lease(worker, trial, slots > 1)
        finally:
            self._leave(group, worker, logs)

    async def run_batch(self, attempts: Sequence[Attempt], requests: Sequence[Mapping[str, Any]]) -> list[Reply]:
        """The first attempts of one round, in a worker that has one slot."""
        group = self._group((attempts[0].round, 0, 1))
        worker, logs = await group.take(), {os.urandom(16).hex(): attempt.log for attempt in attempts}
        self._enter(worker, logs)
        try:
            return await worker.ask_in_turn([{**it, "trial": trial} for it, trial in zip(requests, logs, strict=True)])
        finally:
            self._leave(group, worker, logs)

    def _endpoints(self, worker: _Worker) -> list[Endpoint]:
        holders = (worker, self._original) if worker.process.is_copy else (worker,)
        return [holder.endpoint for holder in holders if holder and holder.endpoint]

    def _enter(self, worker: _Worker, logs: Mapping[str, CallLog]) -> None:
        for endpoint in self._endpoints(worker):
            endpoint.trials.update(logs)

    def _leave(self, group: _WorkerGroup, worker: _Worker, logs: Mapping[str, CallLog]) -> None:
        for endpoint in self._endpoints(worker):
            for trial in logs:
                endpoint.trials.pop(trial, None)
        worker.retired |= worker.process.is_copy and self._source is None
        group.give_back(worker)

    async def end_round(self, gracefully: bool = True) -> None:
        groups, closing, self._groups, self._closing = self._groups.values(), self._closing, {}, []
        await asyncio.gather(*closing, *(group.close(gracefully) for group in groups))

    async def close(self, gracefully: bool) -> None:
        try:
            await self.end_round(gracefully)
        finally:
            if self._original:
                self._original.kill()
