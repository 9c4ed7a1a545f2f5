"""Each case's status."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from agentlens.core.records import CaseRecord
from agentlens.stats.cases import examine_cases, lost_ground
from agentlens.stats.intervals import Interval, paired_case_interval, unpaired_case_interval
from agentlens.stats.observations import FAILED, PASSED, Observations
from agentlens.stats.study import Study
from agentlens.verdict.evidence import Evidence
from agentlens.verdict.explanations import explain
from agentlens.verdict.model import BROKEN, CaseRow, CaseStatus

MOST_EXPLAINED = 300
DRIFTED = "passed in the stored baseline, but now fails on the base too"
OBSERVED_ONLY = "observed only, not confirmed"


def case_rows(evidence: Evidence) -> tuple[CaseRow, ...]:
    study = evidence.study
    if study.base is None and study.stored is None:
        rows = list(_one_sided(evidence.cases, study.candidate))
        failing = [index for index, row in enumerate(rows) if row.candidate != 1]
    else:
        rows = [evidence.settled.get(row.id, row) for row in compared(evidence.cases, study)]
        failing = [index for status in BROKEN for index, row in enumerate(rows) if row.status == status]
    for index in np.flatnonzero(~study.counted()).tolist():
        if rows[index].note == DRIFTED:
            continue
        reason = evidence.policy.reason_for_case(rows[index].id)
        expected = "expected to fail, but passed" if rows[index].candidate == 1 else "expected to fail"
        rows[index] = replace(rows[index], excused=True, note=expected if reason is None else "accepted")
    for index in failing[:MOST_EXPLAINED]:
        rows[index] = replace(rows[index], why=explain(evidence, rows[index].id))
    return tuple(rows)


def _one_sided(cases: Sequence[CaseRecord], side: Observations) -> Iterator[CaseRow]:
    for case, (passes, trials) in zip(cases, np.column_stack(side.tally()).tolist(), strict=True):
        yield CaseRow(
            id=case.id,
            baseline=None,
            candidate=passes / trials if trials else None,
            status="flaky" if 0 < passes < trials else "unchanged",
            candidate_trials=trials,
            tags=case.tags,
            file=case.file,
            line=case.line,
        )


def compared(cases: Sequence[CaseRecord], study: Study) -> Iterator[CaseRow]:
    found, nothing = examine_cases(study), Observations(len(cases))
    base, stored = study.base or nothing, study.stored or nothing
    width = study.candidate.outcomes().shape[1]
    before, after = base.outcomes(width), study.candidate.outcomes(width)
    live = (base.tally()[1] > 0) | (study.stored is None)
    base_passes, base_trials = np.where(live, base.tally(), stored.tally())
    passes, trials = study.candidate.tally()
    pairs = [
        ((before == PASSED) & (after == FAILED)).sum(axis=1),
        ((before == FAILED) & (after == PASSED)).sum(axis=1),
        ((before == after) & (after >= FAILED)).sum(axis=1),
    ]
    all_paired = (sum(pairs) == trials) & (trials == base_trials)

    rose = (base_trials > 0) & (base_passes == 0) & (trials > 0) & (passes == trials)
    noisy = ((base_passes > 0) & (base_passes < base_trials)) | ((passes > 0) & (passes < trials))
    noisy |= (trials > 0) & lost_ground(base, study.candidate, None, None)
    noisy |= (trials > 0) & lost_ground(stored, study.candidate, None, None) & ~study.drifted()
    if study.known_flaky is not None:
        noisy |= rose & study.known_flaky
    statuses = np.select(
        [found.regressed, found.undecided, found.improved | (rose & ~noisy), noisy],
        ["regressed", "unconfirmed", "improved", "flaky"],
        "unchanged",
    )
    notes = np.select(
        [(trials == 0) & found.undecided, (statuses == "improved") & ~found.improved, study.drifted() & (passes == 0)],
        [1, 2, 3],
    )
    deeper = study.candidate.depth() > (study.rounds() or width)
    columns = np.column_stack((base_passes, base_trials, passes, trials, *pairs, all_paired, live, deeper, notes))
    for case, status, numbers in zip(cases, statuses.tolist(), columns.tolist(), strict=True):
        yield _row(case, status, *numbers)


def _row(case: CaseRecord, status: CaseStatus, *numbers: int) -> CaseRow:
    base_passes, base_trials, passes, trials, worse, better, same, all_paired, live, deeper, note = numbers
    before, after = base_passes / base_trials if base_trials else None, passes / trials if trials else None
    interval: Interval | None = None
    if base_trials and trials:
        interval = paired_case_interval(worse, better, same) if all_paired else unpaired_case_interval(*numbers[:4])
    return CaseRow(
        id=case.id,
        baseline=before,
        candidate=after,
        delta=None if before is None or after is None else after - before,
        ci_low=interval and interval.low,
        ci_high=interval and interval.high,
        status=status,
        baseline_trials=base_trials,
        candidate_trials=trials,
        basis="stored" if not live else "confirmation" if deeper else "rounds",
        note=("", "never scored on the candidate", OBSERVED_ONLY, DRIFTED)[note],
        tags=case.tags,
        file=case.file,
        line=case.line,
    )
