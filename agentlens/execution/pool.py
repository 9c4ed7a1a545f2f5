"""One side's workers: started when needed, and replaced when they die or hang."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentlens.errors import NoVerdict
from agentlens.execution.process import Reply, WorkerProcess
from agentlens.execution.secrets import Secrets
from agentlens.records import Trace
from agentlens.trees.side import Side

MIN_LOAD_TIMEOUT_S = 120.0


class LoadFailure(Exception):
    """The side's code could not be loaded."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(f"{trace.error or trace.fault}\n{trace.traceback or trace.printed}".strip())


@dataclass(eq=False)
class _Worker:
    process: WorkerProcess
    loaded: "asyncio.Task[Reply]"
    busy: int = 0
    retired: bool = False


class Pool:
    """Each process runs up to `slots` requests at once."""

    def __init__(
        self,
        side: Side,
        settings: Mapping[str, Any],
        *,
        env: Mapping[str, str],
        secrets: Secrets,
        timeout_s: float,
        slots: int = 1,
    ) -> None:
        self._side, self._env, self._secrets, self._timeout_s = side, env, secrets, timeout_s
        self._settings = {**settings, "imports": side.imports}
        self._slots = slots
        self._workers: dict[int, list[_Worker]] = {1: [], slots: []}

    async def start(self) -> dict[str, str]:
        """Load the code once, so that a side that cannot work costs no trial of the other. Describes its runtime."""
        loaded = await self._free_worker(self._slots).loaded
        if loaded.trace.error or loaded.trace.fault:
            raise LoadFailure(loaded.trace)
        return {"python": loaded.trace.output["python"]}

    async def run(self, request: Mapping[str, Any]) -> Trace:
        reply = await self._ask(request, self._slots)
        if reply.lost and self._slots > 1:
            # A neighbour may have crashed or blocked the process; only a run alone shows whose fault it was.
            reply = await self._ask(request, slots=1)
        return reply.trace

    async def _ask(self, request: Mapping[str, Any], slots: int) -> Reply:
        worker = self._free_worker(slots)
        worker.busy += 1
        try:
            loaded = worker.loaded.result() if worker.loaded.done() else await asyncio.shield(worker.loaded)
            if problem := loaded.trace.error or loaded.trace.fault:
                worker.retired = True
                return Reply(Trace(fault=f"a further worker failed to load: {problem}", printed=loaded.trace.printed))
            reply = await worker.process.ask(request, self._timeout_s)
            worker.retired |= reply.lost
            return self._received(reply)
        finally:
            worker.busy -= 1
            if worker.retired and not worker.busy:
                worker.process.kill()
                self._workers[slots].remove(worker)

    def _free_worker(self, slots: int) -> _Worker:
        for worker in self._workers[slots]:
            if worker.busy < slots and not worker.retired and worker.process.alive:
                return worker
        process = WorkerProcess(self._side, self._env)
        worker = _Worker(process, asyncio.create_task(self._load(process, slots)))
        self._workers[slots].append(worker)
        return worker

    async def _load(self, process: WorkerProcess, slots: int) -> Reply:
        reply = await process.load({**self._settings, "slots": slots}, max(self._timeout_s, MIN_LOAD_TIMEOUT_S))
        return self._received(reply)

    async def close(self, gracefully: bool) -> None:
        workers = [worker for group in self._workers.values() for worker in group]
        try:
            if gracefully:
                await asyncio.gather(*(worker.process.finish() for worker in workers))
        finally:
            for worker in workers:
                worker.loaded.cancel()
                worker.process.kill()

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
