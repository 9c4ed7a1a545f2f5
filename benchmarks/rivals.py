"""The usual gate rules, for comparison. Each takes the two sides' true pass rates and says whether it blocks."""

from collections.abc import Callable
from functools import cache
from math import comb

import numpy as np

from agentlens.stats.arrays import Floats, Ints

Rule = Callable[[np.random.Generator, Floats, Floats], bool]


def _bootstrap_blocks(generator: np.random.Generator, differences: Ints) -> bool:
    """Whether the 95% percentile interval over cases lies below zero."""
    values, counts = np.unique(differences, return_counts=True)
    resampled = generator.multinomial(len(differences), counts / len(differences), size=2000) @ values
    return bool(np.quantile(resampled, 0.975) < 0)


def bootstrap(generator: np.random.Generator, before: Floats, after: Floats) -> bool:
    return _bootstrap_blocks(generator, generator.binomial(3, after) - generator.binomial(3, before))


def any_drop(generator: np.random.Generator, before: Floats, after: Floats) -> bool:
    return bool((generator.binomial(3, after) < generator.binomial(3, before)).any())


def two_of_three(generator: np.random.Generator, before: Floats, after: Floats) -> bool:
    return bool((generator.binomial(3, after) < 2).any())


@cache
def _fisher(before: int, after: int, trials: int = 8) -> float:
    total = before + after
    ways = sum(comb(trials, k) * comb(trials, total - k) for k in range(before, min(trials, total) + 1))
    return ways / comb(2 * trials, total)


def fisher_and_bootstrap(generator: np.random.Generator, before: Floats, after: Floats) -> bool:
    old, new = generator.binomial(8, before), generator.binomial(8, after)
    least = min(map(_fisher, old.tolist(), new.tolist()))
    return least < 0.025 / len(old) or _bootstrap_blocks(generator, new - old)


RIVALS: dict[str, tuple[Rule, int]] = {
    "bootstrap, 3 repetitions": (bootstrap, 6),
    "any case dropped, 3 repetitions": (any_drop, 6),
    "every case passes 2 of 3": (two_of_three, 3),
    "Fisher and bootstrap, 8 repetitions": (fisher_and_bootstrap, 16),
}
"""With their runs per case."""
