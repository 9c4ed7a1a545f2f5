"""Every metric in every scope: the figures that the gates read and the report shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import comb

import numpy as np

from agentlens.core.metrics import BUILT_IN, F1, PASS_RATE, PER_CHECK, SCORE, Metric, check_of
from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.intervals import p95, p95_interval
from agentlens.stats.metrics import Finding, examine_metrics
from agentlens.stats.observations import MOST_UNSCORED, Observations
from agentlens.verdict.model import Classification, MetricNote, MetricRow, MetricStatus, TagRow

ALL_CASES = "all cases"
_ORDER = {name: place for place, name in enumerate(dict.fromkeys([PASS_RATE, *PER_CHECK, *BUILT_IN]))}


def scoped(metric: str, scope: str) -> str:
    return f"{metric}[{scope}]" if scope else metric


class MetricTable:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self.means = comparison, Means(comparison)
        findings = {(found.metric.name, found.scope): found for found in examine_metrics(self.means)}
        self.rows: dict[str, MetricRow] = {}
        for scope in comparison.scopes:
            rows = [
                self._compared(found) if (found := findings.get((metric.name, scope))) else self._alone(metric, scope)
                for metric in self.means.metrics()
            ]
            rows += [
                self._tail(metric, metric.tail_of, scope, findings.get((metric.tail_of, scope)))
                for metric in BUILT_IN.values()
                if metric.tail_of
            ]
            rows += self._f1_rows(scope)
            rows.sort(key=lambda row: (_ORDER.get(row.metric.partition(".")[0], len(_ORDER)), row.name))
            self.rows |= {row.name: row for row in rows if row.candidate is not None}

    def level(self, metric: Metric, row: MetricRow) -> tuple[MetricRow, float]:
        """The row with the candidate's value over all its cases, and that value's standard error."""
        values = self._candidate(metric, row.scope)
        if row.cases < len(values):  # A comparison leaves out the cases that the baseline lacks.
            row = _row(metric, f"{row.scope}, {ALL_CASES}".removeprefix(", "), None, _mean(values), len(values))
            self.rows[row.name] = row
        return row, float(values.std() / np.sqrt(len(values))) if len(values) else 0.0

    def unmeasured(self, metric: Metric, scope: str, side: Observations) -> int:
        """How many cases lack a value, if that is too many for the others to stand for them."""
        if check_of(metric.name) or metric.name in (PASS_RATE, SCORE):
            return 0
        rounds = self.means.rounds if side is self._comparison.candidate else self.means.baseline_rounds
        cases = self._cases(scope)
        lacking = int((side.unmeasured(metric.tail_of or metric.name, rounds) & cases).sum())
        return lacking if lacking > MOST_UNSCORED * cases.sum() else 0

    def classifications(self) -> tuple[Classification, ...]:
        return tuple(_classify(self._comparison.candidate, self.means.rounds, self._comparison.counted).values())

    def tags(self) -> Iterator[TagRow]:
        tagged = defaultdict(list)
        for index, case in enumerate(self._comparison.cases):
            for tag in case.tags:
                tagged[tag].append(index)
        before, after = self.means.of(PASS_RATE)
        for tag, indices in tagged.items():
            cases = np.array(indices)[self._comparison.counted[indices] & ~np.isnan(after[indices])]
            paired = cases[~np.isnan(before[cases])]
            yield TagRow(
                tag=tag, baseline=_mean(before[paired]), candidate=_mean(after[paired if len(paired) else cases])
            )

    def _cases(self, scope: str) -> Mask:
        return self._comparison.scopes[scope] & self._comparison.counted

    def _candidate(self, metric: Metric, scope: str) -> Floats:
        values = self.means.of(metric.name)[1][self._cases(scope)]
        return values[~np.isnan(values)]

    def _alone(self, metric: Metric, scope: str) -> MetricRow:
        values = self._candidate(metric, scope)
        return _row(metric, scope, None, _mean(values), len(values))

    def _compared(self, found: Finding) -> MetricRow:
        status: MetricStatus = "regression" if found.regressed else "improvement" if found.improved else "unchanged"
        interval, note = found.interval, MetricNote.NONE
        if self._comparison.accepts(found.metric) and found.harm > 0:
            note = MetricNote.ACCEPTED
        elif status == "unchanged" and interval and (interval.low > 0 or interval.high < 0):
            note = MetricNote.NOT_CONFIRMED if found.beyond_margin else MetricNote.WITHIN_MARGIN
        cases = int(found.units.size.sum())
        after = float(found.units.candidate.sum() / cases)
        return _row(found.metric, found.scope, found.baseline, after, cases, interval, status, note)

    def _tail(self, metric: Metric, source: str, scope: str, mean: Finding | None) -> MetricRow:
        means, cases = self.means, self._cases(scope)
        after = self._comparison.candidate.values(source, means.rounds)
        if mean is None or means.baseline is None:
            return _row(metric, scope, None, p95(after, cases), int(cases.sum()))
        before = means.baseline.values(source, means.baseline_rounds)
        cases = cases & ~np.isnan(sum(means.of(source)))
        interval = p95_interval(before, after, cases)
        # The tail has no error budget of its own: it follows the mean, where its own interval agrees.
        status: MetricStatus = "unchanged"
        if interval and mean.regressed and interval.low > 0:
            status = "regression"
        elif interval and mean.improved and interval.high < 0:
            status = "improvement"
        note = MetricNote.ACCEPTED if status == "regression" and self._comparison.accepts(metric) else MetricNote.NONE
        return _row(metric, scope, p95(before, cases), p95(after, cases), int(cases.sum()), interval, status, note)

    def _f1_rows(self, scope: str) -> Iterator[MetricRow]:
        means, cases = self.means, self._cases(scope)
        before = _classify(means.baseline, means.baseline_rounds, cases) if means.baseline else {}
        for name, found in _classify(self._comparison.candidate, means.rounds, cases).items():
            metric = PER_CHECK[F1]._replace(name=f"{F1}.{name}")
            yield _row(metric, scope, before[name].f1 if name in before else None, found.f1, int(cases.sum()))


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None


def _row(
    metric: Metric,
    scope: str,
    before: float | None,
    after: float | None,
    cases: int,
    interval: tuple[float, float] | None = None,
    status: MetricStatus = "unchanged",
    note: MetricNote = MetricNote.NONE,
) -> MetricRow:
    delta = None if before is None or after is None else round(after - before, 12)
    return MetricRow(
        name=scoped(metric.name, scope),
        scope=scope,
        baseline=before,
        candidate=after,
        delta=delta,
        delta_pct=100 * delta / abs(before) if delta is not None and before else 0.0 if delta == 0 else None,
        ci_low=interval[0] if interval else None,
        ci_high=interval[1] if interval else None,
        status=status,
        better=metric.better,
        cases=cases,
        note=note,
    )


def _classify(side: Observations, rounds: int | None, cases: Mask) -> dict[str, Classification]:
    confusions: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for case, repetition, name, expected, predicted in side.labels:
        if cases[case] and (rounds is None or repetition < rounds):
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


def pass_all_k(passes: Ints, trials: Ints, k: int) -> float:
    """The chance that k tries of a case all pass, over the cases that had as many."""
    tallies, counts = np.unique((passes + 1j * trials)[trials >= k], return_counts=True)
    return float(np.average([comb(int(t.real), k) / comb(int(t.imag), k) for t in tallies], weights=counts))


def pass_at_k(passes: Ints, trials: Ints, k: int) -> float:
    """The chance that at least one does."""
    return 1 - pass_all_k(trials - passes, trials, k)
