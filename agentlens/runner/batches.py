"""Batches, for an agent so quick that sending it each trial by itself would take longer than the trials do.

A worker runs a batch's trials one after another, each with its own time limit, calls and prints. It leaves out those
after one that is slow or ends the process. The runner then scores each as it would any other.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from agentlens.core.records import Trace
from agentlens.runner.agents.base import Attempt, History, RunAlone, Slot

_QUICK_MS = 2.0
_LEAST, _MOST = 32, 128
_QUICK_FOR_EACH = 4
"""A batch may hold one trial for so many quick ones before it."""


class RunsBatches(Protocol):
    runs_batches: bool

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Trace]:
        """Of the first so many, and at least of one."""


class Ran(Struct):
    """A trial of a batch, which stands in for the agent's slot."""

    attempt: Attempt
    trace: Trace

    async def __aenter__(self) -> Slot:
        return Slot(self._say)

    async def __aexit__(self, *_: object) -> None:
        pass

    async def _say(self, message: Any, history: History | None) -> Trace:
        if self.attempt.log.ambiguous:
            raise RunAlone
        return self.trace


class BatchSize:
    def __init__(self) -> None:
        self._quick = 0

    def notice(self, trace: Trace) -> None:
        if trace.model_calls or trace.unseen or trace.latency_ms is None:
            self._quick = 0
        elif trace.latency_ms > _QUICK_MS:
            self._quick //= 2  # It may only have been the machine.
        elif self._quick < _MOST * _QUICK_FOR_EACH:
            self._quick += 1

    @property
    def trials(self) -> int:
        trials = self._quick // _QUICK_FOR_EACH
        return trials if trials >= _LEAST else 1
