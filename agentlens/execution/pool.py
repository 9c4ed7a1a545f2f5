"""One side's workers: started when needed, and replaced when they die or hang."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agentlens.errors import NoVerdict
from agentlens.execution.agents.base import LoadFailure, Surroundings
from agentlens.execution.process import Reply, WorkerProcess
from agentlens.models.door import Door
from agentlens.models.ledger import Ledger
from agentlens.records import Trace
from agentlens.trees.side import Side

MIN_LOAD_TIMEOUT_S = 120.0


class _Worker:
    def __init__(self, side: Side, settings: Mapping[str, Any], surroundings: Surroundings, door: Door | None) -> None:
        self.door, self.busy, self.retired = door, 0, False
        self._secrets, self._timeout_s = surroundings.secrets, surroundings.suite.timeout_s
        self.process = WorkerProcess(side, {**surroundings.env, **(door.env if door else {})})
        self.loaded = asyncio.create_task(self._load(settings))

    async def _load(self, settings: Mapping[str, Any]) -> Reply:
        return self._received(await self.process.load(settings, max(self._timeout_s, MIN_LOAD_TIMEOUT_S)))

    async def ask(self, request: Mapping[str, Any]) -> Reply:
        loaded = self.loaded.result().trace
        if problem := loaded.error or loaded.fault:
            self.retired = True
            return Reply(Trace(fault=f"a further worker failed to load: {problem}", printed=loaded.printed))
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


@dataclass
class Lease:
    """A place in one worker."""

    _worker: _Worker
    trial: str
    is_shared: bool
    _ledger: Ledger | None

    async def ask(self, request: Mapping[str, Any]) -> Reply:
        if not self._worker.loaded.done():
            await asyncio.shield(self._worker.loaded)
        if self._worker.door and self._ledger:  # Only now: a call made while loading is no trial's.
            self._worker.door.trials[self.trial] = self._ledger
        return await self._worker.ask(request)

    @property
    def is_alive(self) -> bool:
        return not self._worker.retired


class Pool:
    """Each process runs up to `slots` requests at once."""

    def __init__(self, side: Side, settings: Mapping[str, Any], surroundings: Surroundings, slots: int = 1) -> None:
        self._side, self._surroundings, self._slots = side, surroundings, slots
        self._settings = {**settings, "imports": side.imports}
        self._workers: dict[int, list[_Worker]] = {1: [], slots: []}

    async def start(self) -> dict[str, str]:
        """Load the code once, so that a side that cannot work costs no trial of the other. Describes its runtime."""
        loaded = (await self._free_worker(self._slots).loaded).trace
        if loaded.error or loaded.fault:
            raise LoadFailure(f"{loaded.error or loaded.fault}\n{loaded.traceback or loaded.printed}".strip())
        return {"python": loaded.output["python"]}

    @contextmanager
    def lease(self, alone: bool = False, ledger: Ledger | None = None) -> Iterator[Lease]:
        slots = 1 if alone else self._slots
        worker = self._free_worker(slots)
        trial = os.urandom(16).hex()
        worker.busy += 1
        try:
            yield Lease(worker, trial, slots > 1, ledger)
        finally:
            worker.busy -= 1
            if worker.door:
                worker.door.trials.pop(trial, None)
            if worker.retired and not worker.busy:
                worker.process.kill()
                self._workers[slots].remove(worker)

    def _free_worker(self, slots: int) -> _Worker:
        for worker in self._workers[slots]:
            if worker.busy < slots and not worker.retired and worker.process.alive:
                return worker
        gateway = self._surroundings.gateway
        door = gateway.open_door() if gateway and "agent" in self._settings else None
        worker = _Worker(self._side, {**self._settings, "slots": slots}, self._surroundings, door)
        self._workers[slots].append(worker)
        return worker

    async def close(self, gracefully: bool) -> None:
        workers = [worker for group in self._workers.values() for worker in group]
        try:
            if gracefully:
                await asyncio.gather(*(worker.process.finish() for worker in workers))
        finally:
            for worker in workers:
                worker.loaded.cancel()
                worker.process.kill()
