"""Which cases broke, which are noise, and which need another pair of runs."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from agentlens.stats.arrays import Floats, Ints, Mask, Outcomes, log_likelihood, ratio
from agentlens.stats.budget import CASES_ALPHA
from agentlens.stats.causes import newly_failing_pairs
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import ERROR, FAILED, NOT_RUN, PASSED, UNSCORED, Observations
from agentlens.stats.tallies import noise_explains, proven_worse

# The ways in which a case breaks: pass rate before, pass rate after, and the share of the bet on each.
_BEFORE, _AFTER, _SHARE = np.array([(0.99, 0.01, 0.4), (0.8, 0.03, 0.25), (0.97, 0.5, 0.25), (0.6, 0.05, 0.1)]).T
_SUSPECTS_SHARE = 0.75
"""Of the cases' error budget. The rest is spread over all cases, for a break that the screening missed."""
MASS_BREAK_FALSE_SHARE = 0.02
_LEAST_MASS_BREAK = 5
_LEAST_TURNS = 12
"""Noise turns so many pairs one way, and none the other, once in 4,096 times."""

# These decide only when to stop paying for pairs.
MOST_PAIRS, MOST_PAIRS_AFTER_MEMORY = 30, 45
MOST_SPOILED = 3
_DOUBT_PER_FALSE_SUSPECT = 14.0
_LEAST_DOUBT = 0.6
_DOUBT_IF_NEVER_PASSED = 0.7
_LATE_SUSPECT_ODDS = 12.0
_MEMORY_IS_WRONG = 0.05


@dataclass
class CaseFindings:
    regressed: Mask
    undecided: Mask
    """Looks broken, on too little evidence."""
    doubtful: Mask
    """Those of the undecided that noise or an outage explains as well, so that they cannot block."""
    run_again: Mask
    improved: Mask
    """Proven, to the same standard as `regressed`."""

    @classmethod
    def none(cls, comparison: Comparison) -> "CaseFindings":
        return cls(*(comparison.nobody() for _ in fields(cls)))


class _Suspicions(NamedTuple):
    """A row for each thing that may have broken: a case, or one of its checks."""

    case: Ints
    before: Outcomes
    after: Outcomes
    start: Ints
    """The first pair that had no part in raising the suspicion."""
    share: Floats
    """Of its case's stake."""


def examine_cases(comparison: Comparison) -> CaseFindings:
    if comparison.base:
        return _from_pairs(comparison, comparison.base, comparison.screening)
    return _from_tallies(comparison, comparison.stored) if comparison.stored else CaseFindings.none(comparison)


def lost_ground(baseline: Observations, candidate: Observations, rounds: int | None, screening: int | None) -> Mask:
    """Cases that did worse on the candidate, or passed before and could not be scored now."""
    before, after = ratio(*baseline.tally(rounds)), ratio(*candidate.tally(screening))
    lost: Mask = (np.nan_to_num(after) < before) & (candidate.outcomes(1)[:, 0] != NOT_RUN)
    return lost


def gained_ground(comparison: Comparison) -> Mask:
    """Cases whose screening did better on the candidate than on the base."""
    assert comparison.base
    before, after = (ratio(*side.tally(comparison.screening)) for side in (comparison.base, comparison.candidate))
    gained: Mask = after > before
    return gained


def lost_checks(
    baseline: Observations, candidate: Observations, rounds: int | None, screening: int | None
) -> dict[int, list[str]]:
    """By case, the checks that failed more often on the candidate."""
    passes, trials = candidate.tally(screening)
    lost, may_have_lost = {}, ((baseline.tally(rounds)[1] > 0) & (passes < trials)).tolist()
    for case in (case for case in candidate.failures if may_have_lost[case]):
        before, after = baseline.failure_shares(case, rounds), candidate.failure_shares(case, screening)
        if checks := sorted(check for check, share in after.items() if share > before.get(check, before.get(ERROR, 0))):
            lost[case] = checks
    return lost


