"""pass@k and pass^k, by their unbiased estimators."""

from math import comb

import numpy as np

from agentlens.stats.arrays import Ints


def pass_all_k(passes: Ints, trials: Ints, k: int) -> float:
    """The chance that k tries of a case all pass, over the cases that had as many."""
    tallies, counts = np.unique((passes + 1j * trials)[trials >= k], return_counts=True)
    return float(np.average([comb(int(t.real), k) / comb(int(t.imag), k) for t in tallies], weights=counts))


def pass_at_k(passes: Ints, trials: Ints, k: int) -> float:
    """The chance that at least one does."""
    return 1 - pass_all_k(trials - passes, trials, k)
