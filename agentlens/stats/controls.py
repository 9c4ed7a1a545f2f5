"""Checks on the run itself: do trials get in each other's way, did all stop working, is the stored baseline sound?"""

import numpy as np

from agentlens.stats.arrays import Ints, Mask
from agentlens.stats.cases import failed_screening
from agentlens.stats.causes import causes_of, never_passing
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import FAILED, NOT_RUN, PASSED, UNSCORED
from agentlens.stats.tallies import binomial

MOST_ALONE = 20
"""Of the cases that get a second look. More would not say more about interference, and each takes its own turn."""
_SURPRISE = 0.01
_LEAST_CASES = 3
_MOST_CONTROLS = 8
_TRIES, _TRIES_IF_NOISY = 4, 10


def spread(cases: Mask, most: int) -> Mask:
    """At most so many of the cases, evenly through the suite."""
    indexes, chosen = np.flatnonzero(cases), np.zeros_like(cases)
    chosen[indexes[np.linspace(0, len(indexes) - 1, min(most, len(indexes))).astype(int)]] = True
    return chosen


def second_looks(comparison: Comparison) -> Mask:
    looks = failed_screening(comparison) & comparison.counted
    if (memory := comparison.memory) and (screened := comparison.screened()) and not contradicts_stored(comparison):
        # A case that is known to pass at most now and then has had its looks, and so has one that only repeated.
        is_thin = (memory.tally[1] < 2) | ~memory.latest.answered
        looks &= is_thin | (((memory.rates > 0.4) | ~memory.is_current) & ~screened.is_untouched)
    return looks


def pass_only_alone(comparison: Comparison) -> bool:
    """Whether cases that failed on both sides passed their second look more often than chance allows."""
    assert comparison.base
    screening = comparison.screening
    looks = comparison.base.outcomes(screening + 1)[spread(second_looks(comparison), MOST_ALONE), screening]
    passes, trials = (comparison.base if comparison.is_live() else comparison.candidate).tally(screening)
    return _exceeds((looks == PASSED).sum(), (looks >= FAILED).sum(), (passes.sum() + 1) / (trials.sum() + 2))


def contradicts_stored(comparison: Comparison) -> bool:
    """Whether the candidate passes most of what the stored baseline always failed, and far more than noise would."""
    if screened := comparison.screened():
        return screened.contradicts_memory
    assert comparison.stored
    (stored_passes, stored_trials), (passes, trials) = comparison.stored.tally(), comparison.candidate.tally(1)
    failed = (stored_passes == 0) & (stored_trials > 0) & (trials > 0)
    rate = (stored_passes.sum() + 1) / (stored_trials.sum() + 2)
    return 2 * passes[failed].sum() > failed.sum() and _exceeds(passes[failed].sum(), failed.sum(), rate)


def _exceeds(passes: int, trials: int, rate: float) -> bool:
    return bool(passes >= _LEAST_CASES and binomial(int(trials), rate)[passes:].sum() < _SURPRISE)


def _controls(comparison: Comparison) -> tuple[Mask, Ints, Mask]:
    """The cases that never failed before, how often the base has run each as a control, and which of those passed."""
    base, candidate = comparison.base, comparison.candidate
    assert base
    width = max(base.outcomes().shape[1], candidate.outcomes().shape[1])
    before, after = base.outcomes(width), candidate.outcomes(width)
    is_control = (before != NOT_RUN) & ((after == NOT_RUN) | (not comparison.is_live()))
    steady = ((before == PASSED) | (before == NOT_RUN) | is_control).all(axis=1) & comparison.counted
    steady &= (after[:, 0] == PASSED) & ((after == PASSED) | (after == NOT_RUN)).all(axis=1)
    if comparison.stored and not comparison.is_live():
        steady &= comparison.stored.tally()[0] > 0
    return steady, is_control.sum(axis=1) * steady, (is_control & (before == PASSED)).any(axis=1)


def controls_to_run(comparison: Comparison) -> Mask:
    """A case that fails on both sides may be hard, or a service may have stopped. One that used to pass tells which."""
    candidate, chosen = comparison.candidate, comparison.nobody()
    if not _left_failing(comparison).any():
        return chosen
    steady, runs, recovered = _controls(comparison)
    steady = calling if (calling := steady & candidate.called_model).any() else steady
    passes, trials = candidate.tally()
    tries = _TRIES_IF_NOISY if ((passes > 0) & (passes < trials)).any() else _TRIES
    if _has_breakdown(comparison):  # What stopped may be a backend that only some cases use.
        return spread(steady, _MOST_CONTROLS) & ~recovered & (runs < tries)
    if steady.any() and not recovered.any() and runs.sum() < tries:
        chosen[max(np.flatnonzero(steady), key=lambda case: (-runs[case], passes[case], case))] = True
    return chosen


def stopped_working(comparison: Comparison) -> Mask:
    """Controls that passed at first, and then failed on the base every time."""
    if not (comparison.base and _left_failing(comparison).any()):
        return comparison.nobody()
    _, runs, recovered = _controls(comparison)
    if _has_breakdown(comparison):
        return (runs >= _TRIES) & ~recovered
    return (runs > 0) & (runs.sum() >= _TRIES and not recovered.any())


def _left_failing(comparison: Comparison) -> Mask:
    """Cases that the candidate never passed, and that only a failure of the base's latest trial excuses."""
    base = comparison.base
    assert base
    latest = base.outcomes()[np.arange(base.cases), np.maximum(base.depth() - 1, 0)]
    failing: Mask = np.isin(latest, (FAILED, UNSCORED)) & (comparison.candidate.tally()[0] == 0) & comparison.counted
    failing &= ~base.replayed
    return failing


def _has_breakdown(comparison: Comparison) -> bool:
    return any(cause.is_breakdown for cause in causes_of(comparison, never_passing(comparison)))