def failed_screening(comparison: Comparison) -> Mask:
    """Cases that ran on both sides, and passed on neither."""
    failed = ~comparison.nobody()
    for side in (comparison.base, comparison.candidate):
        assert side
        outcomes = side.outcomes(comparison.screening)
        failed &= ((outcomes == FAILED) | (outcomes == UNSCORED)).all(axis=1)
    return failed


def _suspects_at_once(comparison: Comparison, base: Observations) -> Mask:
    lost = lost_ground(base, comparison.candidate, comparison.screening, comparison.screening)
    return lost | (screened.suspects & (base.depth() > 0)) if (screened := comparison.screened()) else lost


def _suspicions(comparison: Comparison, base: Observations, width: int, at_once: Mask) -> _Suspicions:
    candidate, screening = comparison.candidate, comparison.screening
    before, after = base.outcomes(width), candidate.outcomes(width)
    checks = lost_checks(base, candidate, screening, screening)
    has_checks = comparison.nobody()
    has_checks[list(checks)] = True
    on_second_look = failed_screening(comparison) & ~has_checks & ~at_once & (before[:, screening] == PASSED)
    on_second_look &= np.isin(after[:, screening], (FAILED, UNSCORED))
    cases = np.flatnonzero(at_once | on_second_look)
    rows = [(case, check) for case, names in checks.items() for check in names]
    of_checks = np.array([case for case, _ in rows], dtype=np.int64)
    # A case that is suspect as a whole keeps half its stake for that, and its checks share the rest.
    check_shares = np.array([1 / len(checks[case]) for case, _ in rows]) / (1 + at_once[of_checks])

    def outcomes(side: Observations) -> Outcomes:
        by_check = np.array([side.check_outcomes(case, check, width) for case, check in rows], dtype=np.int8)
        return np.vstack((side.outcomes(width)[cases], by_check.reshape(-1, width)))

    case = np.concatenate((cases, of_checks))
    share = np.concatenate((1 / (1 + has_checks[cases]), check_shares))
    return _Suspicions(case, outcomes(base), outcomes(candidate), screening + on_second_look[case], share)


def _from_pairs(comparison: Comparison, base: Observations, screening: int) -> CaseFindings:
    candidate, findings = comparison.candidate, CaseFindings.none(comparison)
    width = max(base.outcomes().shape[1], candidate.outcomes().shape[1], screening + 1)
    before, after = base.outcomes(width), candidate.outcomes(width)
    worse, better = (before == PASSED) & (after == FAILED), (before == FAILED) & (after == PASSED)
    at_once = _suspects_at_once(comparison, base)
    suspicions, suspect = _suspicions(comparison, base, width, at_once), comparison.nobody()
    suspect[suspicions.case] = True

    # A shard cannot see the others' cases, so it assumes the worst of them. What it settles then holds for the whole.
    unseen, needed = comparison.facts.other_cases, 1 / (comparison.error_share * CASES_ALPHA)
    each_case = (1 - _SUSPECTS_SHARE) / (len(suspect) + unseen)
    rows = np.flatnonzero(better.sum(axis=1) > 3)  # No fewer pairs could prove a fix.
    findings.improved[rows] = each_case * e_values(after[rows], before[rows]).max(axis=1) >= needed
    gained = gained_ground(comparison)
    findings.improved[gained] |= _mass_break(after[gained, screening:], before[gained, screening:])

    # Each case stakes its share of the budget. A suspect's larger stake rides only on pairs run after it was picked.
    rows = np.flatnonzero(suspect | worse.any(axis=1))
    stake = each_case * e_values(before[rows], after[rows])
    is_fresh = np.arange(width) >= suspicions.start[:, None]
    fresh = e_values(np.where(is_fresh, suspicions.before, NOT_RUN), suspicions.after) * suspicions.share[:, None]
    np.add.at(stake, np.searchsorted(rows, suspicions.case), _SUSPECTS_SHARE / max(suspect.sum() + unseen, 1) * fresh)
    findings.regressed[rows] = stake.max(axis=1) >= needed
    findings.regressed[at_once] |= _mass_break(before[at_once, screening:], after[at_once, screening:])

    # Pairs that an outage spoiled clear no suspect.
    spoiled = (before == UNSCORED) | (after == UNSCORED) | newly_failing_pairs(comparison, suspect, width)
    plausible = _still_plausible(comparison, suspicions, spoiled, at_once.sum() / (len(suspect) + unseen))
    late = rows[~suspect[rows]]
    plausible[late] = _odds_of_break(comparison, late, before[late], after[late]) >= _LATE_SUSPECT_ODDS
    plausible |= failed_screening(comparison) & (base.tally()[1] == 0) & (candidate.tally()[1] > 0)
    pairs = ((before >= FAILED) & (after >= FAILED)).sum(axis=1)
    findings.undecided = (
        plausible
        & ~findings.regressed
        & (pairs < screening + (MOST_PAIRS_AFTER_MEMORY if comparison.memory else MOST_PAIRS))
    )
    findings.run_again = findings.undecided & (spoiled.sum(axis=1) < screening + MOST_SPOILED)
    if screened := comparison.screened():  # The budget may have run out before the base was asked.
        findings.undecided |= (before[:, 0] == NOT_RUN) & (screened.suspects | screened.to_pursue())
    if findings.undecided.any():
        tallies = np.column_stack((*comparison.baseline_tally(), *candidate.tally()))
        is_clean = (tallies[:, 0] == tallies[:, 1]) & (tallies[:, 2] == 0) & ~spoiled.any(axis=1)
        is_noise = noise_explains(findings.undecided, tallies, comparison.error_share)
        findings.doubtful = findings.undecided & (~is_clean | is_noise)
    return findings


