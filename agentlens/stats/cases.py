"""Which cases broke, which are noise, and which need another pair of runs."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask, Outcomes, log_likelihood, ratio
from agentlens.stats.budget import CASES_ALPHA
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import FAILED, NOT_RUN, PASSED, UNSCORED, Observations

# The ways in which a case breaks: pass rate before, pass rate after, and the share of the bet on each.
_BEFORE, _AFTER, _SHARE = np.array([(0.99, 0.01, 0.4), (0.8, 0.03, 0.25), (0.97, 0.5, 0.25), (0.6, 0.05, 0.1)]).T
_SUSPECTS_SHARE = 0.75
"""Of the cases' error budget. The rest is spread over all cases, for a break that the screening missed."""
MASS_BREAK_FALSE_SHARE = 0.02

# These decide only when to stop paying for pairs.
MOST_PAIRS = 30
MOST_UNSCORED = 3
_DOUBT_PER_FALSE_SUSPECT = 14.0
_LEAST_DOUBT = 0.6
_LATE_SUSPECT_ODDS = 12.0


@dataclass
class CaseFindings:
    regressed: Mask
    undecided: Mask
    """Looks broken, on too little evidence."""
    run_again: Mask
    improved: Mask
    """Proven, to the same standard as `regressed`."""


def examine_cases(comparison: Comparison) -> CaseFindings:
    if comparison.base:
        return _from_pairs(comparison, comparison.base, comparison.screening)
    assert comparison.stored
    return _from_tallies(comparison, comparison.stored)


def lost_ground(baseline: Observations, candidate: Observations, rounds: int | None, screening: int | None) -> Mask:
    """Cases that did worse on the candidate, or passed before and could not be scored now."""
    before, after = ratio(*baseline.tally(rounds)), ratio(*candidate.tally(screening))
    lost: Mask = (np.nan_to_num(after) < before) & (candidate.outcomes(1)[:, 0] != NOT_RUN)
    return lost


def _from_pairs(comparison: Comparison, base: Observations, screening: int) -> CaseFindings:
    width = max(base.outcomes().shape[1], comparison.candidate.outcomes().shape[1], screening + 1)
    before, after = base.outcomes(width), comparison.candidate.outcomes(width)
    worse, better = (before == PASSED) & (after == FAILED), (before == FAILED) & (after == PASSED)
    suspect = lost_ground(base, comparison.candidate, screening, screening)
    findings = CaseFindings(comparison.nobody(), comparison.nobody(), comparison.nobody(), comparison.nobody())

    # A shard cannot see the others' cases, so it assumes the worst of them. What it settles then holds for the whole.
    unseen = comparison.facts.other_cases
    each_case = (1 - _SUSPECTS_SHARE) / (len(suspect) + unseen)
    rows = np.flatnonzero(better.sum(axis=1) > 3)  # No fewer pairs could prove a fix.
    findings.improved[rows] = each_case * _e_values(after[rows], before[rows]).max(axis=1) >= 1 / CASES_ALPHA

    rows = np.flatnonzero(suspect | worse.any(axis=1))
    before, after, worse, better, suspect = before[rows], after[rows], worse[rows], better[rows], suspect[rows]
    # Each case stakes its share of the budget. A suspect's larger stake rides only on pairs run after it was picked.
    stake = each_case * _e_values(before, after)
    fresh = _e_values(before[suspect, screening:], after[suspect, screening:])
    stake[suspect, screening:] += _SUSPECTS_SHARE / max(suspect.sum() + unseen, 1) * fresh
    regressed = stake.max(axis=1) >= 1 / CASES_ALPHA
    regressed[suspect] |= _mass_break(worse[suspect, screening:], better[suspect, screening:])

    pairs = ((before >= FAILED) & (after >= FAILED)).sum(axis=1)
    unscored = ((before == UNSCORED) | (after == UNSCORED)).sum(axis=1)
    odds = _odds_of_break(comparison, base, rows)
    # The more suspects that noise throws up, the sooner each is let go.
    doubt = max(_DOUBT_PER_FALSE_SUSPECT * suspect.sum() / (len(comparison.cases) + unseen), _LEAST_DOUBT)
    doubt = min(doubt, _LATE_SUSPECT_ODDS)
    plausible = np.where(suspect, (worse.sum(axis=1) == pairs) | (odds >= doubt), odds >= _LATE_SUSPECT_ODDS)
    undecided = plausible & ~regressed & (pairs < screening + MOST_PAIRS)
    findings.regressed[rows], findings.undecided[rows] = regressed, undecided
    findings.run_again[rows] = undecided & (unscored < screening + MOST_UNSCORED)
    if comparison.stored:  # The budget may have run out before the base was asked.
        never_asked = base.outcomes(1)[:, 0] == NOT_RUN
        findings.undecided |= (
            never_asked
            & ~comparison.candidate.replayed
            & lost_ground(comparison.stored, comparison.candidate, None, screening)
        )
    return findings


