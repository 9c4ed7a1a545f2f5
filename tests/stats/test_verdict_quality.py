"""Quick, seeded versions of the gate benchmark. Bounds leave room for the smaller samples."""

import numpy as np
import pytest

from agentlens.verdict.metric_rows import pass_all_k, pass_at_k
from benchmarks import coverage
from benchmarks.gates import OURS, STORED, Cell, measure
from benchmarks.pull_requests import REAL


@pytest.mark.parametrize("profile", ["airline", "golden", "8 coin flips", "25 from 0 to 1"])
def test_noise_rarely_blocks_and_a_broken_case_is_named(profile):
    assert measure(Cell(OURS, profile, "unchanged"), 120).blocked <= 0.05
    assert measure(Cell(OURS, profile, "break 1"), 30).named == 1


@pytest.mark.parametrize("rule", [OURS, STORED])
def test_a_fade_and_a_rise_in_cost_are_caught(rule):
    assert measure(Cell(rule, "crux", "fade"), 40).blocked >= 0.95
    assert measure(Cell(rule, "golden", "cost +50%"), 40).blocked >= 0.7


def test_runs_are_spent_only_where_they_decide():
    assert measure(Cell(OURS, "deterministic", "unchanged"), 10).runs == pytest.approx((100 + 10 + 1) / 50)
    assert measure(Cell(OURS, "golden", "unchanged"), 100).runs < 2.8
    assert measure(Cell(STORED, "golden", "unchanged"), 100).runs < 1.7
    mass = measure(Cell(OURS, "500 at 98%", "break 300"), 3)
    assert mass.blocked == 1 and mass.runs < 4


@pytest.mark.parametrize("population", coverage.POPULATIONS)
def test_intervals_cover(population):
    assert coverage.measure(population, 12, 250)[0] >= 0.91


def test_pass_k_matches_the_figures_that_tau_bench_published():
    passes, trials = (4 * REAL["airline"]).astype(int), np.full(50, 4)
    assert [round(pass_all_k(passes, trials, k), 3) for k in (1, 2, 3, 4)] == [0.420, 0.273, 0.220, 0.200]
    assert pass_at_k(passes, trials, 4) == pytest.approx(36 / 50)
