import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from verdicts import paired, trial

from agentlens.core.gates import Gates
from agentlens.core.records import CaseRecord
from agentlens.stats import budget, cases, tallies
from agentlens.stats.comparison import Means
from agentlens.stats.intervals import Units, bounded_interval, p95_interval, skewed_interval
from agentlens.stats.metrics import _normal_score, examine_metrics
from agentlens.stats.power import likely_rates
from agentlens.verdict.metric_rows import pass_all_k
from benchmarks.pull_requests import check

rates = st.sampled_from([0, 0.2, 0.5, 0.9, 1])


@given(st.lists(st.tuples(rates, rates), min_size=1, max_size=30), st.integers(0, 3), st.sampled_from([0.5, 1, 2]))
def test_every_check_ends_with_every_suspect_decided_and_consistent_intervals(changes, stored, dearer):
    verdict = check(np.random.default_rng(0), *np.array(changes, dtype=float).T, stored=stored, dearer=dearer).verdict
    assert "unconfirmed" not in {case.status for case in verdict.cases}
    for (before, after), case in zip(changes, verdict.cases, strict=True):
        assert case.status == "regressed" or (before, after) != (1, 0)
    for row in (*verdict.metrics, *verdict.cases):
        if row.ci_low is not None:
            assert row.ci_low - 1e-9 <= row.delta <= row.ci_high + 1e-9
    for row in verdict.metrics:
        if row.status == "regression":
            assert row.ci_high < 0 if row.better == "higher" else row.ci_low > 0


@given(st.lists(st.tuples(st.floats(0, 1e9), st.floats(0, 1e9)), min_size=3, max_size=12))
def test_a_skewed_interval_is_finite_whatever_the_data(pairs):
    units = Units(*np.array(pairs).T, np.ones(len(pairs), dtype=int))
    low, high = skewed_interval(units)
    assert np.isfinite([low, high]).all() and low <= units.delta <= high


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.5, 0.8, 0.99])
def test_evidence_against_an_unchanged_case_is_worth_at_most_one_on_average(rate):
    outcomes = np.array(list(itertools.product([0, 1], repeat=10)), dtype=np.int8)
    chances = np.where(outcomes, rate, 1 - rate).prod(axis=1)
    assert chances @ cases.e_values(outcomes[:, :5], outcomes[:, 5:])[:, -1] <= 1 + 1e-9


def test_the_bounds_spend_their_share_over_all_looks():
    looks = np.arange(1, budget.LOOKS + 1)
    scores = np.random.default_rng(0).normal(size=(200_000, budget.LOOKS)).cumsum(axis=1) / np.sqrt(looks)
    crossed = (scores > [budget.z_needed(0.03, look) for look in looks]).any(axis=1)
    assert crossed.mean() == pytest.approx(0.03, abs=0.0015)


def test_cases_of_a_group_count_as_one():
    def pass_rate(group):
        records = [CaseRecord(str(number), group=group(number)) for number in range(100)]
        comparison = paired(records, trial, lambda case, at: trial(case, at, int(case) >= 10), Gates(), repetitions=1)
        return examine_metrics(Means(comparison))[0]

    assert pass_rate(lambda number: None).regressed
    together = pass_rate(lambda number: str(number // 10))
    assert not together.regressed and together.interval.high > 0


def test_the_normal_limit_takes_over_smoothly():
    before, after = np.random.default_rng(0).random((2, 401))
    drawn, limit = (bounded_interval(Units(before[:n], after[:n], np.ones(n, dtype=int))) for n in (400, 401))
    assert drawn == pytest.approx(limit, abs=0.005)


def test_the_p95_interval_covers():
    generator, everyone, case = np.random.default_rng(0), np.ones(150, dtype=bool), np.arange(150)
    truth = 0.5 * np.exp(0.5 * 1.6449)
    samples = generator.lognormal(0, 0.5, (200, 2, 150))
    found = [p95_interval((case, before), (case, 1.5 * after), everyone) for before, after in samples]
    assert np.mean([low <= truth <= high for low, high in found]) >= 0.91


def test_likely_rates_show_the_true_noise():
    passes = np.random.default_rng(0).binomial(3, 0.7, 5000)
    pulled = likely_rates(passes, np.full(5000, 3))
    assert np.mean(pulled * (1 - pulled)) == pytest.approx(0.21, abs=0.01)


@given(st.integers(1, 12), st.integers(1, 12), st.data())
def test_fishers_test_is_scipys(base_trials, trials, data):
    base_passes, passes = data.draw(st.integers(0, base_trials)), data.draw(st.integers(0, trials))
    table = [[base_passes, base_trials - base_passes], [passes, trials - passes]]
    exact = stats.fisher_exact(table, alternative="greater").pvalue
    assert tallies._fisher(base_passes, base_trials, passes, trials)[0] == pytest.approx(exact)


@given(st.floats(-4, 4), st.floats(3, 500))
def test_the_normal_score_has_the_tail_of_scipys_t(t, freedom):
    assert _normal_score(t, freedom) == pytest.approx(stats.norm.ppf(stats.t.cdf(t, freedom)), abs=0.03)


def test_the_bounds_spend_what_scipys_joint_normal_says():
    looks = np.arange(1, budget.LOOKS + 1)
    correlation = np.sqrt(np.minimum.outer(looks, looks) / np.maximum.outer(looks, looks))
    held = stats.multivariate_normal(cov=correlation, seed=0).cdf([budget.z_needed(0.01, look) for look in looks])
    assert 1 - held == pytest.approx(0.01, abs=0.0003)


@given(st.integers(1, 10), st.data())
def test_pass_all_k_is_scipys_hypergeometric(trials, data):
    passes, k = data.draw(st.integers(0, trials)), data.draw(st.integers(1, trials))
    assert pass_all_k(np.array([passes]), np.array([trials]), k) == pytest.approx(
        stats.hypergeom.pmf(k, trials, passes, k)
    )
