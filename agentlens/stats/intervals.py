"""95% intervals for the change from baseline to candidate. All are seeded: the same data gives the same interval."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask

DRAWS = 4000
SEED = 20270101
Z95 = 1.959964
_TAIL = 0.025
_LEAST_FREEDOM = 4
_FEWEST_SKEWED = 3
_MOST_DISTINCT_UNITS = 400
"""With more distinct values than this, the bootstrap has reached its normal limit and drawing it only costs time."""
_FEWEST_FOR_P95 = 100
"""With fewer, the percentile rests on under five cases and a bootstrap of it is too narrow."""
_P95_DRAWS = 400

Measurements = tuple[Ints, Floats]
"""The case and the value of each."""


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


def bounded_interval(units: Units, comparisons: int = 1) -> Interval:
    """For values from 0 to 1: a Bayesian bootstrap with a pseudo-case at -1 and another at +1.

    The pseudo-cases stand for the total break or fix that a small suite may not have met. Without them the interval
    has no width when no case differs. Their weight falls from one to a half as real differences take their place.
    """
    typical = units.size.mean()
    # Complex numbers let one quick sort find the distinct (difference, size) pairs.
    distinct, counts = np.unique((units.candidate - units.baseline).round(9) + 1j * units.size, return_counts=True)
    differences = np.append(distinct.real, (-typical, typical))
    sizes = np.append(distinct.imag, (typical, typical))
    pseudo = 0.5 + 1 / (2 + counts @ np.abs(distinct.real) / typical)
    weights = np.append(counts, (pseudo, pseudo))
    if len(distinct) > _MOST_DISTINCT_UNITS:
        centre = weights @ differences / (weights @ sizes)
        reach = (
            NormalDist().inv_cdf(1 - _TAIL / comparisons)
            * math.sqrt(weights @ (differences - centre * sizes) ** 2)
            / (weights @ sizes)
        )
        return Interval(centre - reach, centre + reach)
    draws = np.random.default_rng(SEED).standard_gamma(weights, size=(DRAWS * min(comparisons, 10), len(weights)))
    return around(units.delta, draws @ differences / (draws @ sizes), comparisons)


class Ratio(NamedTuple):
    """The logarithm of candidate total over baseline total, with jackknife errors."""

    log: float
    error: float
    freedom: float
    level_error: float
    """Of the logarithm of the baseline's mean."""
    correlation: float


def log_ratio(units: Units) -> Ratio | None:
    """None when a side's total is zero, or rests on one unit."""
    baseline, candidate, count = units.baseline, units.candidate, len(units.size)
    if min(np.count_nonzero(baseline), np.count_nonzero(candidate)) < 2 or min(baseline.min(), candidate.min()) < 0:
        return None
    before, after, size = (np.log(np.maximum(side.sum() - side, 1e-300)) for side in (baseline, candidate, units.size))
    ratios, levels = after - before, before - size
    ratios, levels = ratios - ratios.mean(), levels - levels.mean()
    scale = (count - 1) / count
    # One pseudo-case that doubled or halved keeps the error above zero when every case agrees.
    error = math.sqrt(scale * (ratios @ ratios) + (math.log(2) / count) ** 2)
    level_error = math.sqrt(scale * (levels @ levels))
    correlation = scale * (ratios @ levels) / (error * level_error) if level_error else 0.0
    # A few heavy cases carry a skewed total, so it has fewer degrees of freedom than cases.
    load = baseline / baseline.sum() + candidate / candidate.sum()
    freedom = max(load.sum() ** 2 / (load @ load) - 1, min(count - 1, _LEAST_FREEDOM))
    return Ratio(math.log(candidate.sum() / baseline.sum()), error, freedom, level_error, correlation)


