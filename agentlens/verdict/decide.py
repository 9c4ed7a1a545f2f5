"""The one function that turns evidence into a verdict."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from agentlens.core.gates import COUNTERS
from agentlens.core.records import Experiment
from agentlens.core.values import shorten
from agentlens.stats.observations import MOST_UNSCORED, UNSCORED, Observations
from agentlens.stats.reliability import pass_all_k, pass_at_k
from agentlens.stats.study import Paired
from agentlens.verdict import phrasing
from agentlens.verdict.case_rows import DRIFTED, case_rows
from agentlens.verdict.evidence import Evidence
from agentlens.verdict.gating import Gating
from agentlens.verdict.metric_rows import Metrics
from agentlens.verdict.model import CaseRow, Reliability, SideSummary, Verdict
from agentlens.verdict.summary import summarize

_MOST_K = 8


def decide(evidence: Evidence) -> Verdict:
    study = evidence.study
    metrics, cases = Metrics(evidence), case_rows(evidence)
    gates = tuple(Gating(evidence, metrics, cases).rows())
    failed = any(gate.status == "fail" for gate in gates)
    error = _too_little_scored(evidence) or _unfinished(evidence, failed) or _nothing_to_compare(evidence, cases)
    if evidence.never_answered and evidence.baseline and not any(case.baseline for case in cases) and not failed:
        error = error or f"The base passes no case, and the candidate raises in every trial: {evidence.never_answered}"
    exit_code: Literal[0, 1, 3] = 3 if error else 1 if failed else 0
    gated = {gate.name for gate in gates}
    rows = [row for row in metrics.rows.values() if not row.scope or row.name in gated or row.status == "regression"]
    baseline = Paired(study).baseline
    return Verdict(
        passed=exit_code == 0,
        exit_code=exit_code,
        summary="No verdict." if error else summarize(rows, cases, gates, compared=baseline is not None),
        error=error,
        suite=evidence.candidate.suite,
        trials=evidence.trials,
        spent_usd=evidence.spent_usd,
        model_calls=evidence.model_calls,
        baseline=_side(evidence.baseline, baseline) if evidence.baseline and baseline else None,
        candidate=_side(evidence.candidate, study.candidate),
        notes=(*evidence.notes, *_notes(evidence, cases, error)),
        metrics=tuple(rows),
        gates=gates,
        cases=cases,
        added_cases=evidence.changes.added,
        removed_cases=evidence.changes.removed,
        changed_cases=evidence.changes.changed,
        classifications=metrics.classifications(),
        reliability=tuple(_reliability(evidence)),
    )


def fails_on_a_change(evidence: Evidence) -> bool:
    """Whether a threshold on a metric's change fails."""
    gates = evidence.policy.gates
    if not (gates and any(gate.name not in COUNTERS for gate in gates.gates)):
        return False
    return any(row.status == "fail" and "delta" in row.rule for row in Gating(evidence, Metrics(evidence), ()).rows())


def _side(experiment: Experiment, side: Observations) -> SideSummary:
    trials, unscored = side.counts()
    return SideSummary(
        name=experiment.name,
        commit=experiment.commit,
        id=experiment.id,
        dirty=experiment.dirty,
        model=experiment.model,
        trials=trials,
        unscored=unscored,
    )


def _too_little_scored(evidence: Evidence) -> str | None:
    paired = Paired(evidence.study)
    sides = (
        ("candidate", paired.study.candidate, paired.rounds),
        ("baseline", paired.baseline, paired.baseline_rounds),
    )
    for name, side, rounds in sides:
        if side and side.has_too_many_unscored(rounds):
            trials, unscored = side.counts(rounds)
            case = evidence.cases[int(np.argmax((side.outcomes(rounds) == UNSCORED).any(axis=1)))].id
            cause = next((trial.unscored for trial in evidence.trials_of(side, case) if trial.unscored), "")
            return (
                f"{unscored:,} of the {name}'s {phrasing.count(trials, 'trial')} could not be scored, and the limit is "
                f"{MOST_UNSCORED:.0%}. Fix the cause and run again.\nThe first was `{case}`: {shorten(cause, 4000)}"
            )
    return None


