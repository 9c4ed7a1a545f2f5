"""What a suite can detect, found by simulating `check` on agents like the one that was stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from agentlens.core.gates import USUAL_GATES, Gates
from agentlens.core.records import CaseRecord, Experiment, Mode
from agentlens.stats.arrays import Floats, Ints
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.intervals import SEED
from agentlens.stats.memory import Memory
from agentlens.stats.metrics import examine_metrics
from agentlens.stats.observations import Observations
from agentlens.stats.planner import plan

WANTED_POWER = 0.8
_HALVINGS = 6
_DECISIVE_SURPLUS = 3
"""Blocks above or below the wanted share, after which more simulated checks would rarely change the answer."""


@dataclass(frozen=True)
class SimulatedAgent:
    rates: Floats
    """Each case's true pass rate."""
    generator: np.random.Generator

    def run(self, side: Observations, depth: Ints) -> int:
        """Bring each case to its depth. Returns the number of runs."""
        cases, repetitions = side.missing(depth)
        if len(cases):
            passed = self.generator.random(len(cases)) < self.rates[cases]
            side.add_many(cases, repetitions, passed.astype(np.int8), {})
        return len(cases)


def simulate(comparison: Comparison, base: SimulatedAgent, candidate: SimulatedAgent) -> int:
    """Follow the plan to its end. Returns the number of runs."""
    runs = 0
    for step in plan(comparison):
        runs += base.run(comparison.base, step.base) if comparison.base else 0
        runs += candidate.run(comparison.observations_for(step.purpose), step.candidate)
    return runs


def blank(cases: int, repetitions: int = 1) -> Observations:
    return Observations(Experiment(name="simulated", suite="simulated", screening=repetitions), cases)


def simulated(cases: Sequence[CaseRecord], repetitions: int, memory: Memory | None = None) -> Comparison:
    """With no trials yet."""
    return Comparison(
        mode=Mode.SCREENED if memory else Mode.PAIRED,
        cases=cases,
        gates=Gates(gates=USUAL_GATES),
        candidate=blank(len(cases), repetitions),
        base=blank(len(cases), repetitions),
        stored=memory.latest if memory else None,
        memory=memory,
        solo=blank(len(cases)) if memory else None,
    )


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


class Forecast:
    def __init__(self, rates: Floats, repetitions: int, cases: Sequence[CaseRecord], stored: int = 0) -> None:
        """`stored` is how many trials a case has in memory."""
        self._rates, self._repetitions, self._cases, self._stored = rates, repetitions, cases, stored
        # Large suites cost more to simulate, and vary less.
        self._count = int(np.clip(20_000 // len(rates), 10, 80))

    def runs(self) -> float:
        return fmean(runs for runs, _ in self._checks(self._rates))

    def power(self) -> Power:
        return Power(self.runs(), self._names_case(0), self._names_case(0.5), self._smallest_drop())

    def _names_case(self, share: float) -> float:
        changed, steady = self._rates.copy(), self._rates.argmax()
        changed[steady] *= share
        return fmean(bool(examine_cases(check).regressed[steady]) for _, check in self._checks(changed))

    def _smallest_drop(self) -> float | None:
        low, high = 0.01, 1.0
        for _ in range(_HALVINGS):
            fade = (low * high) ** 0.5
            low, high = (low, fade) if self._blocks_fade(fade) else (fade, high)
        return float(high * self._rates.mean()) if high < 1 or self._blocks_fade(1) else None

    def _blocks_fade(self, fade: float) -> bool:
        surplus = 0.0
        for _, check in self._checks(self._rates * (1 - fade)):
            blocked = examine_cases(check).regressed.any() or any(f.regressed for f in examine_metrics(Means(check)))
            surplus += blocked - WANTED_POWER
            if abs(surplus) >= _DECISIVE_SURPLUS:
                break
        return surplus >= 0

    def _checks(self, changed: Floats) -> Iterator[tuple[int, Comparison]]:
        """Each with its number of runs."""
        generator, size = np.random.default_rng(SEED), len(changed)
        base, candidate = SimulatedAgent(self._rates, generator), SimulatedAgent(changed, generator)
        for _ in range(self._count):
            base.run(stored := blank(size), np.full(size, self._stored))
            check = simulated(self._cases, self._repetitions, Memory.of(stored, True) if self._stored else None)
            yield simulate(check, base, candidate), check
