"""Hooks around a trial whose state is checked, or whose agent is a program. Trials that share a state take turns."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from agentlens.core.records import Trace
from agentlens.gateway.gateway import Gateway
from agentlens.runner.agents.base import Agent, Attempt, History, Slot
from agentlens.runner.pool import Lease, Pool, Recipe
from agentlens.sides.side import Side
from agentlens.sides.state_edit import Version
from agentlens.suite.model import Case

HOOKS = ("setup", "state", "teardown")
_LEFT_OVER = "the state is not what the first trial started from; add a `setup` that resets it"

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
"""One for all sides and suites, since a database may be the same for them all."""


class Hooks:
    def __init__(self, side: Side, pool: Pool) -> None:
        self._side, self._pool = side, pool
        self._edit = side.state_edit if side.is_base else side.checkout.state_edit
        self._is_private = False
        """Until a trial has shown that its state is its own."""
        self._first_state: str | None = None

    @asynccontextmanager
    async def slot(
        self, attempt: Attempt, open_slot: Callable[[Lease], AbstractAsyncContextManager[Slot]]
    ) -> AsyncIterator[Slot]:
        request = self._request(attempt.case)
        subject = self._side.subject
        has_setup = bool(subject.setup or "setup" in request.get("borrowed", ()))
        request["read_before"] |= not has_setup
        async with AsyncExitStack() as turn:
            if not self._is_private:
                await turn.enter_async_context(_turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()))
            if self._is_private:  # Perhaps only since it began to wait.
                await turn.aclose()
            async with self._pool.lease(attempt, alone=True) as lease, open_slot(lease) as inner:
                request |= {"trial": lease.trial, "given": inner.for_hooks, "watch_hooks": not self._is_private}
                begun = (await lease.ask({**request, "around": "begin"})).trace
                if not (has_setup or subject.deps or self._is_private or begun.error or begun.fault):
                    self._first_state = self._first_state or begun.output
                    begun = begun if begun.output == self._first_state else Trace(fault=_LEFT_OVER)

                async def say(message: Any, history: History | None) -> Trace:
                    if begun.error or begun.fault:
                        return replace(begun, output=None)
                    return await inner.say(message, history)

                async def finish(trace: Trace) -> Trace:
                    trace = await inner.finish(trace)
                    if lease.is_alive:
                        has_run = not (trace.error or trace.fault)
                        ended = (await lease.ask({"around": "end", "has_run": has_run})).trace
                        self._is_private |= request["watch_hooks"] and ended.output is True
                        trace = self._joined(begun, trace, ended)
                    if lease.is_alive:  # One that hangs may go on writing until it is killed.
                        await turn.aclose()  # The checks need not hold up the next trial.
                    return trace

                try:
                    yield dataclasses.replace(inner, say=say, finish=finish)
                finally:
                    if not has_setup:  # Nothing else would reset what it holds in memory.
                        lease.retire()

    def _request(self, case: Case) -> dict[str, Any]:
        edit, has_own = self._edit, bool(self._side.subject.state)
        request: dict[str, Any] = {"case": case.id, "input": case.input, "metadata": case.metadata}
        request["read_before"] = any(check.evaluator.reads_changes() for check in case.checks)
        if edit and self._side.is_base and case.id not in edit.kept:
            request["borrowed"] = {hook: self._in_tree(version) for hook, version in edit.present.items()}
        elif edit and edit.former and not self._side.is_base and case.id in edit.kept:
            request |= {"former": self._in_tree(edit.former), "read_before": True}
        return request | {"has_state": has_own or "borrowed" in request, "has_own_state": has_own}

    def _in_tree(self, version: Version) -> dict[str, Any]:
        root = self._side.environment.root
        return {"function": version.function, "sources": {str(root / k): v for k, v in version.sources.items()}}

    def _joined(self, begun: Trace, trace: Trace, ended: Trace) -> Trace:
        printed = ("" if begun.error or begun.fault else begun.printed) + trace.printed + ended.printed
        failure = {name: getattr(trace, name) or getattr(ended, name) for name in ("error", "fault", "traceback")}
        return replace(trace, state=ended.state, former_state=ended.former_state, printed=printed, **failure)


class ProgramWithHooks:
    """A command or a service. Its hooks run in a Python process of the same side."""

    def __init__(self, program: Agent, side: Side, gateway: Gateway) -> None:
        self._program, self.takes_model = program, getattr(program, "takes_model", False)
        settings = {"agent": None, "deps": None, **{hook: getattr(side.subject, hook) for hook in HOOKS}}
        self._pool = Pool(Recipe(side.checkout, side.environment, side.env, settings, gateway))
        self._hooks = Hooks(side, self._pool)

    async def start(self) -> dict[str, str]:
        await self._pool.start()
        return await self._program.start()

    def slot(self, attempt: Attempt) -> AbstractAsyncContextManager[Slot]:
        return self._hooks.slot(attempt, lambda _: self._program.slot(attempt))

    async def end_round(self) -> None:
        await asyncio.gather(self._program.end_round(), self._pool.end_round())

    async def close(self, gracefully: bool) -> None:
        try:
            await self._program.close(gracefully)
        finally:
            await self._pool.close(gracefully)
