"""The keys of a gates file. These types both validate a file and generate its JSON Schema."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentlens.suite.parsing.formats import Count, Name

Rate = Annotated[float, Meta(ge=0, le=1, description="Rates and scores run from 0 to 1: 90% is 0.9.")]
RateChange = Annotated[float, Meta(ge=-1, le=1, description="Rates and scores run from 0 to 1: 5 points are 0.05.")]
Amount = Annotated[float, Meta(ge=0)]
PercentChange = Annotated[float, Meta(ge=-100, description="Percent of the baseline, as a plain number: 20 or -5.")]
Tag = Annotated[Name, Meta(description="Only the cases with this one tag count.")]

CHANGE_BOUNDS = ("min_delta", "max_delta", "min_delta_pct", "max_delta_pct")
BOUNDS = ("min", "max", *CHANGE_BOUNDS)
ACCEPTED_THINGS = ("metric", "case", "baseline")


class CounterRule(Struct, frozen=True, kw_only=True):
    """The most that a counter may reach."""

    max: Annotated[int, Meta(ge=0)]
    tag: Tag | None = None


class AmountRule(Struct, frozen=True, kw_only=True):
    """Bounds on a metric's value, or on its change from the baseline."""

    min: Amount | None = None
    max: Amount | None = None
    min_delta: float | None = None
    max_delta: float | None = None
    min_delta_pct: PercentChange | None = None
    max_delta_pct: PercentChange | None = None
    interval: Annotated[bool, Meta(description="The change's whole interval must lie within the bounds.")] = False
    tag: Tag | None = None
    on_missing: Literal["fail", "skip"] = "fail"

    def __post_init__(self) -> None:
        given = {name: bound for name in BOUNDS if (bound := getattr(self, name)) is not None}
        if not given:
            raise ValueError(f"the gate has no bound; add one of {', '.join(f'`{name}`' for name in BOUNDS)}")
        for low, high in zip(BOUNDS[::2], BOUNDS[1::2], strict=True):
            if low in given and high in given and given[low] > given[high]:
                raise ValueError(f"`{low}` is above `{high}`, so nothing could pass; swap them")
        if self.interval and given.keys().isdisjoint(CHANGE_BOUNDS):
            raise ValueError("`interval` applies to a change; add a bound such as `min_delta`, or remove it")


class RateRule(AmountRule, frozen=True, kw_only=True):
    """Bounds on a metric that runs from 0 to 1, or on its change from the baseline."""

    min: Rate | None = None
    max: Rate | None = None
    min_delta: RateChange | None = None
    max_delta: RateChange | None = None


class CasePassesRule(Struct, frozen=True, kw_only=True):
    """Every case passes at least `min` of its first `of` repetitions."""

    min: Count
    of: Count
    tag: Tag | None = None

    def __post_init__(self) -> None:
        if self.min > self.of:
            raise ValueError("`min` is above `of`, so nothing could pass; swap them")


class AmountMargin(Struct, frozen=True, kw_only=True):
    """A metric regresses only when it worsens by more than both."""

    pct: Amount | None = None
    absolute: Amount | None = None

    def __post_init__(self) -> None:
        if self.pct is None and self.absolute is None:
            raise ValueError("the margin is empty; add `pct` or `absolute`")


class RateMargin(AmountMargin, frozen=True, kw_only=True):
    """A metric regresses only when it worsens by more than both."""

    absolute: Rate | None = None


class AcceptEntry(Struct, frozen=True, kw_only=True):
    """An intended change, which counts only in the pull request that adds the entry."""

    metric: Name | None = None
    case: Name | None = None
    baseline: Literal["broken"] | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        if sum(getattr(self, name) is not None for name in ACCEPTED_THINGS) != 1:
            raise ValueError("an entry accepts one thing; give exactly one of `metric`, `case` and `baseline`")


class MetricFormat(Struct, frozen=True):
    rule: type[AmountRule]
    margin: type[AmountMargin]


RATE = MetricFormat(RateRule, RateMargin)
AMOUNT = MetricFormat(AmountRule, AmountMargin)
METRICS = {
    "pass_rate": RATE,
    "score": RATE,
    "steps": AMOUNT,
    "tokens": AMOUNT,
    "cost_usd": AMOUNT,
    "latency_ms": AMOUNT,
    "latency_p95_ms": AMOUNT,
}
PER_CHECK_METRICS = ("score", "f1")
"""Rates that are written `score.<check>`."""


def check_of(metric: str) -> str | None:
    family, _, check = metric.partition(".")
    return check if check and family in PER_CHECK_METRICS else None


def format_of(metric: str) -> MetricFormat | None:
    return RATE if check_of(metric) else METRICS.get(metric)
