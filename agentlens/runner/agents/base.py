"""What the runner needs of an agent, and what an agent may count on."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from agentlens.core.records import Trace
from agentlens.core.secrets import Secrets
from agentlens.evaluators.base import Finished
from agentlens.gateway.broker import Broker
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.gateway import Gateway
from agentlens.suite.model import Case, Suite

if TYPE_CHECKING:
    from agentlens.gateway.client import Models

History = Sequence[Mapping[str, Any]]


class LoadFailure(Exception):
    """The side's agent cannot be started."""


class RunAlone(Exception):
    """Trials that ran together got in each other's way, so this one has no result yet."""


@dataclass
class Surroundings:
    """What both sides run in. The limits come from the candidate's suite."""

    suite: Suite
    env: Mapping[str, str]
    secrets: Secrets
    broker: Broker
    gateway: Gateway | None

    @cached_property
    def models(self) -> "Models":
        from agentlens.gateway.client import Models

        return Models(self.broker, self.env)


@dataclass
class Attempt:
    case: Case
    log: CallLog
    alone: bool = False


async def _as_it_is(trace: Trace) -> Trace:
    return trace


@dataclass
class Slot:
    """An agent's place for the length of one trial."""

    say: Callable[[Any, History | None], Awaitable[Trace]]
    """One message, with the turns before it if the case is a conversation."""
    finish: Callable[[Trace], Awaitable[Trace]] = _as_it_is
    run_in_workspace: Callable[[Sequence[str]], Awaitable[Finished]] | None = None


class Agent(Protocol):
    async def start(self) -> dict[str, str]:
        """Describes what it runs on. Raises LoadFailure."""

    def slot(self, attempt: Attempt) -> AbstractAsyncContextManager[Slot]: ...

    async def close(self, gracefully: bool) -> None: ...


def timed_out(seconds: float, printed: str = "") -> Trace:
    return Trace(error=f"timed out after {seconds:g} s", latency_ms=1000 * seconds, printed=printed)


def with_history(message: Any, history: History | None) -> Any:
    return message if history is None else [*history, {"role": "user", "content": message}]
