"""What earlier trials of the base and its ancestors say of each case. It steers runs, and proves nothing."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agentlens.core.records import Failure
from agentlens.stats.arrays import Floats, Ints, Mask, log_likelihood
from agentlens.stats.observations import ERROR, FAILED, Observations

MOST_TRIALS = 20
"""Of a case. More would hardly sharpen its rate, and would be slower to follow a change."""
RATES = np.array([0.003, *np.arange(1, 20) / 20, 0.997])
_USUAL = np.array([4.0, *np.ones(18), 2.0, 14.0]) / 38
"""How a suite's rates are spread, before its own trials say more: mostly steady."""
_USUAL_WEIGHT = 4
"""In cases."""
_CHANGE = 0.03
"""The chance that a case has another rate on the next version of the code, or a week later."""
_FITTING_STEPS = 12


class Remembered(NamedTuple):
    """The trial that has a trajectory."""

    repetition: int | None
    """Its place in `Memory.latest`, if it is there."""
    failed: frozenset[str] | None
    """Its failed checks. None if it passed."""


def failed_in(failure: Failure | None) -> frozenset[str]:
    return frozenset((*failure.checks, *[ERROR] * bool(failure.error))) if failure else frozenset()


@dataclass
class Memory:
    latest: Observations
    """Each case's trials on the latest version that ran it."""
    is_current: Mask
    """The cases for which that version is the base itself."""
    earlier: list[tuple[Ints, Ints]] = field(default_factory=list)
    """Passes and trials on the versions before, the newest first."""
    trajectories: dict[str, Remembered] = field(default_factory=dict)
    cleared: dict[str, Remembered] = field(default_factory=dict)
    """Trajectories of the branch's last push. They have been judged, so a replay of one is no new draw either."""
    failed_checks: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    oldest: str = ""
    """When the oldest experiment ran."""

    @classmethod
    def of(cls, stored: Observations, is_current: bool) -> "Memory":
        """Of one experiment."""
        memory = cls(stored, np.full(stored.cases, is_current), oldest=stored.experiment.created_at)
        for case, failures in stored.failures.items():
            memory.failed_checks[case].update(*map(failed_in, failures.values()))
        outcomes = stored.outcomes().tolist()
        for (case, at), name in stored.trajectories.items():
            if outcomes[case][at] >= FAILED:
                failed = None if outcomes[case][at] else failed_in(stored.failures.get(case, {}).get(at))
                memory.trajectories[name] = Remembered(at, failed)
        return memory

    @cached_property
    def tally(self) -> tuple[Ints, Ints]:
        passes, trials = np.sum([self.latest.tally(), *self.earlier], axis=0)
        return passes, trials

    @cached_property
    def chances(self) -> Floats:
        """Cases by RATES. The suite's other cases say what rates are usual, and older versions count for less."""
        usual = _usual_rates(*self.tally)
        chances: Floats = np.tile(usual, (self.latest.cases, 1))
        for passes, trials in (*reversed(self.earlier), self.latest.tally()):
            chances = np.where(trials[:, None] > 0, (1 - _CHANGE) * chances + _CHANGE * usual, chances)
            chances = _normalized(chances * likelihood(passes, trials, RATES))
        return chances

    @cached_property
    def rates(self) -> Floats:
        rates: Floats = self.chances @ RATES
        return rates


def likelihood(passes: Ints, trials: Ints, rates: Floats) -> Floats:
    """Cases by rates."""
    chances: Floats = np.exp(log_likelihood(passes[:, None], (trials - passes)[:, None], rates))
    return chances


def _usual_rates(passes: Ints, trials: Ints) -> Floats:
    """By expectation-maximisation."""
    tallies, counts = np.unique(np.column_stack((passes, trials))[trials > 0], axis=0, return_counts=True)
    fits, usual = likelihood(tallies[:, 0], tallies[:, 1], RATES), _USUAL
    for _ in range(_FITTING_STEPS):
        usual = (counts @ _normalized(fits * usual) + _USUAL_WEIGHT * _USUAL) / (counts.sum() + _USUAL_WEIGHT)
    return np.asarray(usual)


def _normalized(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares
