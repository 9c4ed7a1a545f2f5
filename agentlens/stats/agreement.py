"""How well repeated verdicts agree with labels, and with each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from agentlens.stats.intervals import Interval


class Agreement(NamedTuple):
    items: int
    accuracy: float
    interval: Interval
    """Wilson's, over items: asking again about one item is no new evidence."""
    kappa: float | None
    false_passes: float | None
    false_failures: float | None
    with_itself: float | None


def agreement(labels: Sequence[bool], verdicts: Sequence[Sequence[bool]]) -> Agreement:
    table = np.array([(label, sum(each), len(each)) for label, each in zip(labels, verdicts, strict=True) if each])
    good, passes, asked = table[:, 0] == 1, table[:, 1], table[:, 2]
    rates, items = passes / asked, len(table)
    accuracy = float(np.where(good, rates, 1 - rates).mean())
    by_chance = good.mean() * rates.mean() + (1 - good.mean()) * (1 - rates.mean())
    wilson = binomtest(round(accuracy * items), items).proportion_ci(method="wilson")
    pairs = (asked * (asked - 1)).sum()
    return Agreement(
        items,
        accuracy,
        Interval(float(wilson.low), float(wilson.high)),
        kappa=float((accuracy - by_chance) / (1 - by_chance)) if by_chance < 1 else None,
        false_passes=float(rates[~good].mean()) if not good.all() else None,
        false_failures=float(1 - rates[good].mean()) if good.any() else None,
        with_itself=float(1 - 2 * (passes * (asked - passes)).sum() / pairs) if pairs else None,
    )