def _log_factors() -> Floats:
    """By outcome before, outcome after and way of breaking: the likelihood against that of one shared pass rate."""
    before, after = np.array([1 - _BEFORE, _BEFORE]), np.array([1 - _AFTER, _AFTER])
    shared = (before + after) / 2
    factors: Floats = np.log((before / shared)[:, None] * (after / shared)[None, :])
    return factors


_LOG_FACTORS = _log_factors()


def _e_values(before: Outcomes, after: Outcomes) -> Floats:
    """After each pair. Whatever an unchanged case's pass rate, this ever reaches x with a chance of at most 1/x."""
    scored = (before >= FAILED) & (after >= FAILED)
    factors = _LOG_FACTORS[np.maximum(before, 0), np.maximum(after, 0)] * scored[..., None]
    e_values: Floats = np.exp(np.minimum(factors.cumsum(axis=1), 100)) @ _SHARE
    return e_values


def _mass_break(worse: Mask, better: Mask) -> Mask:
    """When many suspects fail again together, they vouch for each other.

    Noise turns a fresh pair either way alike, so those that got better count the false ones among those that got worse.
    """
    unbroken_run = np.ones(len(worse), dtype=bool)
    for pair in range(worse.shape[1]):
        false = 1 + (unbroken_run & better[:, pair]).sum()
        unbroken_run &= worse[:, pair]
        if false <= MASS_BREAK_FALSE_SHARE * unbroken_run.sum():
            return unbroken_run
        if not unbroken_run.any():
            break
    return np.zeros(len(worse), dtype=bool)


_RATES = (np.arange(40) + 0.5) / 40


def _odds_of_break(comparison: Comparison, base: Observations, rows: Ints) -> Floats:
    """How much better a break explains a case's trials than any one pass rate on both sides."""
    before, after = np.array(base.tally())[:, rows], np.array(comparison.candidate.tally())[:, rows]
    if comparison.stored:
        before = before + np.array(comparison.stored.tally())[:, rows]

    def fit(tally: Ints, rates: Floats) -> Floats:
        passes, trials = tally[:, :, None]
        return log_likelihood(passes, trials - passes, rates)

    unchanged, broken = fit(before + after, _RATES), fit(before, _BEFORE) + fit(after, _AFTER)
    scale = unchanged.max(axis=1, keepdims=True)
    odds: Floats = np.exp(np.minimum(broken - scale, 100)) @ _SHARE / np.exp(unchanged - scale).mean(axis=1)
    return odds


def _from_tallies(comparison: Comparison, baseline: Observations) -> CaseFindings:
    """Where the baseline cannot be run again: Fisher's exact test, corrected for the number of cases."""
    tallies = np.column_stack((*baseline.tally(), *comparison.candidate.tally()))
    distinct, which = np.unique(tallies, axis=0, return_inverse=True)
    counts = np.bincount(which.ravel())

    def proven(columns: list[int]) -> Mask:
        chance, least = np.array([_fisher(*map(int, tally[columns])) for tally in distinct]).T
        # Tarone: cases that could never reach the bound need no share of the budget.
        tests = 1
        while (able := counts[least <= CASES_ALPHA / tests].sum()) > tests:
            tests = min(able, math.ceil(tests * 1.05))
        mask: Mask = (chance <= CASES_ALPHA / tests)[which.ravel()]
        return mask

    regressed = proven([0, 1, 2, 3])
    base_passes, base_trials, passes, trials = tallies.T
    collapsed = (base_passes == base_trials) & (passes == 0) & ~comparison.among(comparison.known_flaky)
    undecided = (base_passes > 0) & (collapsed | (trials == 0)) & ~regressed
    # The candidate alone can still show that such a case is flaky.
    run_again = undecided & (comparison.candidate.depth() < comparison.screening + 4) & comparison.is_adaptive
    return CaseFindings(regressed, undecided, run_again, improved=proven([2, 3, 0, 1]))


@lru_cache(maxsize=4096)
def _fisher(base_passes: int, base_trials: int, passes: int, trials: int) -> tuple[float, float]:
    """The chance that so many of the passes fall on the baseline, and the least that these totals allow."""
    total = base_passes + passes
    ways = [
        math.comb(base_trials, k) * math.comb(trials, total - k)
        for k in range(base_passes, min(base_trials, total) + 1)
    ]
    all_ways = math.comb(base_trials + trials, total)
    return sum(ways) / all_ways, ways[-1] / all_ways
