"""Which trials to run next: screen every case, confirm the suspects, and extend while the suite's answer is open.

The tests hold whenever the planner stops, so it is free to spend runs only where they may change the verdict.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from agentlens.core.records import Mode
from agentlens.stats.arrays import Ints, Mask
from agentlens.stats.budget import LOOKS
from agentlens.stats.cases import examine_cases, lost_checks, lost_ground
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.controls import MOST_ALONE, contradicts_stored, controls_to_run, second_looks, spread
from agentlens.stats.metrics import Finding, examine_metrics
from agentlens.stats.observations import PASSED, Observations

_WORTH_RUNNING_THE_BASE_Z = 2.2
_MOST_ROUNDS_AGAINST_STORED = 3
"""Further rounds of the candidate alone would not shrink the stored trials' share of the noise."""


class Step(NamedTuple):
    """Bring each case up to this many repetitions on each side. A trial already run for any purpose counts."""

    purpose: Literal["screen", "look", "confirm", "extend", "control"]
    base: Ints
    candidate: Ints
    alone: Mask | None = None
    """The cases whose trials must each have the machine to themselves."""


def plan(comparison: Comparison) -> Iterator[Step]:
    """Add each step's trials to `comparison` before asking for the next."""
    screening, base = comparison.screening, comparison.base
    everyone = np.ones(comparison.candidate.cases, dtype=np.int64)
    yield Step("screen", everyone * screening * (comparison.mode is Mode.PAIRED), everyone * screening)
    if comparison.stored and comparison.mode is Mode.SCREENED:
        # The stored trials only say where to look: the real base decides what this change is blamed for.
        yield Step("confirm", _to_ask_the_base(comparison, comparison.stored) * screening, everyone * 0)
    alone = comparison.nobody()
    if base and not comparison.candidate.has_too_many_unscored(screening, comparison.facts.other_cases):
        # Only a pass of the base could make such a case a suspect, so the candidate waits for one.
        looks = second_looks(comparison)
        alone = spread(looks, MOST_ALONE)
        for batch in (alone, looks):
            yield Step("look", batch * (screening + 1), everyone * 0, alone)
        passed = looks & (base.outcomes(screening + 1)[:, screening] == PASSED)
        yield Step("look", everyone * 0, passed * (screening + 1), alone)
        alone &= passed
    while comparison.is_adaptive:
        cases = examine_cases(comparison)
        again = cases.run_again & comparison.counted
        is_settled = comparison.one_break_blocks and (cases.regressed & comparison.counted).any()
        if again.any():
            depth = np.minimum(comparison.candidate.depth(), (base or comparison.candidate).depth())
            yield Step("confirm", again * (depth + 1) * bool(base), again * (depth + 1), alone)
        elif is_settled and not _is_drift_possible(comparison):
            return
        elif not comparison.candidate.experiment.shard and (step := _extension(comparison, broken=cases.regressed)):
            yield Step("extend", everyone * step[0], everyone * step[1])
        else:
            break
    while base and (controls := controls_to_run(comparison)).any():
        yield Step("control", controls * (base.depth() + 1), everyone * 0)


def _to_ask_the_base(comparison: Comparison, stored: Observations) -> Mask:
    candidate, screening = comparison.candidate, comparison.screening
    if contradicts_stored(comparison):
        return ~comparison.nobody()
    worse = lost_ground(stored, candidate, None, screening)
    for case, checks in lost_checks(stored, candidate, None, screening).items():
        worse[case] |= not stored.failure_shares(case, None).keys() >= set(checks)  # One that never failed before.
    passes, trials = candidate.tally(screening)
    worse |= comparison.stored_is_stale & (passes < trials)
    # A trial that replayed the stored one's answers, with the same result, is that trial over again.
    repeated = (candidate.outcomes(screening) == stored.outcomes(screening)).all(axis=1)
    worse &= ~(candidate.replayed & repeated & (not comparison.stored_is_stale))
    # One stored failure excuses nothing, and nor do stored errors.
    unproven: Mask = ((stored.tally()[1] < 2) | ~stored.answered) & (passes < trials)
    return worse | unproven


def _is_drift_possible(comparison: Comparison) -> bool:
    """A regression against stored trials is never reported while the real base could be asked."""
    if comparison.mode is not Mode.SCREENED or comparison.is_live():
        return False
    return any(found.regressed for found in examine_metrics(Means(comparison)))


def _extension(comparison: Comparison, broken: Mask) -> tuple[int, int] | None:
    """The rounds that the base and the candidate should have, if more than now."""
    means = Means(comparison)
    assert means.rounds and means.look

    def relevant(leaving_out: Mask | None) -> list[Finding]:
        return [found for found in examine_metrics(means, leaving_out) if not comparison.accepts(found.metric)]

    findings = relevant(None)
    against_stored = not comparison.is_live()
    if against_stored and comparison.base and any(found.regressed for found in findings):
        return means.rounds, means.rounds
    if any(found.regressed for found in findings):
        return None
    if broken.any():  # A fall that the broken cases explain needs no further rounds.
        findings = relevant(broken)
    leaning = [found for found in findings if found.deserves_another_round() or found.regressed]
    if not leaning or means.look >= LOOKS:
        return None
    if not against_stored:
        return means.rounds + 1, means.rounds + 1
    if means.look < _MOST_ROUNDS_AGAINST_STORED:
        return 0, means.rounds + 1
    if comparison.base and any(found.z > _WORTH_RUNNING_THE_BASE_Z for found in leaning):
        return means.rounds, means.rounds
    return None
