"""Which trials to run next: screen every case, confirm the suspects, and extend while the suite's answer is open.

The tests hold whenever the planner stops, so it is free to spend runs only where they may change the verdict.
"""

from collections.abc import Iterator
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from agentlens.core.gates import CASE_COUNTERS, Acceptance
from agentlens.core.records import Mode
from agentlens.stats.arrays import Ints, Mask
from agentlens.stats.budget import LOOKS, MOST_LOOKS
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.controls import MOST_ALONE, controls_to_run, second_looks, spread
from agentlens.stats.fixes import fixes_to_pursue
from agentlens.stats.metrics import Finding, examine_metrics
from agentlens.stats.observations import PASSED

_WORTH_RUNNING_THE_BASE_Z = 2.8
_MOST_ROUNDS_AGAINST_STORED = 3
"""Further rounds of the candidate alone would not shrink the stored trials' share of the noise."""


class Step(NamedTuple):
    """Bring each case up to this many repetitions on each side. A trial already run for any purpose counts."""

    purpose: Literal["screen", "solo", "look", "confirm", "extend", "control"]
    """In a `solo` step, the candidate's repetitions are those of `Comparison.solo`."""
    base: Ints
    candidate: Ints
    alone: Mask | None = None
    """The cases whose trials must each have the machine to themselves."""

    @property
    def may_replay(self) -> bool:
        return self.purpose in ("screen", "solo")


def plan(comparison: Comparison) -> Iterator[Step]:
    """Add each step's trials to `comparison` before asking for the next."""
    screening, base = comparison.screening, comparison.base
    everyone = np.ones(comparison.candidate.cases, dtype=np.int64)
    yield Step("screen", everyone * screening * (comparison.mode is Mode.PAIRED), everyone * screening)
    is_scored = not comparison.candidate.has_too_many_unscored(screening, comparison.facts.other_cases)
    yield from _against_memory(comparison, is_scored)
    screened, alone = comparison.screened(), comparison.nobody()
    # An earlier check of the same code has taken its looks, before any late first pairs could suggest more.
    if base and is_scored and not comparison.facts.copied_from:
        # Only a pass of the base could make such a case a suspect, so the candidate waits for one.
        looks = second_looks(comparison)
        alone = spread(looks, MOST_ALONE)
        for batch in (alone, looks):
            yield Step("look", batch * (screening + 1), everyone * 0, alone)
        passed = looks & (base.outcomes(screening + 1)[:, screening] == PASSED)
        suspects = looks & screened.suspects if screened else passed
        yield Step("look", everyone * 0, (passed | suspects) * (screening + 1), alone)
        alone &= passed
    while comparison.is_adaptive:
        yield from _settle(comparison, alone)
        while (hopeful := fixes_to_pursue(comparison)).any():
            yield _another_pair(comparison, hopeful, alone)
        if not (accepted := _if_trade_is_accepted(comparison)):
            break
        # Run now what the check after `accept` would: that one is then free, and no fall hides behind the trade.
        trials = _trials(comparison)
        yield from _against_memory(accepted, is_scored)
        yield from _settle(accepted, alone)
        if _trials(comparison) == trials:
            break
    while base and (controls := controls_to_run(comparison)).any():
        yield Step("control", controls * (base.depth() + 1), everyone * 0)


def _settle(comparison: Comparison, alone: Mask) -> Iterator[Step]:
    """Until no case and no metric that could change the verdict is open."""
    everyone = np.ones(comparison.candidate.cases, dtype=np.int64)
    while True:
        cases = examine_cases(comparison)
        again = cases.run_again & comparison.counted
        is_settled = comparison.one_break_blocks and bool((cases.regressed & comparison.counted).any())
        if again.any():
            yield _another_pair(comparison, again, alone)
        elif comparison.memory and not comparison.is_live():
            if not _needs_every_pair(comparison, cases.regressed, is_settled):
                return
            yield from first_pairs(comparison, ~comparison.nobody())
        elif is_settled or comparison.candidate.experiment.shard:
            return
        elif rounds := _extension(comparison, broken=cases.regressed):
            yield Step("extend", everyone * rounds * bool(comparison.base), everyone * rounds)
        else:
            return


