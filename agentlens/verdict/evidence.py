"""What a verdict is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from agentlens.core.gates import Acceptance, Gates
from agentlens.core.records import CaseRecord, Experiment, Trial
from agentlens.stats.arrays import Mask
from agentlens.stats.observations import Observations
from agentlens.stats.study import DEFAULT_MARGINS, Margin, Study
from agentlens.verdict.model import CaseRow, ModelCalls

UNTOUCHED = "untouched cases"
"""The scope without the cases that the change added or edited, which must not offset a fall in the others."""


def tag_scope(tag: str) -> str:
    return f"tag {tag}"


@dataclass(frozen=True)
class CaseChanges:
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()

    @classmethod
    def between(cls, before: Mapping[str, str | None], after: Mapping[str, str | None]) -> "CaseChanges":
        """From each side's fingerprints by case id."""
        return cls(
            added=tuple(case for case in after if case not in before),
            removed=tuple(case for case in before if case not in after),
            changed=tuple(case for case, new in after.items() if new and before.get(case) not in (None, new)),
        )


@dataclass(frozen=True)
class Policy:
    """The gates, with only those `accept` entries that this change adds."""

    gates: Gates | None = None
    accepted: tuple[Acceptance, ...] = ()

    def with_more(self, more: Gates | None) -> "Policy":
        if more is None or self.gates is None:
            return Policy(self.gates or more, self.accepted)
        gates, case_passes = self.gates.gates + more.gates, self.gates.case_passes + more.case_passes
        return Policy(replace(self.gates, gates=gates, case_passes=case_passes), self.accepted)

    def reason_for_case(self, case: str) -> str | None:
        return next((entry.reason for entry in self.accepted if entry.case == case), None)

    def reason_for_metric(self, metric: str) -> str | None:
        covering = (metric, metric.partition(".")[0], metric.replace("_p95", ""))
        return next((entry.reason for entry in self.accepted if entry.metric in covering), None)

    @property
    def accepts_broken_baseline(self) -> bool:
        return any(entry.baseline for entry in self.accepted)


@dataclass(kw_only=True)
class Evidence:
    cases: Sequence[CaseRecord]
    study: Study
    policy: Policy
    candidate: Experiment
    baseline: Experiment | None = None
    changes: CaseChanges = field(default_factory=CaseChanges)
    trials_of: Callable[[Observations, str | None], Sequence[Trial]]
    """The stored trials behind one of the study's sides: of one case, or with None, those that carry labels."""
    reproduce: Callable[[str], str] | None = None
    settled: Mapping[str, CaseRow] = field(default_factory=dict)
    """Cases of stored experiments that fresh runs have since decided."""
    notes: list[str] = field(default_factory=list)
    trials: int = 0
    spent_usd: float | None = None
    model_calls: ModelCalls = field(default_factory=ModelCalls)
    cut_short: str | None = None
    """Why the planned trials did not all run."""
    never_answered: str | None = None
    """The first error of a candidate that raised in every trial."""


def tagged(cases: Sequence[CaseRecord], tag: str) -> Mask:
    return np.array([tag in case.tags for case in cases])


def new_study(cases: Sequence[CaseRecord], policy: Policy = Policy(), changes: CaseChanges = CaseChanges()) -> Study:
    """With no trials yet, and no baseline."""
    gates = policy.gates or Gates()
    scopes = {tag_scope(gate.tag): tagged(cases, gate.tag) for gate in gates.gates if gate.tag}
    touched = {*changes.added, *changes.changed}
    untouched = np.array([case.id not in touched for case in cases])
    if untouched.any() and not untouched.all():
        scopes[UNTOUCHED] = untouched
    groups = None
    if any(case.group for case in cases):
        groups = np.unique([case.group or case.id for case in cases], return_inverse=True)[1]
    accepted = {entry.case for entry in policy.accepted}
    margins = {metric: Margin(margin.pct / 100, margin.absolute) for metric, margin in gates.margins.items()}
    return Study(
        candidate=Observations(len(cases)),
        groups=groups,
        scopes=scopes,
        margins={**DEFAULT_MARGINS, **margins},
        excused=np.array([case.expected_failure or case.id in accepted for case in cases]),
        one_break_blocks=any((gate.name, gate.max, gate.tag) == ("case_regressions", 0, None) for gate in gates.gates),
        is_accepted=lambda metric: policy.reason_for_metric(metric) is not None,
    )
