"""The project's pytest tests, each run as a Python agent is."""

import asyncio
import copy
import dataclasses
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentlens.core.errors import UsageError
from agentlens.core.records import Trace
from agentlens.gateway.gateway import Gateway
from agentlens.runner.agents.base import Attempt, History, Slot
from agentlens.runner.agents.python import PythonAgent
from agentlens.sides.project_tests.pytest_run import variables
from agentlens.sides.side import Side
from agentlens.worker.pytest_final_checks import WHOLE_SESSION

_TARGET = "agentlens.worker.pytest_trials:run_test"
_OF_TESTS = ("AssertionError", "Failed", "Skipped", "XFailed")
"""Exceptions that end a test, which the agent's code has not caught."""


class PytestAgent(PythonAgent):
    def __init__(self, side: Side, gateway: Gateway, path: Path) -> None:
        self._is_base, where = side.is_base, side.environment
        configuration = side.tests.configuration if side.tests else None
        side = copy.copy(side)
        side.subject = replace(side.subject, agent=_TARGET, params={})
        side.environment = replace(where, env={**where.env, **variables(where, path, configuration)})
        super().__init__(side, gateway)
        self.runs_batches &= all(case.id != WHOLE_SESSION for case in side.checkout.cases)
        self._under_way: set[asyncio.Event] = set()

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        if attempt.case.id == WHOLE_SESSION:
            # Or a test would run twice at once, and on the same files.
            await asyncio.gather(*(each.wait() for each in self._under_way))
            attempt = dataclasses.replace(attempt, number=-1 - attempt.number)  # No other trial has such a worker.
        self._under_way.add(ended := asyncio.Event())
        try:
            async with super().slot(attempt) as slot:

                async def say(message: Any, history: History | None) -> Trace:
                    return self._of_test(attempt.case.id, await slot.say(message, history))

                yield Slot(say, slot.finish)
        finally:
            self._under_way.remove(ended)
            ended.set()

    def _prepare(self, attempt: Attempt) -> dict[str, Any]:
        common = super()._prepare(attempt)
        if attempt.case.id == WHOLE_SESSION:
            common["timeout_s"] = self._suite.timeout_s * len(self._suite.cases)
        return common

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Trace]:
        traces = await super().run_batch(attempts)
        return [self._of_test(attempt.case.id, trace) for attempt, trace in zip(attempts, traces, strict=False)]

    def _of_test(self, name: str, trace: Trace) -> Trace:
        fields = dict(trace.details or {})
        if fields.pop("absent", False):
            if not self._is_base:
                raise UsageError(
                    f"pytest collected `{name}` once, but not the next time. A test needs the same id in every run: "
                    "if its parameters hold a time or a random value, name them with `ids=`."
                )
            fields["error"] = "the base has no such test"
        if trace.error or fields.keys() & {"error", "fault"}:
            fields["output"] = None
        caught = None if (trace.caught or "").startswith(_OF_TESTS) else trace.caught
        return replace(trace, **fields, details=None, caught=caught)
