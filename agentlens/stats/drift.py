"""Whether pass rates fell at some point in a series of runs, and are still down in the last one."""

from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask

MOST_RUNS = 90
FURTHER_TRIALS = 10
"""For each suspect."""

_CASES_ALPHA = 0.01
"""Shared by the cases. It is no bound, since several spans are tried: benchmarks/drift.py measures the real rate."""
_SUSPECT_CHANCE = 0.05
_SUITE_EVIDENCE = 4.5
"""A log likelihood ratio: three standard deviations, where there are many failures."""
_SPANS = np.array([1, 2, 3, 5, 8, 12, 18, 27, 40, 60])
"""How many of the latest runs are set against the rest."""


class Tallies(NamedTuple):
    """Runs, oldest first, by cases."""

    passes: Ints
    trials: Ints

    def plus(self, other: "Tallies") -> "Tallies":
        return Tallies(self.passes + other.passes, self.trials + other.trials)

    def of(self, cases: Ints | Mask) -> "Tallies":
        return Tallies(self.passes[:, cases], self.trials[:, cases])

    def split(self, runs: Ints) -> tuple["Tallies", "Tallies"]:
        """The sums before each of `runs`, and from it on."""
        passes, trials = self.passes.cumsum(axis=0), self.trials.cumsum(axis=0)
        before = Tallies(passes[runs - 1], trials[runs - 1])
        return before, Tallies(passes[-1] - before.passes, trials[-1] - before.trials)

    @property
    def rates(self) -> Floats:
        rates: Floats = self.passes / np.maximum(self.trials, 1)
        return rates


class Fall(NamedTuple):
    case: int | None
    """None for the suite as a whole."""
    run: int
    """The likeliest first run after the fall."""
    before: float
    after: float