def skewed_interval(units: Units, comparisons: int = 1) -> Interval | None:
    """For cost, tokens, steps and latency: the ratio's uncertainty, carried over to the baseline's uncertain level."""
    count = len(units.size)
    if count < _FEWEST_SKEWED:
        return None
    generator, draws = np.random.default_rng(SEED), DRAWS * min(comparisons, 10)
    ratio = log_ratio(units)
    if ratio is None:
        spread = (units.candidate - units.baseline - units.delta * units.size).std(ddof=1)
        error = spread * math.sqrt(count) / units.size.sum()
        return around(units.delta, units.delta + error * generator.standard_t(count - 1, draws), comparisons)
    for_ratio, apart = generator.standard_t(ratio.freedom, (2, draws))
    for_level = ratio.correlation * for_ratio + math.sqrt(1 - ratio.correlation**2) * apart
    level = units.baseline.sum() / units.size.sum() * np.exp(np.minimum(ratio.level_error * for_level, 2))
    low, high = around(units.delta, level * np.expm1(np.minimum(ratio.log + ratio.error * for_ratio, 50)), comparisons)
    # A skewed sample usually lacks the rare large values, and so understates a change, the more so the smaller it
    # is: stretch away from zero. The factor is fitted to benchmarks/coverage.py.
    stretch = (2 + 12 / count) * min(ratio.level_error, 0.4)
    low += stretch * min(low - min(units.delta, 0), 0)
    high += stretch * max(high - max(units.delta, 0), 0)
    # One extreme case makes the logarithm's error so large that the far end would be absurd.
    reach = 3 * float((np.maximum(units.baseline, units.candidate) / units.size).max())
    return Interval(max(low, -reach), min(high, reach))


@lru_cache(maxsize=4096)
def paired_case_interval(worse: int, better: int, same: int) -> Interval:
    """For one case, from its pairs of trials."""
    difference = np.repeat((-1.0, 1.0, 0.0), (worse, better, same))
    return bounded_interval(Units(np.zeros(len(difference)), difference, np.ones(len(difference), dtype=np.int64)))


@lru_cache(maxsize=4096)
def unpaired_case_interval(base_passes: int, base_trials: int, passes: int, trials: int) -> Interval:
    """For one case whose trials were not run in pairs: each side apart, with half a pseudo-trial of each outcome."""
    generator = np.random.default_rng(SEED)
    before, after = (
        generator.beta(won + 0.5, run - won + 0.5, DRAWS) for won, run in ((base_passes, base_trials), (passes, trials))
    )
    return around(passes / trials - base_passes / base_trials, after - before)


def p95(measured: Measurements, cases: Mask) -> float | None:
    values = measured[1][cases[measured[0]]]
    return float(np.quantile(values, 0.95, method="inverted_cdf")) if len(values) else None


def p95_interval(before: Measurements, after: Measurements, cases: Mask) -> Interval | None:
    """A Bayesian bootstrap over cases. Only cases in either tail need a weight each; the rest share one."""
    if cases.sum() < _FEWEST_FOR_P95:
        return None
    tails = []
    for case, values in (before, after):
        case, values = case[cases[case]], values[cases[case]]
        depth = 0.05 + 8 * np.sqrt(0.05 / cases.sum())
        top = np.argsort(-values)[: int(depth * len(values)) + 1]
        tails.append((case[top], values[top], len(values) / cases.sum()))
    in_tail = np.unique(np.concatenate([case for case, _, _ in tails]))
    generator = np.random.default_rng(SEED)
    weights = generator.standard_exponential((_P95_DRAWS, len(in_tail)), dtype=np.float32)
    total = weights.sum(axis=1) + generator.standard_gamma(cases.sum() - len(in_tail), _P95_DRAWS)
    draws = []
    for case, values, trials_per_case in tails:
        above = weights[:, np.searchsorted(in_tail, case)].cumsum(axis=1) < 0.05 * trials_per_case * total[:, None]
        draws.append(values[np.minimum(above.sum(axis=1), len(values) - 1)])
    return around((p95(after, cases) or 0) - (p95(before, cases) or 0), draws[1] - draws[0])


def around(estimate: float, draws: Floats, comparisons: int = 1) -> Interval:
    """Among several `comparisons`, each interval is widened so that all hold together (Bonferroni)."""
    ordered, tail = np.sort(draws), _TAIL / comparisons
    low, high = (float(ordered[round(share * (len(ordered) - 1))]) for share in (tail, 1 - tail))
    return Interval(min(low, estimate), max(high, estimate))
