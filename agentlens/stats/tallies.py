"""Exact tests on counts of passes, for trials that were not run in pairs."""

import math
from functools import lru_cache

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.budget import CASES_ALPHA

_NOISE_ALPHA = 0.05


def proven_worse(tallies: Ints, error_share: float = 1) -> Mask:
    """Fisher's test, corrected for the number of cases. Each row has passes and trials before, then after."""
    distinct, which = np.unique(tallies, axis=0, return_inverse=True)
    counts = np.bincount(which.ravel())
    chance, least = np.array([_fisher(*map(int, tally)) for tally in distinct]).T
    # Tarone: cases that could never reach the bound need no share of the budget.
    tests, alpha = 1, error_share * CASES_ALPHA
    while (able := counts[least <= alpha / tests].sum()) > tests:
        tests = min(able, math.ceil(tests * 1.05))
    proven: Mask = (chance <= alpha / tests)[which.ravel()]
    return proven


def noise_explains(flipped: Mask, tallies: Ints, error_share: float = 1) -> bool:
    """Whether the suite shows noise elsewhere, and chance could have turned so many cases from all passes to none."""
    base_passes, base_trials, passes, trials = tallies.T
    total = base_passes + passes
    compared = (base_trials > 0) & (trials > 0)
    if not (compared & ~flipped & (total > 0) & (total < base_trials + trials)).any():
        return False
    # Without a change, any way to deal a case's passes to its trials is as likely as another.
    could_flip = compared & (total == base_trials)
    sizes, counts = np.unique(tallies[could_flip][:, [1, 3]], axis=0, return_counts=True)
    chances: Floats = np.ones(1)
    for (before, after), count in zip(sizes.tolist(), counts.tolist(), strict=True):
        chances = np.convolve(chances, binomial(count, 1 / math.comb(before + after, before)))
    return bool(chances[(flipped & could_flip).sum() :].sum() > error_share * _NOISE_ALPHA * (1 + 1e-9))


def binomial(trials: int, chance: float) -> Floats:
    """The chance of each number of successes."""
    successes = np.arange(trials + 1)
    log_ways = np.append(0, np.log((trials - successes[:-1]) / successes[1:]).cumsum())
    chance = min(max(chance, 1e-300), 1 - 1e-16)
    chances: Floats = np.exp(log_ways + successes * math.log(chance) + (trials - successes) * math.log1p(-chance))
    return chances


@lru_cache(maxsize=4096)
def _fisher(base_passes: int, base_trials: int, passes: int, trials: int) -> tuple[float, float]:
    """The chance that so many of the passes fall on the baseline, and the least that these totals allow."""
    total = base_passes + passes
    ways = [
        math.comb(base_trials, k) * math.comb(trials, total - k)
        for k in range(base_passes, min(base_trials, total) + 1)
    ]
    all_ways = math.comb(base_trials + trials, total)
    return sum(ways) / all_ways, ways[-1] / all_ways
