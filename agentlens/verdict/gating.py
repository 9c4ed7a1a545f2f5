"""Applying the gates."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Literal

from agentlens.core.gates import CASE_COUNTERS, CHANGE_BOUNDS, TRADE, Bounds, CasePassesRule, CounterRule, Gate
from agentlens.core.metrics import Metric
from agentlens.core.records import Mode
from agentlens.core.values import count
from agentlens.stats.comparison import UNTOUCHED, WHOLE_SUITE, Comparison, tag_scope
from agentlens.verdict import phrasing
from agentlens.verdict.metric_rows import MetricTable, scoped
from agentlens.verdict.model import BROKEN, CaseRow, GateRow, MetricNote, MetricRow

Ruling = tuple[Literal["pass", "fail", "skip"], float | None, str]

_NO_BASELINE: Ruling = ("skip", None, "there is no baseline to compare with")
_NO_CASE: Ruling = ("skip", None, "no case in this run counts towards it")
_TOO_FEW = "cannot tell: there are too few"
_NO_DATA = "has no data for this metric"


def gate_rows(comparison: Comparison, metrics: MetricTable, cases: Sequence[CaseRow]) -> Iterator[GateRow]:
    for gate in comparison.gates.gates:
        rule = gate.rule
        if isinstance(rule, CounterRule):
            yield _row(gate, "counter", f"max {rule.max}", _counter(comparison, metrics, cases, gate.name, rule))
        elif isinstance(rule, CasePassesRule):
            yield _row(gate, "level", f"min {rule.min} of {rule.of}", _case_passes(comparison, rule))
        elif metric := comparison.metric(gate.name):
            for kind, bound in rule.given.items():
                ruling = _threshold(comparison, metrics, metric, rule, kind, bound)
                if kind in CHANGE_BOUNDS:
                    yield _row(gate, "change", f"{kind} {bound:g}{' (whole interval)' * rule.interval}", ruling)
                else:
                    yield _row(gate, "level", f"{kind} {bound:g}", ruling)


def blocking_cases(comparison: Comparison, metrics: MetricTable, cases: Sequence[CaseRow]) -> list[str]:
    """Those that a failed gate counts. One that may have broken is not among them: no one could accept it knowingly."""
    ids: list[str] = []
    for gate in comparison.gates.gates:
        rule = gate.rule
        if isinstance(rule, CasePassesRule) and _case_passes(comparison, rule)[0] == "fail":
            ids += _too_rare(comparison, rule)
        elif isinstance(rule, CounterRule) and _counter(comparison, metrics, cases, gate.name, rule)[0] == "fail":
            if gate.name in CASE_COUNTERS:
                ids += [case.id for case in _broken(cases, rule) if not case.is_doubtful]
            elif gate.name == "removed_cases":
                ids += _removed(comparison, rule)
    return list(dict.fromkeys(ids))


def blocking_metrics(comparison: Comparison, metrics: MetricTable) -> list[str]:
    """Those whose change fails a gate."""
    rows = gate_rows(comparison, metrics, ())
    names = [row.metric for row in rows if (row.status, row.kind) == ("fail", "change") and not lacks_data(row)]
    for gate in comparison.gates.gates:
        if gate.name == "regressions" and isinstance(gate.rule, CounterRule):
            names += worse if len(worse := _worse(metrics, gate.rule)) > gate.rule.max else []
    found = filter(None, map(comparison.metric, dict.fromkeys(names)))
    # An entry for `score` covers each check's, and one for a mean its tail.
    return [
        metric.name
        for metric in found
        if not comparison.accepts(metric)
        and not {metric.name.partition(".")[0], metric.tail_of} & {*names} - {metric.name}
    ]


def lacks_data(gate: GateRow) -> bool:
    return gate.actual is None and _NO_DATA in gate.reason


def too_few_to_judge(gates: Sequence[GateRow]) -> str | None:
    """Why a gate could be neither passed nor failed. One that did fail stands."""
    gate = next((gate for gate in gates if gate.reason.startswith(_TOO_FEW)), None)
    if gate is None or any(each.status == "fail" for each in gates):
        return None
    return f"The gate {phrasing.name(gate.name)} {gate.reason}."


def _row(gate: Gate, kind: Literal["counter", "level", "change"], rule: str, ruling: Ruling) -> GateRow:
    name, (status, actual, reason) = scoped(gate.name, tag_scope(gate.rule.tag)), ruling
    return GateRow(name=name, rule=rule, actual=actual, status=status, reason=reason, kind=kind, metric=gate.name)


def _counter(
    comparison: Comparison, metrics: MetricTable, cases: Sequence[CaseRow], counter: str, rule: CounterRule
) -> Ruling:
    if comparison.mode is Mode.ALONE:
        return _NO_BASELINE
    if counter == "removed_cases":
        names = _removed(comparison, rule)
        nothing, something = "no case was removed", "removed"
    elif not comparison.scopes[tag_scope(rule.tag)].any():
        return _NO_CASE
    elif counter == "regressions":
        names = _worse(metrics, rule)
        nothing, something = "no metric got worse beyond noise", "worse beyond noise"
    else:
        gated = _broken(cases, rule)
        names = [case.id for case in gated if not case.is_doubtful]
        fixed = _fixes(comparison, cases, rule) if counter == TRADE else 0
        if (net := len(names) - fixed) <= rule.max < len(gated) - fixed:
            return "skip", net, f"cannot tell: {phrasing.listed([c.id for c in gated if c.is_doubtful])}"
        if counter == TRADE and names:
            reason = f"{count(len(names), 'case')} broke and {phrasing.were_fixed(fixed)}"
            if net > rule.max and comparison.facts.stopped:
                return "skip", None, f"{reason} when the run stopped; more fixes may have been proven"
            return "pass" if net <= rule.max else "fail", net, reason
        nothing, something = "no case broke", "broken"
    reason = f"{something}: {phrasing.listed(names)}" if names else nothing
    return "pass" if len(names) <= rule.max else "fail", len(names), reason


def _removed(comparison: Comparison, rule: CounterRule) -> list[str]:
    removed = (case for case in comparison.facts.changes.removed if not comparison.accepts_case(case.id))
    return [case.id for case in removed if not rule.tag or rule.tag in case.tags]


def _worse(metrics: MetricTable, rule: CounterRule) -> list[str]:
    scopes = [tag_scope(rule.tag)] if rule.tag else [WHOLE_SUITE, UNTOUCHED]
    worse = (row for row in metrics.rows.values() if row.scope in scopes and row.status == "regression")
    return list(dict.fromkeys(row.metric for row in worse if row.note is not MetricNote.ACCEPTED))


def _broken(cases: Sequence[CaseRow], rule: CounterRule) -> list[CaseRow]:
    broken = (case for case in cases if case.status in BROKEN and not case.excused)
    return [case for case in broken if not rule.tag or rule.tag in case.tags]


def _fixes(comparison: Comparison, cases: Sequence[CaseRow], rule: CounterRule) -> int:
    """A case that the change added or edited was written to pass, so it pays for no break."""
    written = {*comparison.facts.changes.added, *comparison.facts.changes.changed}
    return sum(case.is_fixed and case.id not in written and (not rule.tag or rule.tag in case.tags) for case in cases)


def _case_passes(comparison: Comparison, rule: CasePassesRule) -> Ruling:
    among = comparison.counted & comparison.scopes[tag_scope(rule.tag)]
    if not among.any():
        return _NO_CASE
    if (comparison.candidate.depth()[among] < rule.of).any():
        return "skip", None, f"{_TOO_FEW} repetitions of some cases; use --repetitions {rule.of}"
    if short := _too_rare(comparison, rule):
        return "fail", len(short), f"passed too rarely: {phrasing.listed(short)}"
    return "pass", 0, f"every case passed at least {rule.min} of {rule.of}"


def _too_rare(comparison: Comparison, rule: CasePassesRule) -> list[str]:
    among = comparison.counted & comparison.scopes[tag_scope(rule.tag)]
    return [case.id for case in compress(comparison.cases, among & (comparison.candidate.tally(rule.of)[0] < rule.min))]


def _threshold(
    comparison: Comparison, metrics: MetricTable, metric: Metric, rule: Bounds, kind: str, bound: float
) -> Ruling:
    scope, baseline = tag_scope(rule.tag), metrics.means.baseline
    if not (comparison.scopes[scope] & comparison.counted).any():
        return _NO_CASE
    sides = {"the candidate": comparison.candidate}
    if kind in CHANGE_BOUNDS:
        if baseline is None:
            return _NO_BASELINE
        sides["the baseline"] = baseline
    for name, side in sides.items():
        if lacking := metrics.unmeasured(metric, scope, side):
            problem = f"{name} {_NO_DATA} in {count(lacking, 'case')}"
            if side.gap and metric.is_effort:
                return rule.on_missing, None, f"{problem}, since {side.gap}. An agent may also report it itself"
            return _missing(rule, problem)
    row = metrics.rows.get(scoped(metric.name, scope))
    if row is None or (kind in CHANGE_BOUNDS and row.delta is None):
        return _missing(rule, f"{'the baseline' if row else 'the candidate'} {_NO_DATA}")
    if kind not in CHANGE_BOUNDS:
        return _level(*metrics.level(metric, row), kind, bound)
    status, actual, reason = _change(row, rule, kind, bound)
    untouched = metrics.rows.get(scoped(metric.name, UNTOUCHED))
    if status == "pass" and not rule.tag and untouched and untouched.delta is not None:
        without = _change(untouched, rule, kind, bound)
        if without[0] == "fail":
            status, actual, reason = "fail", without[1], f"without the added and edited cases, {without[2]}"
    if status == "fail" and comparison.accepts(metric):
        return "pass", actual, f"accepted, although {reason}"
    return status, actual, reason


def _level(row: MetricRow, error: float, kind: str, bound: float) -> Ruling:
    assert row.candidate is not None
    holds = _holds(kind, row.candidate, bound)
    shown, limit = phrasing.amount(row.metric, row.candidate), phrasing.amount(row.metric, bound)
    reason = f"{shown} is {_relation(kind, holds)} {limit}" + phrasing.MAY_BE_NOISE * (
        abs(row.candidate - bound) < 1.96 * error
    )
    return "pass" if holds else "fail", row.candidate, reason


def _change(row: MetricRow, rule: Bounds, kind: str, bound: float) -> Ruling:
    assert row.delta is not None and row.baseline is not None
    baseline, in_percent = row.baseline, kind.endswith("_pct")

    def scaled(delta: float) -> float:
        if not in_percent or not delta:
            return delta
        return 100 * delta / abs(baseline) if baseline else math.copysign(math.inf, delta)

    def shown(value: float) -> str:
        if math.isinf(value):
            return "up from zero"
        return phrasing.percent(value) if in_percent else phrasing.amount(row.metric, value, signed=True)

    ends = [] if row.ci_low is None or row.ci_high is None else [scaled(row.ci_low), scaled(row.ci_high)]
    if rule.interval and not ends:
        opening = _TOO_FEW if rule.on_missing == "fail" else "there are too few"
        return "skip", None, f"{opening} cases for an interval"
    value = ends[kind.startswith("max")] if rule.interval else scaled(row.delta)
    holds = _holds(kind, value, bound)
    subject = "the interval's worst end" if rule.interval else "the change"
    reason = f"{subject}, {shown(value)}, is {_relation(kind, holds)} {shown(bound)}"
    if rule.interval and not holds and _holds(kind, scaled(row.delta), bound):
        reason += "; more cases or repetitions would narrow it"
    elif not rule.interval and row.delta and ends and ends[0] < bound < ends[1]:
        reason += phrasing.MAY_BE_NOISE
    return "pass" if holds else "fail", value if math.isfinite(value) else None, reason


def _relation(kind: str, holds: bool) -> str:
    return ("below", "at least")[holds] if kind.startswith("min") else ("above", "at most")[holds]


def _holds(kind: str, value: float, bound: float) -> bool:
    # Rounding must not fail a rule that is met exactly, such as 27 of 30 against 0.9.
    return math.isclose(value, bound, abs_tol=1e-12) or (value > bound) == kind.startswith("min")


def _missing(rule: Bounds, problem: str) -> Ruling:
    remedy = "; report it from the agent, or set `on_missing: skip`" if rule.on_missing == "fail" else ""
    return rule.on_missing, None, problem + remedy
