"""The real planner on a simulated agent: for `agentlens power`, and for the benchmark."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.observations import Observations
from agentlens.stats.planner import plan
from agentlens.stats.study import Study


@dataclass(frozen=True)
class SimulatedAgent:
    rates: Floats
    """Each case's true pass rate."""
    generator: np.random.Generator
    measures: Callable[[Ints, Mask], Mapping[str, Floats]] = lambda cases, passed: {}

    def run(self, side: Observations, depth: Ints) -> int:
        """Bring each case to its depth. Returns the number of runs."""
        cases, repetitions = side.missing(depth)
        if len(cases):
            passed = self.generator.random(len(cases)) < self.rates[cases]
            side.add_many(cases, repetitions, passed.astype(np.int8), self.measures(cases, passed))
        return len(cases)


def simulate(study: Study, base: SimulatedAgent, candidate: SimulatedAgent) -> int:
    """Follow the plan to its end. Returns the number of runs."""
    runs = 0
    for step in plan(study):
        runs += base.run(study.base, step.base) if study.base else 0
        runs += candidate.run(study.candidate, step.candidate)
    return runs
