"""What the runner needs of an agent, and the Python kind."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agentlens.evaluators.base import CannotScore
from agentlens.evaluators.custom import UserFunction
from agentlens.execution.pool import Pool
from agentlens.execution.secrets import Secrets
from agentlens.records import Trace
from agentlens.suite.model import Case, Subject, Suite
from agentlens.trees.side import Side


class Agent(Protocol):
    async def start(self) -> dict[str, str]:
        """Describes what it runs on. Raises LoadFailure."""

    async def run(self, case: Case, repetition: int) -> Trace: ...

    async def close(self, gracefully: bool) -> None: ...


@dataclass(frozen=True)
class Surroundings:
    """What both sides run in. The limits come from the candidate's suite."""

    suite: Suite
    env: Mapping[str, str]
    secrets: Secrets

    def pool(self, side: Side, settings: Mapping[str, Any], slots: int = 1) -> Pool:
        return Pool(side, settings, env=self.env, secrets=self.secrets, timeout_s=self.suite.timeout_s, slots=slots)


class PythonAgent:
    def __init__(self, side: Side, subject: Subject, surroundings: Surroundings) -> None:
        suite = surroundings.suite
        settings = {
            "agent": subject.agent,
            "model": subject.model,
            "params": subject.params,
            "setup": subject.setup,
            "teardown": subject.teardown,
            "tools": subject.tools,
            # A change that starts to check a tool's calls needs them recorded on the base too.
            "tools_if_present": suite.subject.tools,
        }
        self._pool = surroundings.pool(side, settings, slots=math.ceil(suite.concurrency / suite.processes))

    async def start(self) -> dict[str, str]:
        return await self._pool.start()

    async def run(self, case: Case, repetition: int) -> Trace:
        return await self._pool.run({"case": case.id, "input": case.input})

    async def close(self, gracefully: bool) -> None:
        await self._pool.close(gracefully)


class UserFunctions:
    """Runs the suite's own evaluators in the candidate's environment, for both sides, apart from any agent."""

    def __init__(self, candidate: Side, cases: Sequence[Case], surroundings: Surroundings) -> None:
        evaluators = (check.evaluator for case in cases for check in case.checks)
        self._functions = sorted({each.function for each in evaluators if isinstance(each, UserFunction)})
        self._pool = surroundings.pool(candidate, {"functions": self._functions})

    async def start(self) -> None:
        if self._functions:
            await self._pool.start()

    async def call(self, function: str, arguments: Mapping[str, Any]) -> Any:
        trace = await self._pool.run({"function": function, "arguments": arguments})
        if problem := trace.error or trace.fault:
            raise CannotScore(f"{function}: {problem}")
        return trace.output

    async def close(self, gracefully: bool) -> None:
        await self._pool.close(gracefully)
