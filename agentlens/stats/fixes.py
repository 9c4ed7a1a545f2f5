"""Which cases may have been fixed, and whether anyone's decision depends on proving it."""

import math

import numpy as np

from agentlens.core.gates import TRADE
from agentlens.stats.arrays import Mask
from agentlens.stats.cases import e_values, examine_cases, gained_ground, lost_ground
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.metrics import examine_metrics
from agentlens.stats.observations import PASSED

# These decide only when to stop paying for pairs.
_MORE_THAN_NOISE_Z = 1.5
_EVIDENCE_A_PAIR = 0.5
"""A logarithm. A pair that goes from failure to pass gives about 1.4."""


def fixes_to_pursue(comparison: Comparison) -> Mask:
    """The cases that another pair may prove fixed. There are none unless something else got worse."""
    base, candidate = comparison.base, comparison.candidate
    if base is None:
        return comparison.nobody()
    hopeful, unasked = gained_ground(comparison) & comparison.counted, _better_than_memory(comparison)
    if not (hopeful | unasked).any():
        return hopeful
    found = examine_cases(comparison)
    if not _fixes_matter(comparison, hopeful | unasked, found.regressed):
        return comparison.nobody()
    rows, width = np.flatnonzero(hopeful), max(int(base.depth().max()), 1)
    pairs = np.minimum(base.depth(), candidate.depth())[rows]
    evidence = e_values(candidate.outcomes(width)[rows], base.outcomes(width)[rows])[:, -1]
    hopeful[rows] = np.log(evidence) >= _EVIDENCE_A_PAIR * pairs
    wanted: Mask = (hopeful | unasked) & ~found.improved
    return wanted


def _fixes_matter(comparison: Comparison, gained: Mask, broken: Mask) -> bool:
    gates, has_broken = comparison.gates, bool((broken & comparison.counted).any())
    if comparison.candidate.experiment.shard:  # Another shard may hold the break.
        return gates.has(TRADE)
    if has_broken and gates.has(TRADE):
        return True
    if not _outnumber_noise(comparison, gained, broken):
        return False
    return (has_broken and gates.has("case_regressions")) or _a_metric_blocks(comparison)


def _better_than_memory(comparison: Comparison) -> Mask:
    """Cases that pass now, have never passed in memory, and have not been put to the base."""
    if not (comparison.stored and comparison.base):
        return comparison.nobody()
    passes, trials = comparison.stored.tally()
    passed = (comparison.candidate.outcomes(comparison.screening) == PASSED).all(axis=1)
    better: Mask = passed & (passes == 0) & (trials > 0) & (comparison.base.depth() == 0) & comparison.counted
    return better


def _outnumber_noise(comparison: Comparison, gained: Mask, broken: Mask) -> bool:
    """Noise turns as many cases one way as the other, so the losses that were no break say how many gains it makes."""
    assert comparison.base
    baseline = comparison.base if comparison.is_live() else comparison.stored or comparison.base
    rounds = comparison.screening if comparison.is_live() else None
    false = (lost_ground(baseline, comparison.candidate, rounds, comparison.screening) & ~broken).sum()
    return bool(gained.sum() > false + _MORE_THAN_NOISE_Z * math.sqrt(2 * false))


def _a_metric_blocks(comparison: Comparison) -> bool:
    findings = examine_metrics(Means(comparison)) if comparison.gates.has("regressions") else []
    return any(each.regressed and not comparison.accepts(each.metric) for each in findings)
