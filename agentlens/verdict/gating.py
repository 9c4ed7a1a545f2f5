"""Applying the gates."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Literal

from agentlens.core.gates import COUNTERS, CasePasses, Gate
from agentlens.stats.metrics import WHOLE_SUITE
from agentlens.verdict import phrasing
from agentlens.verdict.evidence import UNTOUCHED, Evidence, tag_scope, tagged
from agentlens.verdict.metric_rows import Metrics, scoped
from agentlens.verdict.model import BROKEN, CaseRow, GateRow, MetricRow

Status = Literal["pass", "fail", "skip"]
Ruling = tuple[Status, float | None, str]

_BOUNDS = ("min", "max", "min_delta", "max_delta", "min_delta_pct", "max_delta_pct")
_NO_BASELINE: Ruling = ("skip", None, "there is no baseline to compare with")
_NOISE = "; noise could have flipped this"


def _holds(rule: str, value: float, bound: float) -> bool:
    # Rounding must not fail a rule that is met exactly, such as 27 of 30 against 0.9.
    return math.isclose(value, bound, abs_tol=1e-12) or (value > bound) == rule.startswith("min")


class Gating:
    def __init__(self, evidence: Evidence, metrics: Metrics, cases: Sequence[CaseRow]) -> None:
        self._evidence, self._metrics, self._cases = evidence, metrics, cases

    def rows(self) -> Iterator[GateRow]:
        gates = self._evidence.policy.gates
        for gate in gates.gates if gates else ():
            for rule in _BOUNDS:
                if (bound := getattr(gate, rule)) is not None:
                    whole = " (whole interval)" if gate.interval and "delta" in rule else ""
                    yield _row(gate.name, gate.tag, f"{rule} {bound:g}{whole}", self._rule(gate, rule, bound))
        for each in gates.case_passes if gates else ():
            yield _row("case_passes", each.tag, f"min {each.min} of {each.of}", self._case_passes(each))

    def _rule(self, gate: Gate, rule: str, bound: float) -> Ruling:
        scope = tag_scope(gate.tag) if gate.tag else WHOLE_SUITE
        if gate.tag and not self._evidence.study.scopes[scope].any():
            return "skip", None, "no case in this run has the tag"
        if gate.name not in COUNTERS and "delta" not in rule:
            return self._absolute(gate, scope, rule, bound)
        if self._evidence.baseline is None:
            return _NO_BASELINE
        return self._counter(gate, rule, bound) if gate.name in COUNTERS else self._relative(gate, scope, rule, bound)

    def _counter(self, gate: Gate, rule: str, bound: float) -> Ruling:
        policy = self._evidence.policy
        if gate.name == "regressions":
            scopes = [tag_scope(gate.tag)] if gate.tag else [WHOLE_SUITE, UNTOUCHED]
            rows = (row for row in self._metrics.rows.values() if row.scope in scopes)
            worse = dict.fromkeys(row.metric for row in rows if row.status == "regression")
            names = [metric for metric in worse if policy.reason_for_metric(metric) is None]
            nothing, something = "no metric got worse beyond noise", "worse beyond noise"
        elif gate.name == "case_regressions":
            broken = (case for case in self._cases if case.status in BROKEN and not case.excused)
            names = [case.id for case in broken if not gate.tag or gate.tag in case.tags]
            nothing, something = "no case broke", "broken"
        else:
            names = [case for case in self._evidence.changes.removed if policy.reason_for_case(case) is None]
            nothing, something = "no case was removed", "removed"
        reason = f"{something}: {phrasing.listed(names)}" if names else nothing
        return "pass" if _holds(rule, len(names), bound) else "fail", len(names), reason

    def _absolute(self, gate: Gate, scope: str, rule: str, bound: float) -> Ruling:
        level = self._metrics.level(gate.name, scope)
        if level is None:
            return _missing(gate, "the candidate")
        value, error = level
        holds = _holds(rule, value, bound)
        shown, limit = phrasing.amount(gate.name, value), phrasing.amount(gate.name, bound)
        reason = f"{shown} is {_relation(rule, holds)} {limit}" + _NOISE * (abs(value - bound) < 1.96 * error)
        return "pass" if holds else "fail", value, reason

    def _relative(self, gate: Gate, scope: str, rule: str, bound: float) -> Ruling:
        row = self._metrics.rows.get(scoped(gate.name, scope))
        if row is None or row.delta is None:
            return _missing(gate, "the baseline" if row else "the candidate")
        status, actual, reason = _change(row, gate, rule, bound)
        untouched = self._metrics.rows.get(scoped(gate.name, UNTOUCHED))
        if status == "pass" and not gate.tag and untouched and untouched.delta is not None:
            without = _change(untouched, gate, rule, bound)
            if without[0] == "fail":
                status, actual, reason = "fail", without[1], f"without the added and edited cases, {without[2]}"
        accepted = self._evidence.policy.reason_for_metric(gate.name)
        if status == "fail" and accepted is not None:
            return "pass", actual, f"accepted, although {reason}"
        return status, actual, reason

    def _case_passes(self, gate: CasePasses) -> Ruling:
        study, cases = self._evidence.study, self._evidence.cases
        among = study.counted() & (tagged(cases, gate.tag) if gate.tag else True)
        if not among.any():
            return "skip", None, "no case in this run has the tag"
        if (study.candidate.depth()[among] < gate.of).any():
            return "fail", None, f"some cases have fewer than {gate.of} repetitions; use --repetitions {gate.of}"
        short = [case.id for case in compress(cases, among & (study.candidate.tally(gate.of)[0] < gate.min))]
        if short:
            return "fail", len(short), f"passed too rarely: {phrasing.listed(short)}"
        return "pass", 0, f"every case passed at least {gate.min} of {gate.of}"


def _change(row: MetricRow, gate: Gate, rule: str, bound: float) -> Ruling:
    assert row.delta is not None and row.baseline is not None
    baseline, in_percent = row.baseline, rule.endswith("_pct")

    def scaled(delta: float) -> float:
        if not in_percent or not delta:
            return delta
        return 100 * delta / baseline if baseline else math.copysign(math.inf, delta)

    def shown(value: float) -> str:
        if math.isinf(value):
            return "up from zero"
        return phrasing.percent(value) if in_percent else phrasing.amount(gate.name, value, signed=True)

    ends = [] if row.ci_low is None or row.ci_high is None else [scaled(row.ci_low), scaled(row.ci_high)]
    if gate.interval and not ends:
        return gate.on_missing, None, "there are too few cases for an interval"
    value = ends[rule.startswith("max")] if gate.interval else scaled(row.delta)
    holds = _holds(rule, value, bound)
    subject = "the interval's worst end" if gate.interval else "the change"
    reason = f"{subject}, {shown(value)}, is {_relation(rule, holds)} {shown(bound)}"
    if gate.interval and not holds and _holds(rule, scaled(row.delta), bound):
        reason += "; more cases or repetitions would narrow it"
    elif not gate.interval and row.delta and ends and ends[0] < bound < ends[1]:
        reason += _NOISE
    return "pass" if holds else "fail", value if math.isfinite(value) else None, reason


def _relation(rule: str, holds: bool) -> str:
    return ("below", "at least")[holds] if rule.startswith("min") else ("above", "at most")[holds]


def _missing(gate: Gate, side: str) -> Ruling:
    remedy = "; report it from the agent, or set `on_missing: skip`" if gate.on_missing == "fail" else ""
    return gate.on_missing, None, f"{side} has no data for this metric{remedy}"


def _row(name: str, tag: str | None, rule: str, ruling: Ruling) -> GateRow:
    status, actual, reason = ruling
    return GateRow(
        name=scoped(name, tag_scope(tag) if tag else ""), rule=rule, actual=actual, status=status, reason=reason
    )