def _another_pair(comparison: Comparison, cases: Mask, alone: Mask) -> Step:
    depth = np.minimum(comparison.candidate.depth(), (comparison.base or comparison.candidate).depth())
    return Step("confirm", cases * (depth + 1) * bool(comparison.base), cases * (depth + 1), alone)


def _if_trade_is_accepted(comparison: Comparison) -> Comparison | None:
    """None unless something got worse in return for a fix, or only the price did. A plain break is mostly mended."""
    if not (comparison.base and comparison.gates.has("regressions", *CASE_COUNTERS)):
        return None
    cases = examine_cases(comparison)
    broken, has_fixed = cases.regressed & comparison.counted, (cases.improved & comparison.counted).any()
    if broken.any() and not has_fixed:
        return None
    entries = [Acceptance(case=case.id) for case in compress(comparison.cases, broken)]
    worse = [found.metric for found in _relevant(Means(comparison), broken) if found.regressed]
    if not has_fixed and any(metric.is_rate for metric in worse):
        return None
    entries += [Acceptance(metric=metric.name) for metric in worse]
    return comparison.accepting(entries) if entries else None


def _trials(comparison: Comparison) -> int:
    return sum(side.counts()[0] for side in (comparison.candidate, comparison.base, comparison.solo) if side)


def _against_memory(comparison: Comparison, is_scored: bool) -> Iterator[Step]:
    if comparison.memory and is_scored:
        yield from _alone_against_memory(comparison)
    if screened := comparison.screened():
        # Memory only says where to look: the real base decides what this change is blamed for.
        yield from first_pairs(comparison, screened.to_ask_the_base | screened.contradicts_memory)


def _alone_against_memory(comparison: Comparison) -> Iterator[Step]:
    """Free replays first, then the cases that failed against expectation, then those that would show a fade."""
    assert comparison.solo
    counted = comparison.counted
    while (screened := comparison.screened()) and not screened.contradicts_memory:
        wanted = (screened.to_replay() | screened.to_pursue()) & counted
        if not wanted.any() and not (wanted := screened.to_weigh(counted)).any():
            return
        yield Step("solo", wanted * 0, wanted * (comparison.solo.depth() + 1))


def first_pairs(comparison: Comparison, cases: Mask) -> Iterator[Step]:
    """The base's half of them. It replays only where the candidate did, so that both answers are of the same age."""
    screening = comparison.screening
    replayed = comparison.candidate.replayed_at(screening).all(axis=1)
    yield Step("screen", (cases & replayed) * screening, cases * 0)
    yield Step("confirm", cases * screening, cases * 0)


def _relevant(means: Means, leaving_out: Mask | None = None) -> list[Finding]:
    return [found for found in examine_metrics(means, leaving_out) if not means.comparison.accepts(found.metric)]


def _needs_every_pair(comparison: Comparison, broken: Mask, is_settled: bool) -> bool:
    """A regression against stored trials is never reported while the real base could be asked."""
    means, screened = Means(comparison), comparison.screened()
    if any(found.regressed for found in examine_metrics(means)):
        return True
    if is_settled or not screened or comparison.candidate.experiment.shard:
        return False
    findings = _relevant(means, broken)
    if any(found.beyond_margin and found.z > _WORTH_RUNNING_THE_BASE_Z for found in findings):
        return True
    return screened.leans_down(comparison.counted) and any(found.is_pass_rate for found in findings)


def _extension(comparison: Comparison, broken: Mask) -> int | None:
    """The rounds that every case should have, if more than now."""
    means = Means(comparison)
    assert means.rounds and means.look
    findings = _relevant(means)
    if any(found.regressed for found in findings):
        return None
    if broken.any():  # A fall that the broken cases explain needs no further rounds.
        findings = _relevant(means, broken)
    if means.is_provisional:
        screened = comparison.screened()
        has_faded = screened and screened.leans_down(comparison.counted) and any(it.is_pass_rate for it in findings)
        is_leaning = bool(has_faded) or any(it.deserves_another_round() for it in findings)
    else:
        is_leaning = any(it.deserves_fresh_round() if it.pairs else it.deserves_another_round() for it in findings)
    most_looks = MOST_LOOKS if comparison.memory else LOOKS if comparison.base else _MOST_ROUNDS_AGAINST_STORED
    is_open = is_leaning or any(found.looks_regressed for found in findings)
    return means.rounds + 1 if is_open and means.look < most_looks else None
