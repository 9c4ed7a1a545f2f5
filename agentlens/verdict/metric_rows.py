"""The metric table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from agentlens.core.records import Trial
from agentlens.stats.arrays import Mask
from agentlens.stats.metrics import WHOLE_SUITE, Finding, examine_metrics
from agentlens.stats.observations import Observations
from agentlens.stats.study import Paired, is_resource
from agentlens.stats.tail import P95, p95, p95_interval
from agentlens.verdict.evidence import Evidence
from agentlens.verdict.model import Classification, MetricRow, MetricStatus

_ORDER = ("pass_rate", "score", "f1", "steps", "tokens", "cost_usd", "latency_ms", P95)


def scoped(metric: str, scope: str) -> str:
    return f"{metric}[{scope}]" if scope else metric


class Metrics:
    """Every metric in every scope, for the gates to read and the report to show."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._paired = evidence, Paired(evidence.study)
        study = evidence.study
        self._labels = {
            side: list(self._labelled(side, rounds))
            for side, rounds in (
                (study.candidate, self._paired.rounds),
                (self._paired.baseline, self._paired.baseline_rounds),
            )
            if side
        }
        self._expected_to_pass = np.array([not case.expected_failure for case in evidence.cases])
        self._scopes = {WHOLE_SUITE: ~study.nobody(), **study.scopes}
        findings = {(found.metric, found.scope): found for found in examine_metrics(self._paired)}
        self.rows: dict[str, MetricRow] = {}
        for scope, cases in self._scopes.items():
            rows = [
                self._compared(findings[metric, scope]) if (metric, scope) in findings else self._alone(metric, scope)
                for metric in self._paired.metrics()
            ]
            rows += self._p95_row(scope, cases & study.counted(), findings.get(("latency_ms", scope)))
            rows += self._f1_rows(scope, cases & study.counted())
            rows.sort(key=lambda row: (_ORDER.index(row.metric.partition(".")[0]), row.name))
            self.rows |= {row.name: row for row in rows if row.candidate is not None}

    def level(self, metric: str, scope: str) -> tuple[float, float] | None:
        """The candidate's own value, whether or not the baseline has one, with its standard error."""
        cases = self._scopes[scope] & self._expected_to_pass
        if metric == P95 or metric.startswith("f1."):
            row = self.rows.get(scoped(metric, scope))
            return None if row is None or row.candidate is None else (row.candidate, 0.0)
        means = self._paired.means(metric)[1][cases]
        means = means[~np.isnan(means)]
        return (float(means.mean()), float(means.std() / np.sqrt(len(means)))) if len(means) else None

    def classifications(self) -> tuple[Classification, ...]:
        return tuple(_classify(self._labels[self._evidence.study.candidate], self._expected_to_pass).values())

    def _compared(self, found: Finding) -> MetricRow:
        status: MetricStatus = "regression" if found.regressed else "improvement" if found.improved else "unchanged"
        interval, note = found.interval, ""
        accepted = self._evidence.policy.reason_for_metric(found.metric)
        if accepted is not None and found.harm > 0:
            note = "accepted"
        elif status == "unchanged" and interval and (interval.low > 0 or interval.high < 0):
            note = "not confirmed" if found.beyond_margin else "within margin"
        after = float(found.units.candidate.sum() / found.units.size.sum())
        cases = int(found.units.size.sum())
        return _row(found.metric, found.scope, found.baseline, after, cases, interval, status, note)

    def _alone(self, metric: str, scope: str) -> MetricRow:
        level = self.level(metric, scope)
        cases = int((self._scopes[scope] & self._expected_to_pass & ~np.isnan(self._paired.means(metric)[1])).sum())
        return _row(metric, scope, None, level and level[0], cases)

    def _p95_row(self, scope: str, cases: Mask, mean: Finding | None) -> list[MetricRow]:
        paired = self._paired
        after = paired.study.candidate.values("latency_ms", paired.rounds)
        if mean is None or paired.baseline is None:
            return [_row(P95, scope, None, p95(after, cases), int(cases.sum()))]
        before = paired.baseline.values("latency_ms", paired.baseline_rounds)
        cases = cases & ~np.isnan(sum(paired.means("latency_ms")))
        interval = p95_interval(before, after, cases)
        # The tail has no error budget of its own: it follows the mean, where its own interval agrees.
        status: MetricStatus = "unchanged"
        if interval and mean.regressed and interval.low > 0:
            status = "regression"
        elif interval and mean.improved and interval.high < 0:
            status = "improvement"
        return [_row(P95, scope, p95(before, cases), p95(after, cases), int(cases.sum()), interval, status)]

    def _labelled(self, side: Observations, rounds: int | None) -> Iterator[tuple[int, str, str, str]]:
        trials: Sequence[Trial] = self._evidence.trials_of(side, None)
        position = {case.id: index for index, case in enumerate(self._evidence.cases)} if trials else {}
        for trial in trials:
            if trial.case in position and (rounds is None or trial.repetition < rounds):
                yield from ((position[trial.case], s.name, *s.labels) for s in trial.scores if s.labels)

    def _f1_rows(self, scope: str, cases: Mask) -> list[MetricRow]:
        after = _classify(self._labels[self._evidence.study.candidate], cases)
        before = _classify(self._labels[self._paired.baseline], cases) if self._paired.baseline else {}
        return [
            _row(f"f1.{name}", scope, before[name].f1 if name in before else None, found.f1, int(cases.sum()))
            for name, found in after.items()
        ]


def _row(
    metric: str,
    scope: str,
    before: float | None,
    after: float | None,
    cases: int,
    interval: tuple[float, float] | None = None,
    status: MetricStatus = "unchanged",
    note: str = "",
) -> MetricRow:
    delta = None if before is None or after is None else round(after - before, 12)
    return MetricRow(
        name=scoped(metric, scope),
        scope=scope,
        baseline=before,
        candidate=after,
        delta=delta,
        delta_pct=100 * delta / before if delta is not None and before else 0.0 if delta == 0 else None,
        ci_low=interval[0] if interval else None,
        ci_high=interval[1] if interval else None,
        status=status,
        better="lower" if is_resource(metric) else "higher",
        cases=cases,
        note=note,
    )


def _classify(labels: Iterable[tuple[int, str, str, str]], cases: Mask) -> dict[str, Classification]:
    confusions: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for case, name, expected, predicted in labels:
        if cases[case]:
            confusions[name][expected][predicted] += 1
    found = {}
    for name, confusion in confusions.items():
        predictions: Counter[str] = Counter()
        for row in confusion.values():
            predictions.update(row)
        f1 = [2 * row[label] / (row.total() + predictions[label]) for label, row in confusion.items()]
        found[name] = Classification(
            name=name,
            accuracy=sum(row[label] for label, row in confusion.items()) / predictions.total(),
            f1=sum(f1) / len(f1),
            confusion={label: dict(sorted(row.items())) for label, row in sorted(confusion.items())},
        )
    return found
