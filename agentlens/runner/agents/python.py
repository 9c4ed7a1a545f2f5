"""A Python function, in worker processes."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import replace

from agentlens.core.records import Trace
from agentlens.gateway.gateway import SWITCHED_OFF, Gateway
from agentlens.gateway.recordings import Recorded
from agentlens.runner.agents.base import Attempt, History, RunAlone, Slot
from agentlens.runner.pool import Pool, Recipe
from agentlens.sides.side import Side

_TOOL = "tool"


class PythonAgent:
    takes_model = False

    def __init__(self, side: Side, gateway: Gateway) -> None:
        self._suite = suite = side.checkout.suite
        self._reuse, self._secrets = gateway.broker.reuse, side.checkout.secrets
        named = {*suite.side_effects, *suite.record_tools, *(tool for case in suite.cases for tool in case.mocks)}
        named.update(each.tool for case in suite.cases for each in case.faults if each.tool and not each.at_gateway)
        settings = {
            **{
                name: getattr(side.subject, name)
                for name in ("agent", "params", "deps", "setup", "teardown", "tools", "agents")
            },
            "model": side.model,
            "metrics": list(suite.metrics),
            # A change that starts to check or mock a tool's calls needs them recorded on the base too.
            "tools_if_present": suite.subject.tools,
            "agents_if_present": suite.subject.agents,
            "named_tools": sorted(named),
            "is_base": side.is_base,
        }
        recipe = Recipe(side.checkout, side.environment, side.env, settings, gateway)
        self._pool, self._state = Pool(recipe, slots=math.ceil(suite.concurrency / suite.processes)), side.state
        replays = suite.record_tools if self._reuse.is_offline else ()
        guards = {"side_effects": suite.side_effects, "allowed": suite.allow_side_effects, "must_replay": replays}
        self._guards = {name: tools for name, tools in guards.items() if tools}
        has_conversations = any(case.turns or case.user for case in suite.cases)
        self.runs_batches = suite.concurrency <= suite.processes and not (has_conversations or suite.record_tools)

    async def start(self) -> dict[str, str]:
        described = await self._pool.start()
        self.takes_model = self._pool.takes_model
        self._state.remember()  # With what the load has made, which copies of the worker count on.
        return described

    def _prepare(self, attempt: Attempt) -> dict[str, Any]:
        """Gives what all its requests have in common."""
        case, log = attempt.case, attempt.log
        common: dict[str, Any] = {"case": case.id, "input": case.input, **self._guards}
        if log.fresh:
            common["watch"] = True
        if case.mocks:
            common["mocks"] = case.mocks
        if case.faults:
            common["faults"] = {fault.tool: fault for fault in case.faults if fault.tool and not fault.at_gateway}
        if self._suite.record_tools:
            common["recorded_tools"] = self._recorded_tools(attempt)
        log.unseen = None if self._suite.gateway else SWITCHED_OFF
        return common

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Trace]:
        return [reply.trace for reply in await self._pool.run_batch(attempts, list(map(self._prepare, attempts)))]

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        case, log, common = attempt.case, attempt.log, self._prepare(attempt)
        is_conversation, called = bool(case.turns or case.user), list[str]()

        # An agent may remember a conversation in its process, so all the turns go to one.
        async with self._pool.lease(attempt, alone=attempt.alone or is_conversation) as lease:

            async def say(message: Any, history: History | None) -> Trace:
                request = {**common, "input": message, "trial": lease.trial}
                if history is not None:
                    parts = ["run"] if history else ["setup", "run"]
                    request |= {"history": history, "session_id": lease.trial, "parts": parts, "earlier_calls": called}
                reply = await lease.ask(request)
                if (lease.is_shared and reply.lost) or (log.ambiguous and (lease.is_shared or lease.is_copy)):
                    raise RunAlone
                called.extend(call.name for call in reply.trace.tool_calls)
                return reply.trace

            async def finish(trace: Trace) -> Trace:
                if self._suite.record_tools and self._reuse.cassette:
                    log.to_record += self._tool_recordings(attempt, trace)
                if not is_conversation or not lease.is_alive:
                    return trace
                ended = (await lease.ask({**common, "trial": lease.trial, "parts": ["teardown"]})).trace
                return replace(trace, error=trace.error or ended.error, traceback=trace.traceback or ended.traceback)

            yield Slot(say, finish)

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
