"""What a suite can detect, found by simulating `check` on agents like the one that was stored."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, Ints
from agentlens.stats.cases import examine_cases
from agentlens.stats.intervals import SEED
from agentlens.stats.metrics import examine_metrics
from agentlens.stats.observations import Observations
from agentlens.stats.simulation import SimulatedAgent, simulate
from agentlens.stats.study import Paired, Study

WANTED_POWER = 0.8
_HALVINGS = 6
_DECISIVE_SURPLUS = 3
"""Blocks above or below the wanted share, after which more simulated checks would rarely change the answer."""


class Power(NamedTuple):
    runs: float
    """For an unchanged agent."""
    broken_case: float
    """The chance of naming a passing case that now always fails."""
    halved_case: float
    drop: float | None
    """The smallest fall in the pass rate, spread over all cases, that is blocked with WANTED_POWER."""


def likely_rates(passes: Ints, trials: Ints) -> Floats:
    """Observed rates overstate how sure each case is, so pull them together until they show the noise that was seen."""
    rates = passes / trials
    repeated = trials > 1
    if not repeated.any() or rates.std() == 0:
        return rates
    within = np.mean((rates * (1 - rates) * trials)[repeated] / (trials[repeated] - 1))
    mean = rates.mean()
    pulled: Floats = mean + (rates - mean) * np.sqrt(np.clip((mean * (1 - mean) - within) / rates.var(), 0, 1))
    return pulled


class _Simulated(NamedTuple):
    runs: int
    study: Study


class Forecast:
    def __init__(self, rates: Floats, repetitions: int, groups: Ints | None = None, stored: int = 0) -> None:
        """`stored` is the repetitions of a stored baseline, if one is used."""
        self._rates, self._repetitions, self._groups, self._stored = rates, repetitions, groups, stored
        # Large suites cost more to simulate, and vary less.
        self._count = int(np.clip(20_000 // len(rates), 10, 80))

    def runs(self) -> float:
        return fmean(check.runs for check in self._checks(self._rates))

    def power(self) -> Power:
        return Power(self.runs(), self._names_case(0), self._names_case(0.5), self._smallest_drop())

    def _names_case(self, share: float) -> float:
        changed, steady = self._rates.copy(), self._rates.argmax()
        changed[steady] *= share
        return fmean(bool(examine_cases(check.study).regressed[steady]) for check in self._checks(changed))

    def _smallest_drop(self) -> float | None:
        low, high = 0.01, 1.0
        for _ in range(_HALVINGS):
            fade = (low * high) ** 0.5
            low, high = (low, fade) if self._blocks_fade(fade) else (fade, high)
        return float(high * self._rates.mean()) if high < 1 or self._blocks_fade(1) else None

    def _blocks_fade(self, fade: float) -> bool:
        surplus = 0.0
        for _, study in self._checks(self._rates * (1 - fade)):
            blocked = examine_cases(study).regressed.any() or any(f.regressed for f in examine_metrics(Paired(study)))
            surplus += blocked - WANTED_POWER
            if abs(surplus) >= _DECISIVE_SURPLUS:
                break
        return surplus >= 0

    def _checks(self, changed: Floats) -> Iterator[_Simulated]:
        generator, size = np.random.default_rng(SEED), len(changed)
        base, candidate = SimulatedAgent(self._rates, generator), SimulatedAgent(changed, generator)
        for _ in range(self._count):
            study = Study(candidate=Observations(size), base=Observations(size), groups=self._groups)
            study.screening, study.one_break_blocks = self._repetitions, True
            if self._stored:
                study.stored = Observations(size)
                base.run(study.stored, np.full(size, self._stored))
            yield _Simulated(simulate(study, base, candidate), study)
