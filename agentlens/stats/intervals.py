"""95% intervals for the change from baseline to candidate. All are seeded: the same data gives the same interval."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, Ints

DRAWS = 4000
SEED = 20270101
Z95 = 1.959964
_TAILS = (0.025, 0.975)
_PSEUDO_WEIGHT = 0.5
_MOST_DISTINCT_UNITS = 400
"""With more distinct values than this, the bootstrap has reached its normal limit and drawing it only costs time."""


class Interval(NamedTuple):
    low: float
    high: float


class Units(NamedTuple):
    """What is resampled: a case, or a group of cases. Repetitions of a case are correlated, so they stay together."""

    baseline: Floats
    candidate: Floats
    size: Ints
    """How many cases each unit's totals add up."""

    @property
    def delta(self) -> float:
        return float((self.candidate.sum() - self.baseline.sum()) / self.size.sum())


def bounded_interval(units: Units) -> Interval:
    """For values from 0 to 1: a Bayesian bootstrap with half a pseudo-case at -1 and half at +1.

    The pseudo-cases stand for the total break or fix that a small suite may not have met. Without them the interval
    has no width when no case differs.
    """
    typical = units.size.mean()
    # Complex numbers let one quick sort find the distinct (difference, size) pairs.
    distinct, counts = np.unique((units.candidate - units.baseline).round(9) + 1j * units.size, return_counts=True)
    differences = np.append(distinct.real, (-typical, typical))
    sizes = np.append(distinct.imag, (typical, typical))
    weights = np.append(counts, (_PSEUDO_WEIGHT, _PSEUDO_WEIGHT))
    if len(distinct) > _MOST_DISTINCT_UNITS:
        centre = weights @ differences / (weights @ sizes)
        reach = Z95 * math.sqrt(weights @ (differences - centre * sizes) ** 2) / (weights @ sizes)
        return Interval(centre - reach, centre + reach)
    draws = np.random.default_rng(SEED).standard_gamma(weights, size=(DRAWS, len(weights)))
    return around(units.delta, draws @ differences / (draws @ sizes))


class Ratio(NamedTuple):
    """The logarithm of candidate total over baseline total."""

    log: float
    error: float
    freedom: float


def log_ratio(units: Units) -> Ratio | None:
    """With a jackknife error. None when a side's total is zero, or rests on one unit."""
    baseline, candidate, count = units.baseline, units.candidate, len(units.size)
    if min(np.count_nonzero(baseline), np.count_nonzero(candidate)) < 2 or min(baseline.min(), candidate.min()) < 0:
        return None
    without = np.log(np.maximum(candidate.sum() - candidate, 1e-300) / np.maximum(baseline.sum() - baseline, 1e-300))
    # One pseudo-case that doubled or halved keeps the error above zero when every case agrees.
    variance = (count - 1) * without.var() + (math.log(2) / count) ** 2
    # A few heavy cases carry a skewed total, so it has fewer degrees of freedom than cases.
    load = baseline / baseline.sum() + candidate / candidate.sum()
    freedom = max(load.sum() ** 2 / (load @ load) - 1, 1.0)
    return Ratio(math.log(candidate.sum() / baseline.sum()), math.sqrt(variance), freedom)


def skewed_interval(units: Units) -> Interval | None:
    """For cost, tokens, steps and latency: the ratio's uncertainty, carried over to the baseline's uncertain level."""
    count = len(units.size)
    if count < 2:
        return None
    generator = np.random.default_rng(SEED)
    ratio = log_ratio(units)
    if ratio is None:
        spread = (units.candidate - units.baseline - units.delta * units.size).std(ddof=1)
        error = spread * math.sqrt(count) / units.size.sum()
        return around(units.delta, units.delta + error * generator.standard_t(count - 1, DRAWS))
    level = units.baseline.sum() / units.size.sum()
    level_error = (units.baseline - level * units.size).std(ddof=1) * math.sqrt(count) / units.baseline.sum()
    # Clipped, because a t with one degree of freedom reaches far enough to overflow.
    for_ratio, for_level = generator.standard_t(ratio.freedom, (2, DRAWS)).clip(-30, 30)
    growth = np.expm1(np.minimum(ratio.log + ratio.error * for_ratio, 50))
    return around(units.delta, level * np.exp(level_error * for_level) * growth)


@lru_cache(maxsize=4096)
def paired_case_interval(worse: int, better: int, same: int) -> Interval:
    """For one case, from its pairs of trials."""
    difference = np.repeat((-1.0, 1.0, 0.0), (worse, better, same))
    return bounded_interval(Units(np.zeros(len(difference)), difference, np.ones(len(difference), dtype=np.int64)))


@lru_cache(maxsize=4096)
def unpaired_case_interval(base_passes: int, base_trials: int, passes: int, trials: int) -> Interval:
    """For one case whose trials were not run in pairs: the same bootstrap, on each side apart."""
    generator = np.random.default_rng(SEED)
    before, after = (
        generator.beta(won + _PSEUDO_WEIGHT, run - won + _PSEUDO_WEIGHT, DRAWS)
        for won, run in ((base_passes, base_trials), (passes, trials))
    )
    return around(passes / trials - base_passes / base_trials, after - before)


def around(estimate: float, draws: Floats) -> Interval:
    ordered = np.sort(draws)
    low, high = (float(ordered[round(tail * (len(ordered) - 1))]) for tail in _TAILS)
    return Interval(min(low, estimate), max(high, estimate))
