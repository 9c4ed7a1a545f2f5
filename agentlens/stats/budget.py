"""How the verdict's 5% chance of a false alarm is shared out, and what repeated looks cost of it."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

PASS_RATE_ALPHA = 0.03
OTHER_METRICS_ALPHA = 0.01
CASES_ALPHA = 0.01
LATE_SHARE = OTHER_METRICS_ALPHA / PASS_RATE_ALPHA
"""What the pass rate gives up, where the other metrics may be looked at more than LOOKS times."""

LOOKS = 6
"""The screening, and up to five further rounds."""
MOST_LOOKS = 2 * LOOKS
"""Once memory has pointed to a fall, which makes further rounds worth their price."""
_EARLY_PENALTY = 0.2
"""Wang and Tsiatis's shape: early looks need more evidence, so that the last one keeps most of its power."""


def z_needed(alpha: float, look: int | None) -> float:
    """The one-sided bound at `look` (from 1), or for data that is looked at only once."""
    if look is None:
        return NormalDist().inv_cdf(1 - alpha)
    if look > LOOKS:  # Together these spend `alpha` once more, which LATE_SHARE makes up for.
        return z_needed(alpha / (MOST_LOOKS - LOOKS), None)
    return float(_final_bound(alpha) * (look / LOOKS) ** -_EARLY_PENALTY)


@cache
def _final_bound(alpha: float) -> float:
    low, high = z_needed(alpha, None), z_needed(alpha / LOOKS, None)
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if _crossing_chance(middle) > alpha else (low, middle)
    return high


def _crossing_chance(final_bound: float) -> float:
    """That a Gaussian random walk crosses the bounds at any look. Stopping early for futility only lowers it."""
    step = 0.05
    grid = np.arange(-400, 401) * step
    kernel = np.exp(-(grid[240:-240] ** 2) / 2)
    mass = (grid == 0).astype(float)
    crossed = 0.0
    for look in range(1, LOOKS + 1):
        mass = np.convolve(mass, kernel / kernel.sum(), mode="same")
        bound = final_bound * (look / LOOKS) ** -_EARLY_PENALTY * math.sqrt(look)
        beyond = np.clip((grid - bound) / step + 0.5, 0, 1)
        crossed += mass @ beyond
        mass *= 1 - beyond
    return crossed
