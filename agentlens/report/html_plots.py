"""Where the marks of the plots go, in percent of the plot's width or height."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentlens.core.metrics import PASS_RATE, find_metric
from agentlens.verdict.model import MetricRow
from agentlens.verdict.ranking import Standing

_REACHES = (1, 2, 5, 10, 20, 30, 50, 100)
_PADDING = 4
LONGEST_LABEL = 32
_LETTER_WIDTH, _LABEL_HEIGHT = 0.65, 5


class Whisker(NamedTuple):
    point: float
    low: float | None
    high: float | None
    runs_off_low: bool
    runs_off_high: bool


def _relative(row: MetricRow) -> list[float]:
    """The change, then the ends of its interval, in percent of the baseline: the one axis that all units share."""
    if row.delta_pct is None:
        return []
    low, high = row.possible_interval
    if not row.baseline or low is None or high is None:
        return [row.delta_pct]
    return [row.delta_pct, 100 * low / abs(row.baseline), 100 * high / abs(row.baseline)]


def reach(rows: Iterable[MetricRow]) -> int:
    """How far the axis goes to each side of zero. Latency's wide intervals may run off it."""
    fitted = (_relative(row)[: 1 if row.metric.startswith("latency") else None] for row in rows)
    widest = max((abs(value) for values in fitted for value in values), default=0)
    return next((step for step in _REACHES if step >= widest), _REACHES[-1])


def whisker(row: MetricRow, reach: int) -> Whisker | None:
    values = _relative(row)
    if not values:
        return None
    point, *ends = (_place(value, -reach, reach) for value in values)
    low, high = ends or (None, None)
    return Whisker(point, low, high, min(values) < -reach, max(values) > reach)


class Trend(NamedTuple):
    points: list[tuple[int, float, float]]
    """Each known value's index, x and y."""
    ticks: list[tuple[float, float]]
    """Each with its value and y."""


def trend(values: Sequence[float | None], metric: str) -> Trend:
    known = {index: value for index, value in enumerate(values) if value is not None}
    low, high = _axis(known.values(), metric)
    points = [(index, _place(index, 0, len(values) - 1), _height(value, low, high)) for index, value in known.items()]
    return Trend(points, _ticks(low, high))


class Dot(NamedTuple):
    rank: int
    standing: Standing
    x: float
    y: float
    label: int
    """Where its name fits: 1 to its right, -1 to its left, or 0 nowhere."""


class Scatter(NamedTuple):
    dots: list[Dot]
    """The cheapest first."""
    costs: list[tuple[float, float]]
    rates: list[tuple[float, float]]


def scatter(standings: Sequence[Standing]) -> Scatter | None:
    """Pass rate against cost. Prices differ by factors, so their axis is logarithmic."""
    priced = [(rank, each, math.log10(each.cost_usd)) for rank, each in enumerate(standings, 1) if each.cost_usd]
    if len(priced) < 2:
        return None
    left, right = math.floor(min(log for *_, log in priced)), math.floor(max(log for *_, log in priced)) + 1
    low, high = _axis((each.pass_rate for _, each, _ in priced), PASS_RATE)
    places = [(_place(log, left, right), _height(each.pass_rate, low, high)) for _, each, log in priced]
    dots, taken = [], [(x - 1, x + 1, y) for x, y in places]
    for (rank, each, _), (x, y) in zip(priced, places, strict=True):
        width = _LETTER_WIDTH * min(len(each.name), LONGEST_LABEL)
        spans = {1: (x + 1, x + 1 + width, y), -1: (x - 1 - width, x - 1, y)}
        label = next((side for side, span in spans.items() if _is_free(*span, taken)), 0)
        taken += [spans[label]] if label else []
        dots.append(Dot(rank, each, x, y, label))
    costs = [(10.0**power, _place(power, left, right)) for power in range(left, right + 1)]
    return Scatter(sorted(dots, key=lambda dot: dot.x), costs, _ticks(low, high))


def _is_free(left: float, right: float, y: float, taken: Iterable[tuple[float, float, float]]) -> bool:
    is_in_the_way = (start < right and left < end and abs(y - up) < _LABEL_HEIGHT for start, end, up in taken)
    return left > 0 and right < 100 and not any(is_in_the_way)


def _axis(values: Iterable[float], metric: str) -> tuple[float, float]:
    """Wide enough that noise looks small: whole tenths for a rate, and from zero for the rest."""
    every, known = list(values) or [0], find_metric(metric, {})
    if known and known.is_rate:
        high = max(math.ceil(10 * max(every) - 1e-9), 2)
        return min(math.floor(10 * min(every) + 1e-9), high - 2) / 10, high / 10
    step = 10.0 ** math.floor(math.log10(max(map(abs, every)) or 1))
    return step * math.floor(min(0, *every) / step), step * (math.floor(max(0, *every) / step) + 1)


def _ticks(low: float, high: float) -> list[tuple[float, float]]:
    return [(value, _height(value, low, high)) for value in (low, (low + high) / 2, high)]


def _height(value: float, low: float, high: float) -> float:
    return _place(-value, -high, -low)


def _place(value: float, low: float, high: float) -> float:
    share = min(max((value - low) / (high - low), 0), 1) if high > low else 0.5
    return round(_PADDING + share * (100 - 2 * _PADDING), 2)
