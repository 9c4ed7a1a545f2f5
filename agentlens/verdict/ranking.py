"""Several models or prompts, ranked. Encoded as JSON, a `Ranking` is the report, so a new field needs a default."""

from collections.abc import Sequence
from math import comb

import numpy as np
from msgspec import Struct

from agentlens.core.metrics import BUILT_IN, COST, LATENCY, PASS_RATE, SCORE
from agentlens.core.records import CaseRecord, Mode
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.intervals import Interval, bounded_interval, skewed_interval
from agentlens.stats.metrics import find
from agentlens.stats.observations import Observations
from agentlens.verdict.phrasing import amount, name


class Standing(Struct, kw_only=True):
    name: str
    experiment: int
    pass_rate: float
    score: float | None
    cost_usd: float | None
    latency_ms: float | None
    pass_rate_gap: Interval | None = None
    cost_gap: Interval | None = None
    """To the first, as 95% intervals that hold together over every pair of variants."""
    beaten_by: str | None = None
    """A variant that passed no less often and cost less."""

    @property
    def is_clearly_worse(self) -> bool:
        return self.pass_rate_gap is not None and self.pass_rate_gap.high < 0


class Ranking(Struct, kw_only=True):
    ranking: list[Standing]
    """Best first: by pass rate, then score, then cost."""
    suite: str = ""
    cases: int = 0

    @property
    def summary(self) -> str:
        first = self.ranking[0]
        said = f"{name(first.name)} ranks first, passing {amount(PASS_RATE, first.pass_rate)}"
        said += "" if first.cost_usd is None else f" at {amount(COST, first.cost_usd)} a trial"
        close = [each for each in self.ranking[1:] if not each.is_clearly_worse and _is_cheaper(each, first)]
        cheapest = min(close, key=lambda each: each.cost_usd or 0, default=None)
        if not (cheapest and cheapest.pass_rate_gap):
            return f"{said}."
        return (
            f"{said}. {name(cheapest.name)} costs {amount(COST, cheapest.cost_usd)} and is not clearly worse, "
            f"but a loss of up to {-100 * cheapest.pass_rate_gap.low:.1f} points could hide."
        )


def rank(variants: Sequence[tuple[str, Observations]], cases: Sequence[CaseRecord]) -> Ranking:
    """Each variant is given with its name."""
    ranked = sorted(((_standing(*each, cases), each[1]) for each in variants), key=lambda each: _merit(each[0]))
    first = ranked[0][1]
    for standing, observed in ranked[1:]:
        means = Means(Comparison(mode=Mode.APART, cases=cases, candidate=observed, stored=first))
        rates, costs = (find(means, BUILT_IN[metric], "", means.comparison.counted) for metric in (PASS_RATE, COST))
        # The first was chosen by these very results, so every pair counts as a comparison.
        standing.pass_rate_gap = bounded_interval(rates.units, comb(len(variants), 2)) if rates else None
        standing.cost_gap = skewed_interval(costs.units, comb(len(variants), 2)) if costs else None
        better = (
            other for other, _ in ranked if _is_cheaper(other, standing) and other.pass_rate >= standing.pass_rate
        )
        standing.beaten_by = next((other.name for other in better), None)
    return Ranking(ranking=[standing for standing, _ in ranked], suite=first.experiment.suite, cases=len(cases))


def mean_of(metric: str, observed: Observations, cases: Sequence[CaseRecord]) -> float | None:
    """Over the full rounds of the cases that count."""
    means = observed.means(metric, observed.experiment.rounds)[[not case.expected_failure for case in cases]]
    return None if np.isnan(means).all() else float(np.nanmean(means))


def _standing(variant: str, observed: Observations, cases: Sequence[CaseRecord]) -> Standing:
    return Standing(
        name=variant,
        experiment=observed.experiment.id,
        pass_rate=mean_of(PASS_RATE, observed, cases) or 0.0,
        score=mean_of(SCORE, observed, cases),
        cost_usd=mean_of(COST, observed, cases),
        latency_ms=mean_of(LATENCY, observed, cases),
    )


def _merit(standing: Standing) -> tuple[float, float, float]:
    cost = np.inf if standing.cost_usd is None else standing.cost_usd
    return -round(standing.pass_rate, 9), -round(standing.score or 0, 9), cost


def _is_cheaper(one: Standing, other: Standing) -> bool:
    return one.cost_usd is not None and other.cost_usd is not None and one.cost_usd < other.cost_usd
