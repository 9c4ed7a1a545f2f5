"""The `accept` entries that would let a blocked change through."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentlens.core.gates import Acceptance
from agentlens.stats.comparison import Comparison
from agentlens.verdict.gating import blocking_cases, blocking_metrics, gate_rows
from agentlens.verdict.metric_rows import MetricTable
from agentlens.verdict.model import CaseRow


def entries_needed(
    comparison: Comparison, metrics: MetricTable, cases: Sequence[CaseRow]
) -> tuple[tuple[Acceptance, ...], tuple[str, ...]]:
    """The entries, and the gates that fail even with them.

    Cases come first. A metric that only they pulled down needs no entry, which would excuse any later fall too.
    """
    suite = comparison.candidate.experiment.suite if comparison.gates.is_shared else None
    entries: list[Acceptance] = []
    while more := list(_blockers(comparison, metrics, cases, suite)):
        entries += more
        comparison = comparison.accepting(more)
        metrics = MetricTable(comparison)
        accepted = {entry.case for entry in more}
        cases = [replace(case, excused=True) if case.id in accepted else case for case in cases]
    left = (gate.name for gate in gate_rows(comparison, metrics, cases) if gate.status == "fail")
    return tuple(entries), tuple(dict.fromkeys(left))


def _blockers(
    comparison: Comparison, metrics: MetricTable, cases: Sequence[CaseRow], suite: str | None
) -> Iterator[Acceptance]:
    if ids := blocking_cases(comparison, metrics, cases):
        return (Acceptance(case=each, suite=suite) for each in ids)
    return (Acceptance(metric=each, suite=suite) for each in blocking_metrics(comparison, metrics))
