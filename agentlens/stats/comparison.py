"""Everything that a verdict rests on. The planner reads one while trials arrive, and `decide` reads the stored one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from agentlens.core.gates import Acceptance, CounterRule, Gates, Margin
from agentlens.core.metrics import Metric, find_metric
from agentlens.core.records import CaseRecord, Facts, Mode, Trial
from agentlens.stats.arrays import Floats, Ints, Mask
from agentlens.stats.budget import LOOKS, MOST_LOOKS
from agentlens.stats.memory import Memory
from agentlens.stats.observations import Observations
from agentlens.stats.screening import Screening

WHOLE_SUITE = ""
UNTOUCHED = "untouched cases"
"""The scope without the cases that the change added or edited, which must not offset a fall in the others."""


def tag_scope(tag: str | None) -> str:
    return f"tag {tag}" if tag else WHOLE_SUITE


@dataclass(frozen=True, kw_only=True)
class Comparison:
    mode: Mode
    cases: Sequence[CaseRecord]
    gates: Gates = field(default_factory=Gates)
    """With only those `accept` entries that this change adds."""
    candidate: Observations
    base: Observations | None = None
    """When PAIRED or SCREENED: trials run in pairs with the candidate's, repetition k of a case with repetition k."""
    stored: Observations | None = None
    """When SCREENED, STORED or APART: the baseline's trials, from another time."""
    memory: Memory | None = None
    """When SCREENED: `stored`, with the trials of earlier versions."""
    solo: Observations | None = None
    """When SCREENED: the candidate's further trials alone. They only steer, so no pair or metric has them."""
    known_flaky: frozenset[str] = frozenset()
    recheck: "Comparison | None" = None
    """When APART: fresh pairs of the cases that the stored trials left open."""
    examples: Mapping[str, tuple[Trial | None, Trial]] = field(default_factory=dict)
    """For the cases to explain: a passing trial of the baseline, and a failing one of the candidate."""

    def __post_init__(self) -> None:
        assert bool(self.base) == (self.mode in (Mode.PAIRED, Mode.SCREENED))
        assert bool(self.stored) == (self.mode not in (Mode.ALONE, Mode.PAIRED))
        assert bool(self.memory) == bool(self.solo) == (self.mode is Mode.SCREENED)

    @property
    def facts(self) -> Facts:
        return self.candidate.experiment.facts

    @property
    def error_share(self) -> float:
        """This suite's part of the chance of a false alarm."""
        return 1 / self.facts.suites

    @property
    def screening(self) -> int:
        return self.candidate.experiment.screening or 1

    @property
    def is_adaptive(self) -> bool:
        """Whether trials were run because of other trials' outcomes."""
        return self.mode not in (Mode.ALONE, Mode.APART)

    def screened(self) -> Screening | None:
        if not (self.memory and self.solo):
            return None
        stage = self.candidate.counts(self.screening), self.solo.counts()
        if stage not in self._screenings:
            broke_before = self.among(set(self.facts.broke_before))
            self._screenings[stage] = Screening(self.memory, self.candidate, self.solo, self.screening, broke_before)
        return self._screenings[stage]

    @cached_property
    def _screenings(self) -> dict[object, Screening]:
        return {}

    def observations_for(self, purpose: str) -> Observations:
        """Where the candidate's trials of a step go."""
        return self.solo if self.solo and purpose == "solo" else self.candidate

    def nobody(self) -> Mask:
        return np.zeros(len(self.cases), dtype=bool)

    def among(self, ids: frozenset[str] | set[str]) -> Mask:
        return np.array([case.id in ids for case in self.cases]) if ids else self.nobody()

    @cached_property
    def counted(self) -> Mask:
        """All cases but those that are accepted, expected to fail, or found to fail on the rechecked base too."""
        excused = {entry.case for entry in self.gates.accept if entry.case}
        excused |= {case.id for case in self.cases if case.expected_failure}
        return ~self.among(excused) & ~self.fails_on_recheck

    @cached_property
    def fails_on_recheck(self) -> Mask:
        if not (self.recheck and self.recheck.base):
            return self.nobody()
        (base_passes, base_trials), (passes, _) = self.recheck.base.tally(), self.recheck.candidate.tally()
        failing = np.flatnonzero((base_trials > 0) & (base_passes + passes == 0))
        # Unless a further check broke in them, they passed only in the stored trials.
        rechecked = self.recheck.base, self.recheck.candidate
        failing = failing[[same_checks_fail(case, *rechecked) for case in failing.tolist()]]
        return self.among({self.recheck.cases[index].id for index in failing.tolist()})

    @cached_property
    def groups(self) -> Ints | None:
        if not any(case.group for case in self.cases):
            return None
        return np.unique([case.group or case.id for case in self.cases], return_inverse=True)[1]

    @cached_property
    def scopes(self) -> dict[str, Mask]:
        """The whole suite, and the parts of it whose metrics are tested too."""
        tags = {gate.rule.tag: None for gate in self.gates.gates if gate.rule.tag}
        scopes = {tag_scope(tag): np.array([tag in case.tags for case in self.cases]) for tag in tags}
        untouched = ~self.among({*self.facts.changes.added, *self.facts.changes.changed})
        if self.is_adaptive and untouched.any() and not untouched.all():
            scopes[UNTOUCHED] = untouched
        return {WHOLE_SUITE: ~self.nobody(), **scopes}

    @property
    def one_break_blocks(self) -> bool:
        """Then a confirmed case settles the verdict, and no further round could change it."""
        return any((gate.name, gate.rule) == ("case_regressions", CounterRule(max=0)) for gate in self.gates.gates)

    def accepting(self, entries: Iterable[Acceptance]) -> "Comparison":
        """The same trials, as the next check will see them if the gates file gains these entries."""
        return replace(self, gates=msgspec.structs.replace(self.gates, accept=(*self.gates.accept, *entries)))

    def metric(self, name: str) -> Metric | None:
        return find_metric(name, self.candidate.experiment.metrics)

    def margin(self, metric: Metric) -> Margin | None:
        return self.gates.margins.get(metric.name, metric.margin)

    def accepts_case(self, case: str) -> bool:
        return any(entry.case == case for entry in self.gates.accept)

    def accepts(self, metric: Metric) -> bool:
        covering = (metric.name, metric.name.partition(".")[0], metric.tail_of)
        return any(entry.metric in covering for entry in self.gates.accept if entry.metric)

    def is_live(self) -> bool:
        """Whether the metrics' baseline is the paired trials."""
        if self.base and self.mode is Mode.SCREENED:
            return int(self.base.depth().min()) >= self.screening
        return self.mode is Mode.PAIRED

    def rounds(self) -> int | None:
        """Repetitions that every case has. Metrics use only these, because the others go to suspects."""
        if not self.is_adaptive:
            return self.candidate.experiment.rounds or self.candidate.experiment.screening
        sides = [self.candidate, self.base] if self.base and self.is_live() else [self.candidate]
        whole = min(int(side.depth().min()) for side in sides)
        return min(max(whole, self.screening), self.screening + (MOST_LOOKS if self.memory else LOOKS - 1))

    def baseline_tally(self) -> tuple[Ints, Ints]:
        """Each case's passes and scored trials on the base, or the stored ones where the base has none."""
        nothing = Observations(self.candidate.experiment, len(self.cases))
        live, stored = (self.base or nothing).tally(), (self.stored or nothing).tally()
        passes, trials = np.where(live[1] > 0, live, stored)
        return passes, trials

    def drifted(self) -> Mask:
        """Cases that always passed in the stored baseline, and never on the base when it was run again."""
        if self.base is None or self.stored is None:
            return self.fails_on_recheck
        (stored_passes, stored_trials), (passes, trials) = self.stored.tally(), self.base.tally()
        drifted: Mask = (stored_trials > 0) & (stored_passes == stored_trials) & (trials > 0) & (passes == 0)
        return drifted & ~np.equal(*self.candidate.tally())


