import math

import numpy as np
import pytest

from agentlens.stats.drift import Tallies, _chances, falls
from benchmarks.drift import runs_until_found, unchanged
from benchmarks.pull_requests import REAL


def found(passes):
    planned = Tallies(passes.astype(int), np.ones(passes.shape, dtype=int))
    return falls(planned, Tallies(0 * planned.passes, 0 * planned.trials))


def test_a_cases_chance_is_fishers():
    generator = np.random.default_rng(0)
    trials = generator.integers(1, 300, (2, 50))
    passes = generator.binomial(trials, [[0.8], [0.6]])
    for chance, (early, late), (was, now) in zip(_chances(Tallies(passes, trials)), trials.T, passes.T, strict=True):
        ways = sum(math.comb(late, each) * math.comb(early, was + now - each) for each in range(now + 1))
        exact = ways / math.comb(early + late, was + now) if now / late < was / early else 1
        assert chance == pytest.approx(exact, rel=1e-6)


def test_false_alarms_are_rare_and_half_breaks_and_fades_are_found():
    generator = np.random.default_rng(1)
    assert np.mean([unchanged(generator, rates, 0)[0] for rates in REAL.values() for _ in range(2)]) <= 0.02
    for scenario in ("0.5", "fade"):
        assert all(runs_until_found(generator, REAL["golden"], scenario) <= 30 for _ in range(3))


def test_one_failure_in_a_steady_suite_is_no_fall():
    passes = np.ones((90, 20))
    passes[-1, 0] = 0
    assert not found(passes)


def test_the_suites_fall_is_dated_and_ends_when_it_recovers():
    rates = np.repeat([0.9, 0.7, 0.9], [30, 5, 3])[:, None] * np.ones(100)
    passes = np.random.default_rng(0).binomial(1, rates)
    assert [(fall.case, fall.run) for fall in found(passes[:35])] == [(None, 30)]
    assert not found(passes)
