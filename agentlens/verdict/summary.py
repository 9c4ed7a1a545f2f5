"""The verdict in one sentence."""

from collections.abc import Sequence

from agentlens.core.metrics import BUILT_IN, PASS_RATE
from agentlens.verdict.model import CaseRow, GateRow, MetricNote, MetricRow
from agentlens.verdict.phrasing import amount, count, interval, listed, name


def summarize(metrics: Sequence[MetricRow], cases: Sequence[CaseRow], gates: Sequence[GateRow], compared: bool) -> str:
    failed = [gate for gate in gates if gate.status == "fail"]
    rate = next((row for row in metrics if row.name == PASS_RATE), None)
    findings = _harm(metrics, cases) if compared else []
    told = ("regressions", "case_regressions") if findings else ()
    if others := list(dict.fromkeys(gate.name for gate in failed if gate.metric not in told)):
        findings.append(f"the {'gate' if len(others) == 1 else 'gates'} {listed(others)} did not hold")
    if not compared and rate:
        findings.append(f"the pass rate is {amount(PASS_RATE, rate.candidate)} over {count(rate.cases, 'case')}")
    elif not findings:
        findings.append(_no_harm(metrics, rate))
    sentence = "; ".join(findings)
    if not gates:
        return f"{sentence[:1].upper()}{sentence[1:]}."
    return f"{'Failed' if failed else 'Passed'}: {sentence}."


def _harm(metrics: Sequence[MetricRow], cases: Sequence[CaseRow]) -> list[str]:
    findings = []
    for status, verb in (("regressed", "broke"), ("unconfirmed", "may have broken")):
        if broken := [case.id for case in cases if case.status == status and not case.excused]:
            findings.append(f"{count(len(broken), 'case')} {verb} ({listed(broken, 3)})")
    if worse := [row for row in metrics if row.status == "regression" and row.note is not MetricNote.ACCEPTED]:
        findings.append(_movement(worse[0]))
    return findings


def _no_harm(metrics: Sequence[MetricRow], rate: MetricRow | None) -> str:
    moved = [row for row in metrics if row.status != "unchanged"]
    if rate is None or rate.ci_low is None or rate.status != "unchanged":
        return _movement(moved[0]) if moved else "no case counts towards the metrics"
    if rate.note is MetricNote.NOT_CONFIRMED:
        return f"{_movement(rate)}, which is not confirmed as more than noise"
    if rate.baseline == rate.candidate == 0:
        return "no case passes on either side, so no break could show"
    doubled = [
        row for row in metrics if row.name in BUILT_IN and BUILT_IN[row.name].is_effort and (row.delta_pct or 0) > 100
    ]
    if doubled and not moved:
        return f"{_movement(doubled[0])}, which is not confirmed as more than noise"
    hidden = f"a drop in pass rate of up to {-100 * rate.ci_low:.1f} points could hide in {count(rate.cases, 'case')}"
    return f"{_movement(moved[0]) if moved else 'no clear change'}; {hidden}"


def _movement(row: MetricRow) -> str:
    subject = "the pass rate" if row.name == PASS_RATE else name(row.name)
    before, after = amount(row.metric, row.baseline), amount(row.metric, row.candidate)
    verb = "rose" if (row.delta or 0) > 0 else "fell"
    return f"{subject} {verb} from {before} to {after} (95% interval {interval(row.metric, row.ci_low, row.ci_high)})"
