"""Did a metric change beyond noise, and is another round worth its price?"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agentlens.core.gates import Margin
from agentlens.core.metrics import PASS_RATE, Metric
from agentlens.stats.arrays import Mask
from agentlens.stats.budget import LATE_SHARE, LOOKS, MOST_LOOKS, OTHER_METRICS_ALPHA, PASS_RATE_ALPHA, z_needed
from agentlens.stats.comparison import WHOLE_SUITE, Means
from agentlens.stats.intervals import (
    Interval,
    Units,
    bounded_interval,
    log_ratio,
    paired_case_interval,
    skewed_interval,
)
from agentlens.stats.observations import FAILED, PASSED
from agentlens.stats.screening import FADE

# These decide only when to stop paying for rounds. They trade power against cost, and cannot cause a false alarm.
_FADE_RULED_OUT_Z = 2.5
_LEANING_Z = 0.35
_PROMISING_Z = 1.6
_PROMISING_Z_OF_OTHERS = 2.4
_LEAST_EVIDENCE, _EVIDENCE_A_ROUND = -1.2, 0.35
_ROUNDS_TO_SHOW_A_FALL = 4
_BOLDEST_BET = 0.9


class Pairs(NamedTuple):
    evidence: float
    """Of a fall: the logarithm of an e-value, from the pairs that were run after memory had pointed to it."""
    interval: Interval
    """For the change in these very cases."""


@dataclass
class Finding:
    metric: Metric
    scope: str
    units: Units
    margin: Margin | None
    look: int | None
    alpha: float = 0.0
    is_provisional: bool = False
    pairs: Pairs | None = None
    """Of the pass rate, where memory chose to test for a fall."""

    @property
    def is_pass_rate(self) -> bool:
        """Of the whole suite."""
        return (self.metric.name, self.scope) == (PASS_RATE, WHOLE_SUITE)

    @cached_property
    def baseline(self) -> float:
        return float(self.units.baseline.sum() / self.units.size.sum())

    @cached_property
    def harm(self) -> float:
        """The change, counted so that worse is positive."""
        return self.units.delta if self.metric.better == "lower" else -self.units.delta

    @property
    def interval(self) -> Interval | None:
        """The one that goes with the test."""
        return self.pairs.interval if self.pairs and self.regressed else self._interval_over_cases

    @cached_property
    def _interval_over_cases(self) -> Interval | None:
        return bounded_interval(self.units) if self.metric.is_rate else skewed_interval(self.units)

    @cached_property
    def differs(self) -> bool:
        return bool((np.abs(self.units.candidate - self.units.baseline) > 1e-12).any())

    @cached_property
    def beyond_margin(self) -> bool:
        margin = self.margin
        least = max((margin.pct or 0) / 100 * abs(self.baseline), margin.absolute or 0) if margin else 0
        return abs(self.harm) > least * (1 + 1e-9) + 1e-12

    @cached_property
    def _squares(self) -> float:
        residuals = self.units.candidate - self.units.baseline - self.units.delta * self.units.size
        return float(residuals @ residuals)

    @cached_property
    def z(self) -> float:
        """The harm as a normal score."""
        count = len(self.units.size)
        if count < 2 or not self.differs:
            return 0.0
        if not self.metric.is_rate and (ratio := log_ratio(self.units)):
            return _normal_score(math.copysign(ratio.log, self.harm) / ratio.error, ratio.freedom)
        # One more unit of typical size keeps the variance above zero when all units agree.
        floor = np.mean((self.units.candidate - self.units.baseline) ** 2)
        error = math.sqrt((self._squares + floor) * count / (count - 1))
        return _normal_score(self.harm * self.units.size.sum() / error, count - 1)

    @property
    def regressed(self) -> bool:
        return self.looks_regressed and not self.is_provisional

    @property
    def looks_regressed(self) -> bool:
        return self.harm > 0 and self._proven

    @property
    def improved(self) -> bool:
        return self.harm < 0 and self._proven

    @property
    def _proven(self) -> bool:
        if self.pairs and self.harm > 0:
            # The interval keeps a trade, in which steady cases lose what others gain, from counting as a fall.
            needed = -math.log(max(self.alpha * (1 - LATE_SHARE), 1e-12))
            return self.beyond_margin and self.pairs.evidence >= needed and self.pairs.interval.high < 0
        # The first bound is the cheaper to work out, and the lower.
        if not self.beyond_margin or abs(self.z) < z_needed(max(self.alpha, 1e-12), None):
            return False
        if abs(self.z) < z_needed(self.alpha, self.look) or (interval := self._interval_over_cases) is None:
            return False
        return interval.low > 0 or interval.high < 0

    def deserves_another_round(self) -> bool:
        if self.look is None or self.look >= LOOKS or self.harm <= 0 or not self.beyond_margin or self.regressed:
            return False
        progress = (self.look - 1) / (LOOKS - 1)
        goal = z_needed(self.alpha, None)

        def keeps_pace(start: float) -> bool:
            return self.z > start + (max(goal, start) - start) * progress

        if not self.is_pass_rate:
            return keeps_pace(_PROMISING_Z_OF_OTHERS)
        return keeps_pace(_PROMISING_Z) or (keeps_pace(_LEANING_Z) and not self._fade_ruled_out(self.look))

    def deserves_fresh_round(self) -> bool:
        assert self.pairs and self.look
        has_not_fallen = self.look >= _ROUNDS_TO_SHOW_A_FALL and (self.harm <= 0 or not self.beyond_margin)
        if self.look >= MOST_LOOKS or self.regressed or has_not_fallen:
            return False
        return self.pairs.evidence > _LEAST_EVIDENCE + _EVIDENCE_A_ROUND * self.look

    def _fade_ruled_out(self, look: int) -> bool:
        shortfall = (FADE * self.baseline - self.harm) * self.units.size.sum()
        # The failures that a fade would have added bring variance of their own.
        return bool(shortfall > _FADE_RULED_OUT_Z * math.sqrt(self._squares + max(shortfall, 0) / (2 * look)))


def _normal_score(t: float, freedom: float) -> float:
    """Wallace's approximation to the normal score with the same tail as Student's t."""
    return math.copysign((8 * freedom + 1) / (8 * freedom + 3) * math.sqrt(freedom * math.log1p(t * t / freedom)), t)


def find(means: Means, metric: Metric, scope: str, cases: Mask) -> Finding | None:
    """None when no case has the metric on both sides."""
    before, after = means.of(metric.name)
    cases = cases & ~np.isnan(before + after)
    if not cases.any():
        return None
    units = Units(before[cases], after[cases], np.ones(cases.sum(), dtype=np.int64))
    if means.comparison.groups is not None:
        group = np.unique(means.comparison.groups[cases], return_inverse=True)[1]
        before, after = (np.bincount(group, side).astype(float) for side in (units.baseline, units.candidate))
        units = Units(before, after, np.bincount(group))
    pairs = _pairs(means, cases) if (metric.name, scope) == (PASS_RATE, WHOLE_SUITE) else None
    return Finding(
        metric,
        scope,
        units,
        means.comparison.margin(metric),
        means.look,
        is_provisional=means.is_provisional,
        pairs=pairs,
    )


def _pairs(means: Means, cases: Mask) -> Pairs | None:
    """Without a change, a pair that disagrees goes either way alike, so any bet on its direction is fair.

    Memory says how bold to be: in a steady case, a fade is far likelier than luck to be what turned the pair.
    """
    comparison = means.comparison
    if not (comparison.memory and comparison.base and means.skipped):
        return None
    before, after = (
        side.outcomes(means.rounds)[cases, means.skipped :] for side in (comparison.base, comparison.candidate)
    )
    worse, better = (before == PASSED) & (after == FAILED), (before == FAILED) & (after == PASSED)
    rates = comparison.memory.rates[cases]
    falls, rises = 1 - (1 - FADE) * rates, (1 - FADE) * (1 - rates)
    bet = np.minimum(falls / (falls + rises), _BOLDEST_BET)[:, None]
    gains = worse * np.log(2 * bet) + better * np.log(2 * (1 - bet))
    same = (before == after) & (after >= FAILED)
    interval = paired_case_interval(*(int(each.sum()) for each in (worse, better, same)))
    return Pairs(float(gains.sum()), interval)


def examine_metrics(means: Means, leaving_out: Mask | None = None) -> list[Finding]:
    """Every metric in every scope, with the error budget shared among them."""
    counted = means.comparison.counted if leaving_out is None else means.comparison.counted & ~leaving_out
    scopes = means.comparison.scopes.items()
    found = (find(means, metric, scope, counted & cases) for scope, cases in scopes for metric in means.metrics())
    findings = [finding for finding in found if finding]
    # A metric on which no case differs cannot raise an alarm, so it needs no share.
    rates = [finding for finding in findings if finding.differs and finding.metric.name == PASS_RATE]
    others = [finding for finding in findings if finding.differs and finding.metric.name != PASS_RATE]
    share = means.comparison.error_share
    for finding in rates:
        finding.alpha = share * PASS_RATE_ALPHA / len(rates)
    # A proven regression hands its share on, as in Holm's method.
    freed = share * PASS_RATE_ALPHA - sum(finding.alpha for finding in rates if not finding.regressed)
    for finding in others:
        finding.alpha = (share * OTHER_METRICS_ALPHA + freed) / len(others)
    return findings
