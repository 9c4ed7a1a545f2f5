"""The project's own tests as an agent, and what stands in for a test that does not fit the base."""

import asyncio
import copy
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from msgspec.structs import replace

from agentlens.core.errors import DeadBase
from agentlens.core.records import Trace
from agentlens.gateway.gateway import Gateway
from agentlens.runner.agents.base import Agent, Attempt, History, LoadFailure, Slot
from agentlens.runner.agents.junit_tests import JUnitAgent
from agentlens.runner.agents.programs import Launcher
from agentlens.runner.agents.pytest_tests import PytestAgent
from agentlens.sides.project_tests.listing import Listing
from agentlens.sides.side import Side
from agentlens.sides.state import open_state
from agentlens.sides.worktree import worktree


def make_tests_agent(side: Side, gateway: Gateway) -> Agent:
    agent = _running(side, side.checkout.tests, gateway)
    if side.tests and side.tests.were_replaced and side.tests.own and side.tests.own.cases:
        return _WithOwnTests(agent, side, side.tests.own, gateway)
    return agent


def _running(side: Side, tests: Listing | None, gateway: Gateway) -> Agent:
    if side.subject.tests and side.subject.tests.junit:
        return JUnitAgent(side.subject.tests.junit, Launcher(side, gateway))
    assert tests and tests.path
    return PytestAgent(side, gateway, tests.path)


class _WithOwnTests:
    """A base that runs its own version of each test that, in the candidate's version, cannot run on it.

    A change may rename a function, and its tests with it. They would all fail on the base, and so hide any break.
    """

    def __init__(self, agent: Agent, side: Side, own: Listing, gateway: Gateway) -> None:
        self._agent, self._side, self._own, self._gateway = agent, side, own, gateway
        self.takes_model = getattr(agent, "takes_model", True)
        self._own_ids = {case.id for case in own.cases}
        self._unfit: dict[str, str] = {}
        """By test, why."""
        self._load_failure: Trace | None = None
        self._second: tuple[Side, Agent] | None = None
        self._starting, self._stack = asyncio.Lock(), AsyncExitStack()

    async def start(self) -> dict[str, str]:
        try:
            return await self._agent.start()
        except LoadFailure as failure:
            self._load_failure = Trace(error=str(failure).partition("\n")[0], traceback=str(failure))
            await self._with_own_tests()
            return {}

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        name = attempt.case.id

        async def ask(agent: Agent, message: Any) -> Trace:
            async with agent.slot(attempt) as slot:
                return await slot.finish(await slot.say(message, None))

        async def say(message: Any, history: History | None) -> Trace:
            if name not in self._unfit:
                trace = self._load_failure or await ask(self._agent, message)
                if not trace.error or trace.timed_out or name not in self._own_ids:
                    return trace
                self._unfit[name] = trace.error
            trace = await ask(await self._with_own_tests(), message)
            told = f"The base ran its own version of this test. With the candidate's: {self._unfit[name]}"
            return replace(trace, printed=f"{told}\n{trace.printed}")

        yield Slot(say)

    async def _with_own_tests(self) -> Agent:
        async with self._starting:
            if self._second is None:
                try:
                    await self._start_second()
                except LoadFailure as failure:
                    raise DeadBase(self._side.checkout.secrets.hide(f"its own tests do not load: {failure}")) from None
        assert self._second
        return self._second[1]

    async def _start_second(self) -> None:
        side, checkout, enter = copy.copy(self._side), self._side.checkout, self._stack.enter_context
        assert checkout.repository and side.commit and side.tests
        side.subject, side.tests, side.collector = side.tests.subject, None, None
        side.tree = enter(worktree(checkout.repository, side.commit, checkout.carry))
        side.suite_folder = checkout.suite.home
        side.environment = enter(side.open_environment())
        side.state = enter(open_state(side.environment, checkout.env, checkout.shared_files))
        if side.subject.build:
            await Launcher(side, self._gateway).build(side.subject.build)
        self._second = side, _running(side, self._own, self._gateway)
        await self._second[1].start()

    async def end_round(self) -> None:
        await self._agent.end_round()
        if self._second:
            await self._second[1].end_round()
            self._second[0].state.restore()

    async def close(self, gracefully: bool) -> None:
        async with self._stack:
            await asyncio.gather(*(agent.close(gracefully) for agent in (self._agent, *(self._second or ())[1:])))