def same_checks_fail(case: int, base: Observations, candidate: Observations) -> bool:
    always = {check for check, share in candidate.failure_shares(case, None).items() if share == 1}
    return always <= base.failure_shares(case, None).keys()


class Means:
    """Each case's mean of each metric on both sides, as they stand. Make a new one after more trials."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.rounds = comparison, comparison.rounds()
        live = comparison.is_live()
        self.baseline = comparison.base if live else comparison.stored
        self.baseline_rounds = self.baseline.experiment.rounds if self.baseline and not live else self.rounds
        # Memory chose to finish the first pairs, and their halves ran at different times. So they prove nothing.
        self.is_provisional = bool(comparison.memory and live and self.rounds == comparison.screening)
        self.skipped = comparison.screening if comparison.memory and live and not self.is_provisional else 0
        self.look = None
        if self.rounds and comparison.is_adaptive:
            self.look = self.rounds - comparison.screening + (not self.skipped)
        self._drifted = comparison.nobody() if live else comparison.drifted()
        self._screened = None if live else comparison.screened()
        self._means: dict[str, tuple[Floats, Floats]] = {}

    def metrics(self) -> list[Metric]:
        """Those that the candidate has values of."""
        return list(filter(None, map(self.comparison.metric, self.comparison.candidate.metrics)))

    def of(self, metric: str) -> tuple[Floats, Floats]:
        if metric not in self._means:
            after = self.comparison.candidate.means(metric, self.rounds, self.skipped)
            before = np.full_like(after, np.nan)
            if self.baseline:
                before = self.baseline.means(metric, self.baseline_rounds, self.skipped)
            if self.baseline and self._screened and (repeats := (self._screened.repeated >= 0).all(axis=1)).any():
                # A trial that repeats a stored one is compared with that, not with the luck of all the others.
                before = np.where(repeats, self.baseline.means_at(metric, self._screened.repeated), before)
            if self.comparison.base and self._drifted.any():
                before = np.where(self._drifted, self.comparison.base.means(metric), before)
            self._means[metric] = before, after
        return self._means[metric]
