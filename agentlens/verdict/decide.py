"""The one function that turns a comparison into a verdict, and its headline. It reads nothing else, and does no I/O."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from agentlens.core.metrics import BUILT_IN, PASS_RATE
from agentlens.core.values import count
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import Observations
from agentlens.stats.tool_use import shifts
from agentlens.verdict.accepting import entries_needed
from agentlens.verdict.case_rows import case_rows
from agentlens.verdict.evidence import Protection, too_little_scored, too_weak, unfinished
from agentlens.verdict.gating import gate_rows, lacks_data, too_few_to_judge
from agentlens.verdict.metric_rows import ALL_CASES, MetricTable, pass_all_k, pass_at_k
from agentlens.verdict.model import (
    BROKEN,
    CaseNote,
    CaseRow,
    ExperimentRow,
    GateRow,
    MetricNote,
    MetricRow,
    Reliability,
    Reused,
    ToolChange,
    UnprotectedGroup,
    Verdict,
)
from agentlens.verdict.notes import by_topic, notes
from agentlens.verdict.phrasing import amount, interval, listed, name, were_fixed

_MOST_K = 8


def decide(comparison: Comparison) -> Verdict:
    facts, experiment = comparison.facts, comparison.candidate.experiment
    metrics, cases = MetricTable(comparison), case_rows(comparison)
    means = metrics.means
    gates = () if experiment.shard else tuple(gate_rows(comparison, metrics, cases))
    failed = any(gate.status == "fail" for gate in gates)
    protection = Protection(comparison, cases)
    error = too_little_scored(means) or unfinished(comparison, failed) or too_weak(comparison, protection, cases, gates)
    error = error or too_few_to_judge(gates)
    exit_code: Literal[0, 1, 3] = 3 if error else 1 if failed else 0
    gated = {gate.name for gate in gates}
    rows = [
        row
        for row in metrics.rows.values()
        if not row.scope or row.name in gated or row.status == "regression" or row.scope.endswith(ALL_CASES)
    ]
    summary = summarize(rows, cases, gates, compared=means.baseline is not None)
    if experiment.shard:
        summary = "Shard {} of {} is done; `agentlens merge` gives the verdict.".format(*experiment.shard)
    tools = tuple(
        ToolChange(
            tool=tool,
            called_by="candidate" if is_new else "baseline",
            cases=protection.ids(np.flatnonzero(where).tolist()),
        )
        for tool, is_new, where in shifts(comparison)
    )
    remarks = list(notes(means, cases, protection, tools, has_verdict=not error))
    may_accept = exit_code == 1 and protection.is_compared
    to_accept, failing_after_accept = entries_needed(comparison, metrics, cases) if may_accept else ((), ())
    return Verdict(
        passed=exit_code == 0,
        exit_code=exit_code,
        summary="No verdict." if error else summary,
        error=error,
        suite=experiment.suite,
        trials=facts.spend.trials,
        spent_usd=facts.spend.usd,
        model_calls=facts.spend.calls,
        reused=_reused(comparison),
        baseline=_experiment_row(means.baseline) if means.baseline else None,
        candidate=_experiment_row(comparison.candidate),
        notes=tuple(sentence for _, sentence in remarks),
        notes_by_topic=by_topic(remarks),
        metrics=tuple(rows),
        gates=gates,
        cases=cases,
        protected_cases=protection.protected if protection.is_compared else None,
        unprotected_cases=protection.ids(np.flatnonzero(protection.unprotected & protection.is_compared).tolist()),
        unprotected_groups=tuple(
            UnprotectedGroup(kind=cause.kind, cause=cause.text, cases=protection.ids(cause.cases))
            for cause in protection.causes * protection.is_compared
        ),
        added_cases=facts.changes.added,
        removed_cases=tuple(case.id for case in facts.changes.removed),
        changed_cases=facts.changes.changed,
        changed_code=facts.changes.code,
        tags=tuple(metrics.tags()),
        classifications=metrics.classifications(),
        reliability=tuple(_reliability(comparison)),
        tool_changes=tools,
        directory=experiment.directory,
        gates_file=comparison.gates.file,
        to_accept=to_accept,
        failing_after_accept=failing_after_accept,
    )


def fails_on_a_change(comparison: Comparison) -> bool:
    """Whether a threshold on a metric's change fails."""
    rows = gate_rows(comparison, MetricTable(comparison), ())
    return any(row.status == "fail" and row.kind == "change" for row in rows)


def _reused(comparison: Comparison) -> Reused:
    facts, memory = comparison.facts, comparison.memory
    times = (memory.oldest if memory else None, facts.spend.oldest_answer, facts.first_checked)
    return Reused(
        stored_trials=int(memory.tally[1].sum()) if memory else 0,
        replayed_trials=facts.spend.replayed_trials,
        oldest=min(filter(None, times), default=None),
        same_as=facts.copied_from,
    )


