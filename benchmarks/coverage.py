"""How often the 95% intervals hold the true change, when cases are drawn from a known population."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats
from agentlens.stats.intervals import Z95, Units, bounded_interval, skewed_interval

Draw = Callable[[np.random.Generator, int], tuple[Floats, Floats]]


class Population(NamedTuple):
    kind: str
    draw: Draw
    truth: float


def _outcomes(worse: float, better: float) -> Population:
    def draw(generator: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        luck = generator.random(size)
        return (luck < worse).astype(float), (luck > 1 - better).astype(float)

    return Population("pass rate", draw, better - worse)


def _scores(before: tuple[float, float], after: tuple[float, float], collapsing: float = 0) -> Population:
    def draw(generator: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        return generator.beta(*before, size), generator.beta(*after, size) * (generator.random(size) >= collapsing)

    return Population("score", draw, (1 - collapsing) * after[0] / sum(after) - before[0] / sum(before))


def _latencies(between: float, within: float, ratio: float) -> Population:
    def draw(generator: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        level = generator.lognormal(0, between, size)
        return level * generator.lognormal(0, within, size), ratio * level * generator.lognormal(0, within, size)

    return Population("latency", draw, (ratio - 1) * math.exp((between**2 + within**2) / 2))


POPULATIONS = [
    *(
        _outcomes(*shares)
        for shares in ((0.02, 0.02), (0.05, 0.01), (0.11, 0.11), (0.2, 0.03), (0.35, 0.06), (0.1, 0), (0.023, 0))
    ),
    _scores((8, 2), (8, 2)),
    _scores((0.5, 0.5), (0.4, 0.6)),
    _scores((20, 1), (20, 1), collapsing=0.08),
    *(
        _latencies(*shape)
        for shape in ((0.5, 0.3, 1), (0.7, 0.5, 1.3), (1, 0.3, 2), (0, 1, 1.5), (1, 1, 0.7), (1, 0.1, 0.5))
    ),
]


def bonett_price_width(before: Floats, after: Floats) -> float:
    size = len(before) + 2
    worse, better = ((before > after).sum() + 1) / size, ((after > before).sum() + 1) / size
    reach = Z95 * math.sqrt((worse + better - (better - worse) ** 2) / size)
    return float(min(better - worse + reach, 1) - max(better - worse - reach, -1))


def measure(population: Population, size: int, samples: int, seed: int = 0) -> tuple[float, float]:
    """The coverage, and for pass rates the mean width over Bonett and Price's."""
    generator = np.random.default_rng([seed, size])
    held = width = rival = 0.0
    for _ in range(samples):
        units = Units(*population.draw(generator, size), np.ones(size, dtype=np.int64))
        interval = skewed_interval(units) if population.kind == "latency" else bounded_interval(units)
        assert interval
        held += interval.low <= population.truth <= interval.high
        width += interval.high - interval.low
        rival += bonett_price_width(units.baseline, units.candidate)
    return held / samples, width / rival
