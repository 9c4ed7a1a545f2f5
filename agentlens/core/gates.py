"""A validated gates file."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

COUNTERS = ("regressions", "case_regressions", "removed_cases")


class Gate(Struct, frozen=True, kw_only=True):
    """Bounds on one metric or counter."""

    name: str
    min: float | None = None
    max: float | None = None
    min_delta: float | None = None
    max_delta: float | None = None
    min_delta_pct: float | None = None
    max_delta_pct: float | None = None
    interval: bool = False
    """Non-inferiority: the change's whole interval must lie within the bounds, not just its estimate."""
    tag: str | None = None
    on_missing: Literal["fail", "skip"] = "fail"
    where: str = ""
    """The file and line, for messages."""


class CasePasses(Struct, frozen=True, kw_only=True):
    """Every case passes at least `min` of its first `of` repetitions."""

    min: int
    of: int
    tag: str | None = None
    where: str = ""


class Margin(Struct, frozen=True, kw_only=True):
    """A metric regresses only when it worsens by more than both."""

    pct: float = 0.0
    absolute: float = 0.0


class Acceptance(Struct, frozen=True, kw_only=True):
    """An intended change. Exactly one of `metric`, `case` and `baseline` is set."""

    metric: str | None = None
    case: str | None = None
    baseline: Literal["broken"] | None = None
    reason: str = ""


class Gates(Struct, frozen=True, kw_only=True):
    gates: tuple[Gate, ...] = ()
    case_passes: tuple[CasePasses, ...] = ()
    margins: Mapping[str, Margin] = {}
    """Only those that the file sets."""
    accept: tuple[Acceptance, ...] = ()