def _experiment_row(side: Observations) -> ExperimentRow:
    experiment, (trials, unscored) = side.experiment, side.counts()
    return ExperimentRow(
        name=experiment.name,
        commit=experiment.commit,
        id=experiment.id,
        dirty=experiment.dirty,
        model=experiment.model,
        trials=trials,
        unscored=unscored,
    )


def _reliability(comparison: Comparison) -> Iterator[Reliability]:
    passes, trials = (counts[comparison.counted] for counts in comparison.candidate.tally(comparison.rounds()))
    usual = int(np.median(trials)) if len(trials) else 0
    for k in range(1, min(usual, _MOST_K) + 1) if usual > 1 else ():
        yield Reliability(k=k, pass_at_k=pass_at_k(passes, trials, k), pass_all_k=pass_all_k(passes, trials, k))


def summarize(metrics: Sequence[MetricRow], cases: Sequence[CaseRow], gates: Sequence[GateRow], compared: bool) -> str:
    failed = [gate for gate in gates if gate.status == "fail"]
    rate = next((row for row in metrics if row.name == PASS_RATE), None)
    broken, worse = (_breaks(cases), _worst(metrics)) if compared else ([], [])
    told = ("regressions", "case_regressions") if broken or worse else ()
    findings = [*broken, *(_gain(metrics, cases, rate, is_trade=bool(told)) if compared else ()), *worse]
    for is_lacking, outcome in ((False, "did not hold"), (True, "had no data")):
        names = (gate.name for gate in failed if gate.metric not in told and lacks_data(gate) == is_lacking)
        if others := list(dict.fromkeys(names)):
            findings.append(f"the {'gate' if len(others) == 1 else 'gates'} {listed(others)} {outcome}")
    if not compared and rate:
        findings.append(f"the pass rate is {amount(PASS_RATE, rate.candidate)} over {count(rate.cases, 'case')}")
    elif not findings:
        findings.append(_no_harm(metrics, rate))
    sentence = "; ".join(findings)
    if not gates:
        return f"{sentence[:1].upper()}{sentence[1:]}."
    if all(gate.status == "skip" for gate in gates):
        return f"Nothing was checked, since no gate applies: {sentence}."
    return f"{'Failed' if failed else 'Passed'}: {sentence}."


def _breaks(cases: Sequence[CaseRow]) -> list[str]:
    findings = []
    for status, verb in (("regressed", "broke"), ("unconfirmed", "may have broken")):
        if broken := [case.id for case in cases if case.status == status and not case.excused]:
            findings.append(f"{count(len(broken), 'case')} {verb} ({listed(broken, 3)})")
    return findings


def _worst(metrics: Sequence[MetricRow]) -> list[str]:
    return [_movement(row) for row in metrics if row.status == "regression" and row.note is not MetricNote.ACCEPTED][:1]


def _gain(metrics: Sequence[MetricRow], cases: Sequence[CaseRow], rate: MetricRow | None, is_trade: bool) -> list[str]:
    """What stands against the harm, or against the breaks that were accepted."""
    accepted = sum(case.status in BROKEN and case.note is CaseNote.ACCEPTED for case in cases)
    findings = [f"{count(accepted, 'broken case')} {'is' if accepted == 1 else 'are'} accepted"] * bool(accepted)
    if fixed := sum(case.is_fixed for case in cases):
        findings.append(were_fixed(fixed))
    if rate and rate.ci_low is not None and rate.delta and rate.status != "regression" and fixed:
        return [*findings, _movement(rate, "went" if rate.status == "unchanged" else None)]
    if is_trade:
        return findings + [_movement(row) for row in metrics if row.status == "improvement" and row is rate]
    return [*findings, f"in the other cases, {_no_harm(metrics, rate)}"] if findings else []


def _no_harm(metrics: Sequence[MetricRow], rate: MetricRow | None) -> str:
    moved = [row for row in metrics if row.status != "unchanged"]
    if rate is None or rate.ci_low is None or rate.status != "unchanged":
        return _movement(moved[0]) if moved else "no case counts towards the metrics"
    if rate.note is MetricNote.NOT_CONFIRMED:
        return f"{_movement(rate)}, which is not confirmed as more than noise"
    doubled = [
        row for row in metrics if row.name in BUILT_IN and BUILT_IN[row.name].is_effort and (row.delta_pct or 0) > 100
    ]
    if doubled and not moved:
        return f"{_movement(doubled[0])}, which is not confirmed as more than noise"
    drop = -100 * (rate.possible_interval[0] or 0)
    hidden = f"a drop in pass rate of up to {drop:z.1f} points could hide in {count(rate.cases, 'case')}"
    return f"{_movement(moved[0]) if moved else 'no clear change'}; {hidden}"


def _movement(row: MetricRow, verb: str | None = None) -> str:
    subject = "the pass rate" if row.name == PASS_RATE else name(row.name)
    before, after = amount(row.metric, row.baseline), amount(row.metric, row.candidate)
    verb = verb or ("rose" if (row.delta or 0) > 0 else "fell")
    return f"{subject} {verb} from {before} to {after} (95% interval {interval(row.metric, *row.possible_interval)})"