def _still_plausible(comparison: Comparison, suspicions: _Suspicions, spoiled: Mask, suspect_share: float) -> Mask:
    """The suspects that another pair is worth paying for."""
    if not len(suspicions.case):
        return comparison.nobody()
    before, after = (np.where(spoiled[suspicions.case], NOT_RUN, side) for side in suspicions[1:3])
    on_second_look = suspicions.start > comparison.screening
    counts = np.arange(before.shape[1]) >= (on_second_look * comparison.screening)[:, None]
    is_contradicted = counts & (before >= FAILED) & (after >= FAILED) & ((before == FAILED) | (after == PASSED))
    # The more suspects that noise throws up, the sooner each is let go.
    doubt = min(max(_DOUBT_PER_FALSE_SUSPECT * suspect_share, _LEAST_DOUBT), _LATE_SUSPECT_ODDS)
    needed = np.where((after == PASSED).any(axis=1), doubt, _DOUBT_IF_NEVER_PASSED * min(doubt, 1))
    holds = ~is_contradicted.any(axis=1) | (_odds_of_break(comparison, suspicions.case, before, after) >= needed)
    plausible = comparison.nobody()
    plausible[suspicions.case[holds]] = True
    return plausible


def _log_factors() -> Floats:
    """By outcome before, outcome after and way of breaking: the likelihood against that of one shared pass rate."""
    before, after = np.array([1 - _BEFORE, _BEFORE]), np.array([1 - _AFTER, _AFTER])
    shared = (before + after) / 2
    factors: Floats = np.log((before / shared)[:, None] * (after / shared)[None, :])
    return factors


_LOG_FACTORS = _log_factors()


def e_values(before: Outcomes, after: Outcomes) -> Floats:
    """After each pair. Whatever an unchanged case's pass rate, this ever reaches x with a chance of at most 1/x."""
    scored = (before >= FAILED) & (after >= FAILED)
    factors = _LOG_FACTORS[np.maximum(before, 0), np.maximum(after, 0)] * scored[..., None]
    evidence: Floats = np.exp(np.minimum(factors.cumsum(axis=1), 100)) @ _SHARE
    return evidence


