"""Which trials to run next: screen every case, confirm the suspects, and extend while the suite's answer is open.

The tests hold whenever the planner stops, so it is free to spend runs only where they may change the verdict.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from agentlens.stats.arrays import Ints, Mask
from agentlens.stats.budget import LOOKS
from agentlens.stats.cases import examine_cases, lost_ground
from agentlens.stats.metrics import Finding, examine_metrics
from agentlens.stats.study import Paired, Study

_WORTH_RUNNING_THE_BASE_Z = 2.2
_MOST_ROUNDS_AGAINST_STORED = 3
"""Further rounds of the candidate alone would not shrink the stored trials' share of the noise."""


class Step(NamedTuple):
    """Bring each case up to this many repetitions on each side. A trial already run for any purpose counts."""

    purpose: Literal["screen", "confirm", "extend"]
    base: Ints
    candidate: Ints


def plan(study: Study) -> Iterator[Step]:
    """Add each step's trials to `study` before asking for the next."""
    screening = study.screening
    assert screening
    everyone = np.ones(study.candidate.cases, dtype=np.int64)
    yield Step("screen", everyone * (screening if study.base and not study.stored else 0), everyone * screening)
    if study.base and study.stored:
        # The stored trials only say where to look: the real base decides what this change is blamed for.
        worse = lost_ground(study.stored, study.candidate, None, screening)
        passes, trials = study.candidate.tally(screening)
        worse |= (study.stored_is_stale | (study.stored.tally()[1] == 0)) & (passes < trials)
        # A trial that replayed the stored one's answers, with the same result, is that trial over again.
        repeated = (study.candidate.outcomes(screening) == study.stored.outcomes(screening)).all(axis=1)
        worse &= ~(study.candidate.replayed & repeated & (not study.stored_is_stale))
        yield Step("confirm", worse * screening, everyone * 0)
        yield Step("confirm", study.drifted() * (screening + 1), everyone * 0)
    while study.base or study.stored:
        cases = examine_cases(study)
        again = cases.run_again & study.counted()
        if again.any():
            depth = np.minimum(study.candidate.depth(), (study.base or study.candidate).depth())
            yield Step("confirm", again * (depth + 1) * bool(study.base), again * (depth + 1))
        elif study.one_break_blocks and (cases.regressed & study.counted()).any() and not _is_drift_possible(study):
            return
        elif study.shards == 1 and (step := _extension(study, broken=cases.regressed)):
            yield Step("extend", everyone * step[0], everyone * step[1])
        else:
            return


def _is_drift_possible(study: Study) -> bool:
    """A regression against stored trials is never reported while the real base could be asked."""
    if study.base is None or study.is_live():
        return False
    return any(found.regressed for found in examine_metrics(Paired(study)))


def _extension(study: Study, broken: Mask) -> tuple[int, int] | None:
    """The rounds that the base and the candidate should have, if more than now."""
    paired = Paired(study)
    assert paired.rounds and paired.look

    def relevant(leaving_out: Mask | None) -> list[Finding]:
        return [found for found in examine_metrics(paired, leaving_out) if not study.is_accepted(found.metric)]

    findings = relevant(None)
    against_stored = not study.is_live()
    if against_stored and study.base and any(found.regressed for found in findings):
        return paired.rounds, paired.rounds
    if any(found.regressed for found in findings):
        return None
    if broken.any():  # A fall that the broken cases explain needs no further rounds.
        findings = relevant(broken)
    leaning = [found for found in findings if found.deserves_another_round() or found.regressed]
    if not leaning or paired.look >= LOOKS:
        return None
    if not against_stored:
        return paired.rounds + 1, paired.rounds + 1
    if paired.look < _MOST_ROUNDS_AGAINST_STORED:
        return 0, paired.rounds + 1
    if study.base and any(found.z > _WORTH_RUNNING_THE_BASE_Z for found in leaning):
        return paired.rounds, paired.rounds
    return None
