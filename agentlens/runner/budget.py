"""Limits on what a command may spend."""

import time
from dataclasses import dataclass, field

from agentlens.core.options import Options
from agentlens.core.records import Trace

_TRIALS_TO_SHOW_A_COST = 10


@dataclass
class Budget:
    options: Options
    trials: int = 0
    spent_usd: float | None = None
    stopped: str | None = None
    """Why a trial that was wanted did not run."""
    _answered: int = 0
    _unpriced: str | None = None
    _began: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float | None:
        return None if self.options.max_time is None else self.options.max_time - (time.monotonic() - self._began)

    def out_of_time(self) -> None:
        self.stopped = self.stopped or f"it reached --max-time {self.options.max_time:g}"

    def admit(self, runs: int = 1) -> bool:
        """Whether more work may start. If so, its agent runs are counted."""
        options = self.options
        if (left := self.seconds_left()) is not None and left <= 0:
            self.out_of_time()
        elif options.max_trials is not None and self.trials >= options.max_trials:
            self.stopped = self.stopped or f"it reached --max-trials {options.max_trials}"
        elif options.max_cost is not None and (self.spent_usd or 0) >= options.max_cost:
            self.stopped = self.stopped or f"it reached --max-cost {options.max_cost:g}"
        elif options.max_cost is not None and self.spent_usd is None and self._answered >= _TRIALS_TO_SHOW_A_COST:
            cause = self._unpriced or "the agent reports no cost; use --max-trials"
            self.stopped = self.stopped or f"--max-cost cannot be kept, since {cause}"
        self.trials += 0 if self.stopped else runs
        return not self.stopped

    def charge(self, trace: Trace, saved_usd: float) -> None:
        """A trial is charged for calls that were shared or replayed, but nobody pays for them."""
        self.notice(trace)
        if trace.cost_usd is not None:
            self.spend(max(trace.cost_usd - saved_usd, 0))

    def notice(self, trace: Trace) -> None:
        self._answered += trace.error is None and trace.fault is None
        self._unpriced = self._unpriced or trace.unpriced

    def absorb(self, retries: int, spent_usd: float | None, stopped: str | None) -> None:
        """What another machine did with trials that were admitted here."""
        self.trials, self.stopped = self.trials + retries, self.stopped or stopped
        self.spend(spent_usd)

    def spend(self, usd: float | None) -> None:
        if usd is not None:
            self.spent_usd = (self.spent_usd or 0) + usd
