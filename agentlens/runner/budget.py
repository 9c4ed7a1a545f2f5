"""Limits on what a command may spend."""

import time
from dataclasses import dataclass, field

from agentlens.core.records import Trace

_TRIALS_TO_SHOW_A_COST = 10


@dataclass(frozen=True)
class Limits:
    trials: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None


@dataclass
class Budget:
    limits: Limits
    trials: int = 0
    spent_usd: float | None = None
    stopped: str | None = None
    """Why a trial that was wanted did not run."""
    _answered: int = 0
    _began: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float | None:
        return None if self.limits.seconds is None else self.limits.seconds - (time.monotonic() - self._began)

    def out_of_time(self) -> None:
        self.stopped = self.stopped or f"it reached --max-time {self.limits.seconds:g}"

    def admit(self) -> bool:
        """Whether another agent run may start. If so, it is counted."""
        limits = self.limits
        if (left := self.seconds_left()) is not None and left <= 0:
            self.out_of_time()
        elif limits.trials is not None and self.trials >= limits.trials:
            self.stopped = self.stopped or f"it reached --max-trials {limits.trials}"
        elif limits.cost_usd is not None and (self.spent_usd or 0) >= limits.cost_usd:
            self.stopped = self.stopped or f"it reached --max-cost {limits.cost_usd:g}"
        elif limits.cost_usd is not None and self.spent_usd is None and self._answered >= _TRIALS_TO_SHOW_A_COST:
            self.stopped = self.stopped or "the agent reports no cost, so --max-cost cannot be kept; use --max-trials"
        self.trials += not self.stopped
        return not self.stopped

    def charge(self, trace: Trace, saved_usd: float) -> None:
        """A trial is charged for calls that were shared or replayed, but nobody pays for them."""
        self.notice(trace)
        if trace.cost_usd is not None:
            self.spent_usd = (self.spent_usd or 0) + max(trace.cost_usd - saved_usd, 0)

    def notice(self, trace: Trace) -> None:
        self._answered += trace.error is None and trace.fault is None

    def absorb(self, retries: int, spent_usd: float | None, stopped: str | None) -> None:
        """What another machine did with trials that were admitted here."""
        self.trials, self.stopped = self.trials + retries, self.stopped or stopped
        if spent_usd is not None:
            self.spent_usd = (self.spent_usd or 0) + spent_usd

    def spend(self, usd: float) -> None:
        if usd:
            self.spent_usd = (self.spent_usd or 0) + usd
