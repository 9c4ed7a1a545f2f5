"""A Python function, in worker processes."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from msgspec.structs import replace

from agentlens.core.records import Trace
from agentlens.gateway.gateway import SWITCHED_OFF, Gateway
from agentlens.gateway.recordings import Recorded
from agentlens.runner.agents.base import Attempt, History, RunAlone, Slot
from agentlens.runner.agents.hooks import Hooks
from agentlens.runner.pool import Lease, Pool, Recipe
from agentlens.sides.side import Side
from agentlens.suite.model import Case

_TOOL = "tool"


def _is_conversation(case: Case) -> bool:
    return bool(case.turns or case.user)


class PythonAgent:
    takes_model = False

    def __init__(self, side: Side, gateway: Gateway) -> None:
        self._suite = suite = side.checkout.suite
        self._reuse, self._secrets = gateway.broker.reuse, side.checkout.secrets
        named = {
            *suite.side_effects,
            *suite.record_tools,
            *suite.retrievers,
            *(tool for case in suite.cases for tool in case.mocks),
        }
        named.update(each.tool for case in suite.cases for each in case.faults if each.tool and not each.at_gateway)
        settings = {
            **{
                name: getattr(side.subject, name)
                for name in ("agent", "params", "deps", "setup", "state", "teardown", "tools", "agents")
            },
            "model": side.model,
            "metrics": list(suite.metrics),
            # A change that starts to check or mock a tool's calls needs them recorded on the base too.
            "tools_if_present": suite.subject.tools,
            "agents_if_present": suite.subject.agents,
            "named_tools": sorted(named),
            "names_retrievers": bool(suite.retrievers),
            "is_base": side.is_base,
        }
        recipe = Recipe(side.checkout, side.environment, side.env, settings, gateway, side.collector)
        has_state = bool(suite.subject.state)  # Trials in one process would share its globals.
        slots = 1 if has_state else math.ceil(suite.concurrency / suite.processes)
        self._pool, self._state = Pool(recipe, slots), side.state
        self._hooks = Hooks(side, self._pool) if has_state else None
        self._has_hooks = bool(side.subject.setup or side.subject.teardown or side.subject.deps)
        replays = suite.record_tools if self._reuse.is_offline else ()
        guards = {"side_effects": suite.side_effects, "allowed": suite.allow_side_effects, "must_replay": replays}
        guards["retrievers"] = suite.retrievers
        self._guards = {name: tools for name, tools in guards.items() if tools}
        needs_slots = has_state or suite.record_tools or suite.retrievers or any(map(_is_conversation, suite.cases))
        self.runs_batches = suite.concurrency <= suite.processes and not needs_slots

    async def start(self) -> dict[str, str]:
        described = await self._pool.start()
        self.takes_model = self._pool.takes_model
        self._state.remember()  # With what the load has made, which copies of the worker count on.
        return described

    def slot(self, attempt: Attempt) -> AbstractAsyncContextManager[Slot]:
        if self._hooks:
            return self._hooks.slot(attempt, lambda lease: nullcontext(self._slot_in(lease, attempt)))
        return self._plain_slot(attempt)

    @asynccontextmanager
    async def _plain_slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        # An agent may remember a conversation in its process, so all the turns go to one.
        async with self._pool.lease(attempt, alone=attempt.alone or _is_conversation(attempt.case)) as lease:
            yield self._slot_in(lease, attempt)

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Trace]:
        return [reply.trace for reply in await self._pool.run_batch(attempts, list(map(self._prepare, attempts)))]

    def _prepare(self, attempt: Attempt) -> dict[str, Any]:
        """Gives what all its requests have in common."""
        case, log = attempt.case, attempt.log
        common: dict[str, Any] = {"case": case.id, "input": case.input, **self._guards}
        if log.fresh:
            common["watch"] = True
        if self._has_hooks:
            common["metadata"] = case.metadata
        if case.mocks:
            common["mocks"] = case.mocks
        if case.faults:
            common["faults"] = {fault.tool: fault for fault in case.faults if fault.tool and not fault.at_gateway}
        if self._suite.record_tools:
            common["recorded_tools"] = self._recorded_tools(attempt)
        log.unseen = None if self._suite.gateway else SWITCHED_OFF
        return common

    def _slot_in(self, lease: Lease, attempt: Attempt) -> Slot:
        log, common, called = attempt.log, self._prepare(attempt), list[str]()

        async def say(message: Any, history: History | None) -> Trace:
            request = {**common, "input": message, "trial": lease.trial}
            if history is not None:
                request |= {"history": history, "session_id": lease.trial, "earlier_calls": called}
            if history is not None or self._hooks:
                request["parts"] = ["run"] if history or self._hooks else ["setup", "run"]
            reply = await lease.ask(request)
            if (lease.is_shared and reply.lost) or (log.ambiguous and (lease.is_shared or lease.is_copy)):
                raise RunAlone
            called.extend(call.name for call in reply.trace.tool_calls)
            return reply.trace

        async def finish(trace: Trace) -> Trace:
            if self._suite.record_tools and self._reuse.cassette:
                log.to_record += self._tool_recordings(attempt, trace)
            if self._hooks or not _is_conversation(attempt.case) or not lease.is_alive:
                return trace
            ended = (await lease.ask({**common, "trial": lease.trial, "parts": ["teardown"]})).trace
            return replace(trace, error=trace.error or ended.error, traceback=trace.traceback or ended.traceback)

        return Slot(say, finish)

    def _recorded_tools(self, attempt: Attempt) -> list[Any]:
        cassette, log = self._reuse.cassette, attempt.log
        if cassette is None or self._reuse.mode == "record" or (log.fresh and not self._reuse.is_offline):
            return []
        recorded = sorted(cassette.of_trial(log.case, log.repetition, _TOOL), key=lambda each: each.side != log.side)
        return [each.response for each in recorded if each.key in self._suite.record_tools]

    def _tool_recordings(self, attempt: Attempt, trace: Trace) -> list[Recorded]:
        where: dict[str, Any] = {name: getattr(attempt.log, name) for name in ("case", "repetition", "side")}
        return [
            Recorded(
                **where, api=_TOOL, key=call.name, occurrence=place, request=None, response=self._secrets.hide(call)
            )
            for place, call in enumerate(trace.tool_calls)
            if call.name in self._suite.record_tools and call.name not in attempt.case.mocks
        ]

    async def end_round(self) -> None:
        await self._pool.end_round()

    async def close(self, gracefully: bool) -> None:
        await self._pool.close(gracefully)
