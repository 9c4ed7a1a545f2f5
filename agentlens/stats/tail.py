"""The 95th percentile of latency."""

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.intervals import SEED, Interval, around

P95 = "latency_p95_ms"
FEWEST_CASES = 100
"""With fewer, the percentile rests on under five cases and a bootstrap of it is too narrow."""
_DRAWS = 400

Measurements = tuple[Ints, Floats]


def p95(measured: Measurements, cases: Mask) -> float | None:
    values = measured[1][cases[measured[0]]]
    return float(np.quantile(values, 0.95, method="inverted_cdf")) if len(values) else None


def p95_interval(before: Measurements, after: Measurements, cases: Mask) -> Interval | None:
    """A Bayesian bootstrap over cases. Only cases in either tail need a weight each; the rest share one."""
    if cases.sum() < FEWEST_CASES:
        return None
    tails = []
    for case, values in (before, after):
        case, values = case[cases[case]], values[cases[case]]
        depth = 0.05 + 8 * np.sqrt(0.05 / cases.sum())
        top = np.argsort(-values)[: int(depth * len(values)) + 1]
        tails.append((case[top], values[top], len(values) / cases.sum()))
    in_tail = np.unique(np.concatenate([case for case, _, _ in tails]))
    generator = np.random.default_rng(SEED)
    weights = generator.standard_exponential((_DRAWS, len(in_tail)), dtype=np.float32)
    total = weights.sum(axis=1) + generator.standard_gamma(cases.sum() - len(in_tail), _DRAWS)
    draws = []
    for case, values, trials_per_case in tails:
        above = weights[:, np.searchsorted(in_tail, case)].cumsum(axis=1) < 0.05 * trials_per_case * total[:, None]
        draws.append(values[np.minimum(above.sum(axis=1), len(values) - 1)])
    return around((p95(after, cases) or 0) - (p95(before, cases) or 0), draws[1] - draws[0])