def _unfinished(evidence: Evidence, failed: bool) -> str | None:
    """A run that was cut short may fail a gate, once every case has had its turn, but it never passes."""
    study = evidence.study
    if not evidence.cut_short:
        return None
    sides = [study.candidate, *([study.base] if study.base and not study.stored else [])]
    if failed and all(side.depth().min() >= (study.screening or 1) for side in sides):
        return None
    return f"The run stopped before the answer was in: {evidence.cut_short}. Add --resume to go on."


def _nothing_to_compare(evidence: Evidence, cases: Sequence[CaseRow]) -> str | None:
    if evidence.baseline is None or any(case.delta is not None for case in cases):
        return None
    return "The two experiments have no case in common with the same expectations. Run the baseline again."


def _notes(evidence: Evidence, cases: Sequence[CaseRow], error: str | None) -> Iterator[str]:
    changes, study = evidence.changes, evidence.study
    if evidence.cut_short and not error:
        yield f"The run stopped early: {evidence.cut_short}."
    if changes.removed:
        yield f"This change removes {phrasing.count(len(changes.removed), 'case')}: {phrasing.listed(changes.removed)}."
    if changes.changed:
        edited = phrasing.count(len(changes.changed), "case")
        yield f"This change edits the input or expectations of {edited}: {phrasing.listed(changes.changed)}."
    if drifted := [case.id for case in cases if case.note == DRIFTED]:
        yield (
            f"Not this change's doing: {phrasing.listed(drifted)} passed in the stored baseline but now "
            f"{'fails' if len(drifted) == 1 else 'fail'} on the base too. The provider drifted, or the base broke."
        )
    for entry in evidence.policy.accepted:
        what = "a broken baseline" if entry.baseline else phrasing.name(entry.metric or entry.case or "")
        yield f"Accepted: {what}" + (f", because {phrasing.name(entry.reason)}." if entry.reason else ".")
    if excused := [case for case in cases if case.excused]:
        yield f"The metrics leave out {phrasing.count(len(excused), 'case')} accepted or expected to fail."
    if fixed := [case.id for case in excused if case.note.endswith("but passed")]:
        yield f"Expected to fail, but passed: {phrasing.listed(fixed)}. Remove `expected_failure` to guard the fix."
    if not error and (unscored := sum(side.counts()[1] for side in (study.candidate, study.base) if side)):
        yield f"{phrasing.count(unscored, 'trial')} could not be scored, and counted as neither pass nor failure."
    yield from _runaways(evidence)
    if (
        not evidence.notes
        and evidence.trials == 0
        and evidence.candidate.suite_path
        and any(case.status == "unconfirmed" for case in cases)
    ):
        yield "The stored trials cannot settle the unconfirmed cases; `compare --confirm` runs them again."
    if evidence.policy.gates is None:
        yield "No gates file was given, so results cannot fail the command."


def _runaways(evidence: Evidence) -> Iterator[str]:
    """Resampling cases cannot prove a rise that one case makes, however large, so at least name it."""
    paired = Paired(evidence.study)
    for metric in ("cost_usd", "tokens", "steps"):
        before, after = paired.means(metric)
        rise = np.nan_to_num(after - before)
        worst = int(rise.argmax())
        if len(rise) > 3 and rise[worst] > np.nansum(before) and after[worst] > 10 * before[worst]:
            was, now = (phrasing.amount(metric, side[worst]) for side in (before, after))
            yield f"{phrasing.name(evidence.cases[worst].id)} alone more than doubles `{metric}`: {was} → {now}."
            return


def _reliability(evidence: Evidence) -> Iterator[Reliability]:
    study = evidence.study
    passes, trials = (counts[study.counted()] for counts in study.candidate.tally(study.rounds()))
    usual = int(np.median(trials)) if len(trials) else 0
    for k in range(1, min(usual, _MOST_K) + 1) if usual > 1 else ():
        yield Reliability(k=k, pass_at_k=pass_at_k(passes, trials, k), pass_all_k=pass_all_k(passes, trials, k))
