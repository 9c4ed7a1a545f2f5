"""Simulated pull requests, through the planner, comparison and gates that `check` uses."""

from typing import NamedTuple

import numpy as np

from agentlens.core.records import CaseRecord
from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.power import SimulatedAgent, simulate, simulated
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict


def _profile(cases_by_rate: dict[float, int]) -> Floats:
    return np.repeat(list(cases_by_rate), list(cases_by_rate.values())).astype(float)


# Observed pass rates: gpt-4o on Sierra's tau-bench airline, and gpt-4 with chain of thought on CRUXEval-O.
REAL = {
    "airline": _profile({0: 14, 0.25: 12, 0.5: 10, 0.75: 4, 1: 10}),
    "crux": _profile({0: 5, 0.1: 2, 0.2: 2, 0.3: 3, 0.4: 2, 0.5: 1, 0.6: 1, 0.7: 1, 0.8: 8, 0.9: 9, 1: 66}),
    "golden": _profile({0.8: 3, 0.9: 7, 1: 40}),
}
# Each ends with a steady case, for a scenario to break.
OTHERS = {
    "8 coin flips": _profile({0.5: 7, 1: 1}),
    "12 at 90%": _profile({0.9: 11, 1: 1}),
    "25 from 0 to 1": np.linspace(0, 1, 25),
    "200 coin flips": _profile({0.5: 199, 1: 1}),
    "500 at 98%": _profile({0.98: 499, 1: 1}),
    "2,000 mixed": _profile({0: 100, 0.3: 100, 0.7: 200, 0.95: 400, 1: 1200}),
}
PROFILES = REAL | OTHERS | {"deterministic": _profile({0: 10, 1: 40})}


def change(rates: Floats, scenario: str) -> tuple[Floats, Floats]:
    """The true pass rates before and after. A break hits the last cases."""
    before, after = rates.copy(), rates * (0.85 if scenario == "fade" else 1)
    if scenario.startswith("break"):
        after[-int(scenario.split()[1]) :] = 0
    elif " to " in scenario:
        before[-1], after[-1] = map(float, scenario.split(" to "))
    return before, after


class Checked(NamedTuple):
    verdict: Verdict
    runs_per_case: float


def check(
    generator: np.random.Generator,
    before: Floats,
    after: Floats,
    stored: int = 0,
    dearer: float = 1,
    stale: bool = False,
) -> Checked:
    """One pull request. `stored` is the repetitions of a stored baseline; `dearer` multiplies the candidate's cost."""
    size = len(before)
    difficulty = generator.lognormal(0, 0.7, size)
    noisy = bool(((before > 0) & (before < 1)).any())

    def agent(rates: Floats, price: float) -> SimulatedAgent:
        def measures(cases: Ints, passed: Mask) -> dict[str, Floats]:
            effort = difficulty[cases] * generator.lognormal(0, 0.4 * noisy, len(cases))
            steps = 1 + (generator.poisson(4 * effort) if noisy else (4 * effort).round())
            return {
                # Two checks: one decides the trial, and the other fails along with it half the time.
                "score": np.where(passed, 1.0, generator.integers(0, 1 + noisy, len(cases)) / 2),
                "score.exact_match": passed.astype(float),
                "steps": steps.astype(float),
                "tokens": 2000 * effort,
                "cost_usd": 0.01 * price * effort,
                "latency_ms": 1000 * effort * generator.lognormal(0, 0.3 if noisy else 0.02, len(cases)),
            }

        return SimulatedAgent(rates, generator, measures)

    comparison = simulated([CaseRecord(str(number)) for number in range(size)], 1, has_stored=bool(stored))
    if comparison.stored:
        comparison.stored.experiment.dirty = stale
        agent(before, 1).run(comparison.stored, np.full(size, stored))
    runs = simulate(comparison, agent(before, 1), agent(after, dearer))
    return Checked(decide(comparison), runs / size)
