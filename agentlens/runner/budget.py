"""Limits on what a command may spend."""

import time
from dataclasses import dataclass, field

from agentlens.core.options import Options
from agentlens.core.records import Trace

_TRIALS_TO_SHOW_A_COST = 10


@dataclass
class Budget:
    options: Options
    together: list["Budget"] = field(default_factory=list, repr=False, compare=False)
    """Those of every suite in the command, which this one joins. The limits hold for their sum."""
    trials: int = 0
    replayed: int = 0
    """Those of `trials` that cost nothing. --max-trials does not count them."""
    only_replays: bool = False
    """A trial that needs the model is left out, and the others go on."""
    spent_usd: float | None = None
    stopped: str | None = None
    """Why a trial that was wanted did not run."""
    _unpaid: int = 0
    """Trials under way that have cost nothing so far."""
    _answered: int = 0
    _unpriced: str | None = None
    _began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.together.append(self)
        self._began = self.together[0]._began

    def seconds_left(self) -> float | None:
        return None if self.options.max_time is None else self.options.max_time - (time.monotonic() - self._began)

    def out_of_time(self) -> None:
        self.stopped = self.stopped or f"it reached --max-time {self.options.max_time:g}"

    def admit(self, runs: int = 1, *, may_be_free: bool = False) -> bool:
        """Whether more work may start. If so, its agent runs are counted. One that may be free must `pay` if not."""
        options = self.options
        if (left := self.seconds_left()) is not None and left <= 0:
            self.out_of_time()
        elif not may_be_free and self._is_used_up:
            self._out_of_trials()
        elif options.max_cost is not None and sum(it.spent_usd or 0 for it in self.together) >= options.max_cost:
            self.stopped = self.stopped or f"it reached --max-cost {options.max_cost:g}"
        elif options.max_cost is not None and self.spent_usd is None and self._answered >= _TRIALS_TO_SHOW_A_COST:
            cause = self._unpriced or "the agent reports no cost; use --max-trials"
            self.stopped = self.stopped or f"--max-cost cannot be kept, since {cause}"
        self.trials += 0 if self.stopped else runs
        self._unpaid += runs if may_be_free and not self.stopped else 0
        return not self.stopped

    def pay(self) -> bool:
        """Whether a trial that began as a free one may go on as a paid one. If not, it no longer counts."""
        if self._is_used_up:
            self._out_of_trials()
        is_refused = self._is_used_up or self.only_replays
        self.trials, self._unpaid = self.trials - is_refused, self._unpaid - 1
        return not is_refused

    def count_replayed(self, trials: int, was_unpaid: int) -> None:
        """`was_unpaid` is how many that were admitted as free ones have ended."""
        self.replayed, self._unpaid = self.replayed + trials, self._unpaid - was_unpaid

    @property
    def _is_used_up(self) -> bool:
        most = self.options.max_trials
        return most is not None and sum(it.trials - it.replayed - it._unpaid for it in self.together) >= most

    def _out_of_trials(self) -> None:
        self.stopped = self.stopped or f"it reached --max-trials {self.options.max_trials}"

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