def suspects(tallies: Tallies) -> Ints:
    """The cases of which the last run needs further trials, before they can be named or cleared."""
    chances, failed = _chances(tallies), tallies.passes[-1] < tallies.trials[-1]
    earlier = tallies.trials[:-1].sum(axis=0)
    was_steady = (earlier >= 3) & (tallies.passes[:-1].sum(axis=0) == earlier)
    is_open = np.where(_proven(chances), ~failed, failed & (was_steady | (chances <= _SUSPECT_CHANCE)))
    ranked = np.argsort(chances, kind="stable")
    chosen: Ints = ranked[is_open[ranked]][: max(10, len(chances) // 10)]
    return chosen


def falls(planned: Tallies, further: Tallies) -> list[Fall]:
    """Further trials went to cases that had just failed, so they count for a case but not for the suite."""
    tallies = planned.plus(further)
    of_cases = (_case_fall(tallies, int(case)) for case in np.flatnonzero(_proven(_chances(tallies))))
    found = [fall for fall in of_cases if fall]
    others = ~np.isin(np.arange(planned.trials.shape[1]), [fall.case or 0 for fall in found])
    return [*found, *filter(None, [_suite_fall(planned.of(others))])]


def _splits(tallies: Tallies) -> Ints:
    runs = len(tallies.trials)
    splits: Ints = runs - _SPANS[runs > _SPANS]
    return splits


def _proven(chances: Floats) -> Mask:
    return chances <= _CASES_ALPHA / len(chances)


def _chances(tallies: Tallies) -> Floats:
    """Of each case: Fisher's one-sided test at its most telling split."""
    before, after = tallies.split(_splits(tallies))
    fell = after.passes * before.trials < before.passes * after.trials
    early, late, passes = before.trials[fell], after.trials[fell], (before.passes + after.passes)[fell]
    factorials = np.append(0, np.log(np.arange(1, (early + late).max(initial=0) + 1)).cumsum())

    def log_ways(among: Ints, chosen: Ints) -> Floats:
        possible = (chosen >= 0) & (chosen <= among)
        chosen = np.clip(chosen, 0, among)
        return np.where(possible, factorials[among] - factorials[chosen] - factorials[among - chosen], -np.inf)

    # Below the mean, the terms past eight standard deviations add nothing.
    fewer = after.passes[fell] - np.arange(4 * np.sqrt(late.max(initial=0)) + 1, dtype=np.int64)[:, None]
    terms = log_ways(late, fewer) + log_ways(early, passes - fewer) - log_ways(early + late, passes)
    chances = np.ones(fell.shape)
    chances[fell] = np.exp(terms).sum(axis=0)
    least: Floats = chances.min(axis=0, initial=1)
    return least


def _case_fall(tallies: Tallies, case: int) -> Fall | None:
    own = Tallies(tallies.passes[:, case], tallies.trials[:, case])
    runs = np.flatnonzero(own.trials)[1:]
    before, after = own.split(runs)
    best = np.argmax(np.where(after.rates < before.rates, _log_likelihood(before) + _log_likelihood(after), -np.inf))
    fall = Fall(case, int(runs[best]), float(before.rates[best]), float(after.rates[best]))
    return fall if own.rates[runs[-1]] <= (fall.before + fall.after) / 2 else None


def _log_likelihood(tallies: Tallies) -> Floats:
    rates = tallies.rates.clip(1e-12, 1 - 1e-12)
    likelihood: Floats = tallies.passes * np.log(rates) + (tallies.trials - tallies.passes) * np.log1p(-rates)
    return likelihood


def _suite_fall(tallies: Tallies) -> Fall | None:
    runs = np.arange(1, len(tallies.trials))
    evidence = _evidence(tallies, runs) / _dispersion(tallies)
    if evidence[_splits(tallies) - 1].max(initial=0) < _SUITE_EVIDENCE:
        return None
    run = int(runs[np.argmax(evidence)])
    before, after = tallies.split(np.array([run]))
    both = (before.trials > 0) & (after.trials > 0)
    fall = Fall(None, run, float(before.rates[both].mean()), float(after.rates[both].mean()))
    return None if _has_recovered(tallies.of(both[0]), fall) else fall


def _evidence(tallies: Tallies, runs: Ints) -> Floats:
    """For a fall at each of `runs`: Mantel and Haenszel's excess of failures, each case against itself.

    Bennett's bound takes the place of the normal curve, which would take one failure in a steady suite for proof.
    """
    before, after = tallies.split(runs)
    whole = before.plus(after)
    excess = (after.trials * whole.rates - after.passes).sum(axis=1)
    spread = before.trials * after.trials * whole.rates * (1 - whole.rates) / np.maximum(whole.trials - 1, 1)
    variance = spread.sum(axis=1) + 1e-12
    relative = np.maximum(excess, 0) / variance
    evidence: Floats = variance * ((1 + relative) * np.log1p(relative) - relative)
    return evidence


def _dispersion(tallies: Tallies) -> float:
    """How much more whole runs vary than their trials explain, as a provider has good and bad days.

    It is read from the steps between neighbouring runs but the largest fall, which may be the one in question.
    """
    rates = tallies.passes.sum(axis=0) / np.maximum(tallies.trials.sum(axis=0), 1)
    variance = tallies.trials @ (rates * (1 - rates))
    scores = (tallies.passes.sum(axis=1) - tallies.trials @ rates)[variance > 0] / np.sqrt(variance[variance > 0])
    steps = np.sort(np.diff(scores))[1:]
    return max(1.0, float((steps**2).mean() / 2)) if len(steps) else 1.0


def _has_recovered(tallies: Tallies, fall: Fall) -> bool:
    """Whether the latest runs rose again, to nearer the old rate than the low one."""
    since = Tallies(tallies.passes[fall.run :], tallies.trials[fall.run :])
    runs = np.arange(1, len(since.trials))
    rise = _evidence(Tallies(since.trials - since.passes, since.trials), runs)
    if rise.max(initial=0) < _SUITE_EVIDENCE / 2:
        return False
    low, latest = since.split(runs[[np.argmax(rise)]])
    both = (low.trials > 0) & (latest.trials > 0)
    return bool(latest.rates[both].mean() > (fall.before + low.rates[both].mean()) / 2)
