"""Where the marks of the plots go, in percent of the plot's width or height."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentlens.verdict.model import MetricRow

_REACHES = (1, 2, 5, 10, 20, 30, 50, 100)
_PADDING = 4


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
    if not row.baseline or row.ci_low is None or row.ci_high is None:
        return [row.delta_pct]
    return [row.delta_pct, 100 * row.ci_low / abs(row.baseline), 100 * row.ci_high / abs(row.baseline)]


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


def trend(values: Sequence[float | None]) -> list[tuple[int, float, float]]:
    """Each known value's index, x and y."""
    known = {index: value for index, value in enumerate(values) if value is not None}
    low, high = min(known.values(), default=0), max(known.values(), default=0)
    return [(index, _place(index, 0, len(values) - 1), _place(-value, -high, -low)) for index, value in known.items()]


def _place(value: float, low: float, high: float) -> float:
    share = min(max((value - low) / (high - low), 0), 1) if high > low else 0.5
    return round(_PADDING + share * (100 - 2 * _PADDING), 2)
