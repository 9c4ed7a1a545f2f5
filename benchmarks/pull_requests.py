"""Simulated pull requests, through the planner, comparison and gates that `check` uses."""

from typing import NamedTuple

import numpy as np

from agentlens.core.records import CaseRecord, Failure, Summary
from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.comparison import Comparison
from agentlens.stats.memory import Memory
from agentlens.stats.observations import FAILED, Observations
from agentlens.stats.planner import plan
from agentlens.stats.power import blank, simulated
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


_MEASURES = ("score", "score.exact_match", "steps", "tokens", "cost_usd", "latency_ms")
SHOCK = 0.05
_BURSTS, _BURST_LENGTH = 0.002, 12
"""The chance that an outage starts at a trial, and how many trials of both sides it lasts on average."""


class Checked(NamedTuple):
    verdict: Verdict
    runs_per_case: float
    comparison: Comparison


class _World:
    """Runs both sides' trials in the runner's order, so that what hits one side at some moment hits the other too."""

    def __init__(self, generator: np.random.Generator, before: Floats, trouble: str) -> None:
        self._generator, self.trouble = generator, trouble
        self._difficulty = generator.lognormal(0, 0.7, len(before))
        self._noisy = bool(((before > 0) & (before < 1)).any())
        self._outage_left = 0

    def run(self, *sides: tuple[Observations, Ints, Floats, float]) -> int:
        """Each side comes with the depth to reach, its pass rates and its price."""
        missing = [side.missing(depth) for side, depth, _, _ in sides]
        cases, repetitions = (np.concatenate(column) for column in zip(*missing, strict=True))
        shock = self._generator.choice((-SHOCK, SHOCK)) * (self.trouble == "shock")
        is_down = np.zeros(len(cases), dtype=bool)
        if "outage" in self.trouble:
            is_down[np.lexsort((cases, repetitions))] = self._outages(len(cases))
        ends = np.cumsum([len(each) for each, _ in missing])
        for (side, _, rates, price), trials, down in zip(sides, missing, np.split(is_down, ends[:-1]), strict=True):
            if len(down):
                # A broken case stays broken in a lucky round.
                self._answer(side, *trials, np.where(rates > 0, rates + shock, 0), price, down)
        return len(cases)

    def _outages(self, trials: int) -> Mask:
        down = np.zeros(trials, dtype=bool)
        for trial, starts in enumerate(self._generator.random(trials) < _BURSTS):
            self._outage_left = self._outage_left or starts * self._generator.geometric(1 / _BURST_LENGTH)
            down[trial], self._outage_left = self._outage_left > 0, max(self._outage_left - 1, 0)
        return down

    def _answer(self, side: Observations, cases: Ints, at: Ints, rates: Floats, price: float, down: Mask) -> None:
        generator, noisy = self._generator, self._noisy
        if self.trouble == "outages":
            for case, repetition in zip(cases[down].tolist(), at[down].tolist(), strict=True):
                side.add(case, repetition, None, Summary(unscored="503"))
            cases, at, down = cases[~down], at[~down], down[~down]
        passed = (generator.random(len(cases)) < rates[cases]) & ~down
        effort = self._difficulty[cases] * generator.lognormal(0, 0.4 * noisy, len(cases))
        # Two checks: one decides the trial, and the other fails along with it half the time.
        score = np.where(passed, 1.0, generator.integers(0, 1 + noisy, len(cases)) / 2 * ~down)
        measures = {
            "score": score,
            "score.exact_match": passed.astype(float),
            "steps": 1.0 + (generator.poisson(4 * effort) if noisy else (4 * effort).round()),
            "tokens": 2000 * effort,
            "cost_usd": 0.01 * price * effort,
            "latency_ms": 1000 * effort * generator.lognormal(0, 0.3 if noisy else 0.02, len(cases)),
        }
        side.add_many(cases, at, passed.astype(np.int8), measures)
        for trial in np.flatnonzero(~passed).tolist():
            checks = ("exact_match",) if score[trial] else ("exact_match", "other")
            failure = Failure(checks, reply="Sorry" if down[trial] else None)
            side.failures.setdefault(int(cases[trial]), {})[int(at[trial])] = failure


def _replay(side: Observations, depth: Ints, memory: Memory, cases: Mask, first: int = 0) -> None:
    """Where no request has changed, a trial is a stored one over again. `first` of those have been replayed before."""
    stored = memory.latest
    cases_due, due = side.missing(np.minimum(depth * cases, stored.depth() - first))
    measures = {
        at: {metric: stored.means_at(metric, np.full((stored.cases, 1), first + at)) for metric in _MEASURES}
        for at in set(due.tolist())
    }
    for case, at in zip(cases_due.tolist(), due.tolist(), strict=True):
        source = first + at
        summary = Summary(
            {metric: values[case] for metric, values in measures[at].items()},
            failure=stored.failures.get(case, {}).get(source),
            called_model=True,
            replayed=True,
            trajectory=stored.trajectories[case, source],
            replays_left=int(stored.outcomes().shape[1]) - source - 1,
        )
        side.add(case, at, bool(stored.outcomes()[case, source]), summary)


def _remember(world: _World, rates: Floats, trials: int, stale: bool) -> Memory:
    stored = blank(len(rates))
    world.run((stored, np.full(len(rates), trials), rates, 1))
    stored.trajectories = {(case, at): f"{case} {at}" for case, at in np.argwhere(stored.outcomes() >= FAILED).tolist()}
    return Memory.of(stored, is_current=not stale)


def check(
    generator: np.random.Generator,
    before: Floats,
    after: Floats,
    stored: int = 0,
    dearer: float = 1,
    stale: bool = False,
    trouble: str = "",
    *,
    remembered: Floats | None = None,
    untouched: Mask | None = None,
    repetitions: int = 1,
    suites: int = 1,
) -> Checked:
    """One pull request, and its paid runs.

    Memory has `stored` trials a case, drawn at the rates `remembered`. `dearer` multiplies the candidate's cost, and
    the `untouched` cases send the requests that they sent before.
    """
    size, world, runs = len(before), _World(generator, before, ""), 0
    memory = _remember(world, before if remembered is None else remembered, stored, stale) if stored else None
    comparison = simulated([CaseRecord(str(number)) for number in range(size)], repetitions, memory)
    assert comparison.base
    world.trouble, comparison.facts.suites = trouble, suites
    for step in plan(comparison):
        candidate = comparison.observations_for(step.purpose)
        if memory and untouched is not None and step.may_replay:
            _replay(comparison.base, step.base, memory, untouched)
            _replay(candidate, step.candidate, memory, untouched, repetitions * (step.purpose == "solo"))
        runs += world.run((comparison.base, step.base, before, 1), (candidate, step.candidate, after, dearer))
    return Checked(decide(comparison), runs / size, comparison)
