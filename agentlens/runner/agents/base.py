"""What the runner needs of an agent, and what an agent may count on."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from agentlens.core.messages import is_messages
from agentlens.core.records import Trace
from agentlens.evaluators.base import Finished
from agentlens.gateway.call_log import CallLog
from agentlens.suite.model import Case

History = Sequence[Mapping[str, Any]]


class LoadFailure(Exception):
    """The side's agent cannot be started."""


class RunAlone(Exception):
    """Trials that ran together got in each other's way, so this one has no result yet."""


@dataclass
class Attempt:
    case: Case
    log: CallLog
    alone: bool = False
    round: int = 0
    """Tells apart the rounds that are under way together."""
    number: int = 0
    """How often the trial has been tried before."""


async def _as_it_is(trace: Trace) -> Trace:
    return trace


@dataclass
class Slot:
    """An agent's place for the length of one trial."""

    say: Callable[[Any, History | None], Awaitable[Trace]]
    """One message, with the turns before it if the case is a conversation."""
    finish: Callable[[Trace], Awaitable[Trace]] = _as_it_is
    run_in_workspace: Callable[[Sequence[str]], Awaitable[Finished]] | None = None
    for_hooks: Mapping[str, str] | None = None
    """Where a program's hooks find this trial's state."""


class Agent(Protocol):
    async def start(self) -> dict[str, str]:
        """Describes what it runs on. Raises LoadFailure."""

    def slot(self, attempt: Attempt) -> AbstractAsyncContextManager[Slot]: ...

    async def end_round(self) -> None:
        """Stop whatever could remember a trial."""

    async def close(self, gracefully: bool) -> None: ...


def timed_out(seconds: float, printed: str = "") -> Trace:
    return Trace(error=f"timed out after {seconds:g} s", timed_out=True, latency_ms=1000 * seconds, printed=printed)


def with_history(message: Any, history: History | None) -> Any:
    if history is None:
        return message
    return [*history, *(message if is_messages(message) else [{"role": "user", "content": message}])]
