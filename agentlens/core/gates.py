"""A gates file. These types also validate it, and generate its JSON Schema."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentlens.core.values import Count, Name

Rate = Annotated[float, Meta(ge=0, le=1, description="Rates and scores run from 0 to 1: 90% is 0.9.")]
RateChange = Annotated[float, Meta(ge=-1, le=1, description="Rates and scores run from 0 to 1: 5 points are 0.05.")]
Amount = Annotated[float, Meta(ge=0)]
PercentChange = Annotated[float, Meta(ge=-100, description="Percent of the baseline, as a plain number: 20 or -5.")]
Tag = Annotated[Name, Meta(description="Only the cases with this one tag count.")]
SuiteName = Annotated[Name, Meta(description="Only for the suite of this name.")]

TRADE = "net_case_regressions"
"""Cases that broke, less those that were fixed."""
CASE_COUNTERS = ("case_regressions", TRADE)
COUNTERS = ("regressions", *CASE_COUNTERS, "removed_cases")
CHANGE_BOUNDS = ("min_delta", "max_delta", "min_delta_pct", "max_delta_pct")
BOUNDS = ("min", "max", *CHANGE_BOUNDS)
ACCEPTED_THINGS = ("metric", "case", "baseline", "state")


class CounterRule(Struct, frozen=True, kw_only=True):
    """The most that a counter may reach."""

    max: Annotated[int, Meta(ge=0)]
    tag: Tag | None = None
    suite: SuiteName | None = None


class Bounds(Struct, frozen=True, kw_only=True):
    """Bounds on a metric's value, or on its change from the baseline."""

    min: float | None = None
    max: float | None = None
    min_delta: float | None = None
    max_delta: float | None = None
    min_delta_pct: PercentChange | None = None
    max_delta_pct: PercentChange | None = None
    interval: Annotated[bool, Meta(description="The change's whole interval must lie within the bounds.")] = False
    tag: Tag | None = None
    suite: SuiteName | None = None
    on_missing: Literal["fail", "skip"] = "fail"

    @property
    def given(self) -> dict[str, float]:
        return {name: bound for name in BOUNDS if (bound := getattr(self, name)) is not None}

    def __post_init__(self) -> None:
        given = self.given
        if not given:
            raise ValueError(f"the gate has no bound; add one of {', '.join(f'`{name}`' for name in BOUNDS)}")
        for low, high in zip(BOUNDS[::2], BOUNDS[1::2], strict=True):
            if low in given and high in given and given[low] > given[high]:
                raise ValueError(f"`{low}` is above `{high}`, so nothing could pass; swap them")
        if self.interval and given.keys().isdisjoint(CHANGE_BOUNDS):
            raise ValueError("`interval` applies to a change; add a bound such as `min_delta`, or remove it")


class AmountBounds(Bounds, frozen=True, kw_only=True):
    """Bounds on a metric that is never negative, or on its change from the baseline."""

    min: Amount | None = None
    max: Amount | None = None


class RateBounds(Bounds, frozen=True, kw_only=True):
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
    suite: SuiteName | None = None

    def __post_init__(self) -> None:
        if self.min > self.of:
            raise ValueError("`min` is above `of`, so nothing could pass; swap them")


class Margin(Struct, frozen=True, kw_only=True):
    """A metric regresses only when it worsens by more than both."""

    pct: Amount | None = None
    absolute: Amount | None = None

    def __post_init__(self) -> None:
        if self.pct is None and self.absolute is None:
            raise ValueError("the margin is empty; add `pct` or `absolute`")


class RateMargin(Margin, frozen=True, kw_only=True):
    """A metric regresses only when it worsens by more than both."""

    absolute: Rate | None = None


class Acceptance(Struct, frozen=True, kw_only=True):
    """An intended change, which counts only in the pull request that adds the entry."""

    metric: Name | None = None
    case: Name | None = None
    baseline: Literal["broken"] | None = None
    state: Literal["changed"] | None = None
    suite: Annotated[Name, Meta(description="Only for the suite of this name. Alone: its removal.")] | None = None
    reason: str = ""

    @property
    def is_removal(self) -> bool:
        """Of a whole suite."""
        return bool(self.suite) and not (self.metric or self.case or self.baseline or self.state)

    def __post_init__(self) -> None:
        if sum(getattr(self, name) is not None for name in ACCEPTED_THINGS) != 1 and not self.is_removal:
            raise ValueError("an entry accepts one thing; give exactly one of `metric`, `case`, `baseline` and `state`")


class Gate(Struct, frozen=True):
    name: str
    """A metric, a counter, or `case_passes`."""
    rule: Bounds | CounterRule | CasePassesRule
    where: str = ""
    """The file and line, for messages."""


USUAL_GATES = (Gate("regressions", CounterRule(max=0)), Gate("case_regressions", CounterRule(max=0)))
"""Those that `init` writes."""


class Gates(Struct, frozen=True, kw_only=True):
    gates: tuple[Gate, ...] = ()
    margins: Mapping[str, Margin] = {}
    """Only those that the file sets."""
    accept: tuple[Acceptance, ...] = ()
    file: str | None = None
    """From where the command runs."""
    is_shared: bool = False
    """The command has several suites, so a new `accept` entry must name its own."""

    def has(self, *names: str) -> bool:
        return any(gate.name in names for gate in self.gates)