def _mass_break(before: Outcomes, after: Outcomes) -> Mask:
    """When many suspects fail again together, they vouch for each other.

    Noise turns a fresh pair either way alike, so those that got better count the false ones among those that got worse.
    """
    worse, better = (before == PASSED) & (after == FAILED), (before == FAILED) & (after == PASSED)
    unbroken_run = np.ones(len(worse), dtype=bool)
    for pair in range(worse.shape[1]):
        false = (unbroken_run & better[:, pair]).sum()
        unbroken_run &= worse[:, pair]
        # One more than were seen guards a small count, unless the same cases have turned again.
        turns = unbroken_run.sum() * (1 if better[:, : pair + 1].any() else pair + 1)
        is_repeated = pair > 0 and turns >= _LEAST_TURNS and unbroken_run.sum() >= _LEAST_MASS_BREAK
        if false + (not is_repeated) <= MASS_BREAK_FALSE_SHARE * unbroken_run.sum():
            # A flaky case that has broken too may have lost a pair to a failure of the base.
            late, mirrored = (
                (turned[:, : pair + 2].sum(axis=1) > max(pair, 1)) & ~(loser[:, : pair + 2] == PASSED).any(axis=1)
                for turned, loser in ((worse, after), (better, before))
            )
            return unbroken_run | late if mirrored.sum() <= MASS_BREAK_FALSE_SHARE * late.sum() else unbroken_run
        if not unbroken_run.any():
            break
    return np.zeros(len(worse), dtype=bool)


_RATES = (np.arange(40) + 0.5) / 40


def _odds_of_break(comparison: Comparison, cases: Ints, *outcomes: Outcomes) -> Floats:
    """How much better a break explains the outcomes before and after than any one pass rate on both sides."""
    if not len(cases):
        return np.zeros(0)
    before, after = (np.array([(side == PASSED).sum(axis=1), (side >= FAILED).sum(axis=1)]) for side in outcomes)
    remembered = np.zeros_like(before)
    if comparison.memory and comparison.solo and (screened := comparison.screened()):
        remembered = np.array(comparison.memory.latest.tally())[:, cases]
        after = after + np.array(comparison.solo.tally())[:, cases] * screened.suspects[cases]

    def fit(tally: Ints, rates: Floats) -> Floats:
        passes, trials = tally[:, :, None]
        return log_likelihood(passes, trials - passes, rates)

    def mean(fits: Floats, weights: Floats) -> Floats:
        scale = fits.max(axis=1)
        means: Floats = scale + np.log(np.exp(fits - scale[:, None]) @ weights)
        return means

    evenly = np.full(len(_RATES), 1 / len(_RATES))
    unchanged = mean(fit(remembered + before + after, _RATES), evenly)
    if comparison.memory:  # The provider may have drifted since, or the base itself has broken the case.
        drifted = mean(fit(remembered, _RATES), evenly) + mean(fit(before + after, _RATES), evenly)
        unchanged = np.logaddexp(unchanged, drifted + np.log(_MEMORY_IS_WRONG))
    broken = mean(fit(remembered + before, _BEFORE) + fit(after, _AFTER), _SHARE)
    odds: Floats = np.exp(np.minimum(broken - unchanged, 100))
    return odds


def _from_tallies(comparison: Comparison, baseline: Observations) -> CaseFindings:
    """Where the baseline cannot be run again."""
    candidate = comparison.candidate
    tallies = np.column_stack((*baseline.tally(), *candidate.tally()))
    for case, checks in lost_checks(baseline, candidate, None, None).items():
        if tallies[case, 0] < tallies[case, 1]:  # A check that never failed before says more than such a case does.
            before, after = baseline.failure_shares(case, None), candidate.failure_shares(case, None)
            if ERROR not in before and any(after[check] == 1 and check not in before for check in checks):
                tallies[case, 0] = tallies[case, 1]
    share = comparison.error_share
    regressed = proven_worse(tallies, share)
    base_passes, base_trials, passes, trials = tallies.T
    flipped = (base_passes > 0) & (base_passes == base_trials) & (passes == 0) & (trials > 0)
    undecided = (flipped & ~comparison.among(comparison.known_flaky)) | ((base_passes > 0) & (trials == 0))
    undecided &= ~regressed
    doubtful = undecided & ((trials == 0) | (bool(undecided.any()) and noise_explains(flipped, tallies, share)))
    # The candidate alone can still show that such a case is flaky.
    run_again = undecided & (candidate.depth() < comparison.screening + 4) & comparison.is_adaptive
    return CaseFindings(
        regressed, undecided, doubtful, run_again, improved=proven_worse(tallies[:, [2, 3, 0, 1]], share)
    )
