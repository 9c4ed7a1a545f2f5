"""What the store adds to a verdict: the trials behind it, and earlier experiments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agentlens.records import CaseRecord, Experiment, Trial
from agentlens.stats.arrays import Mask
from agentlens.stats.observations import Observations

if TYPE_CHECKING:
    from agentlens.store.store import Store

HISTORY = 20
"""How many of a suite's latest experiments say whether a case is flaky."""


def trial_reader(
    store: Store, experiments: Mapping[Observations, Experiment]
) -> Callable[[Observations, str | None], Sequence[Trial]]:
    def read(side: Observations, case: str | None) -> Sequence[Trial]:
        return list(store.trials(experiments[side], case, labelled=case is None)) if side in experiments else []

    return read


def known_flaky(store: Store, cases: Sequence[CaseRecord], *sides: Experiment) -> Mask:
    """Cases that both passed and failed within one other experiment on a side's code, or on a base commit.

    Any other branch may have made the case flaky itself, and must not excuse a break here.
    """
    versions, ids = {side.version for side in sides}, {side.id for side in sides}
    recent = (each for each in store.experiments(sides[-1].suite, HISTORY) if each.id not in ids)
    earlier = [each for each in recent if each.version in versions or each.role in ("base", "baseline")]
    return np.array([history.flakiness > 0 for history in case_histories(store, earlier, cases)])


class CaseHistory(NamedTuple):
    id: str
    tallies: list[tuple[int, int] | None]
    """Passes and scored trials in each experiment; None where it did not run the case as it is written now."""

    @property
    def flakiness(self) -> float:
        """The chance that two runs of the same code disagree. Zero until some experiment has repeated the case."""
        counted = [tally for tally in self.tallies if tally]
        pairs = sum(trials * (trials - 1) for _, trials in counted)
        return 2 * sum(passes * (trials - passes) for passes, trials in counted) / pairs if pairs else 0.0


def case_histories(store: Store, experiments: Sequence[Experiment], cases: Sequence[CaseRecord]) -> list[CaseHistory]:
    histories = [CaseHistory(case.id, []) for case in cases]
    for experiment in experiments:
        tallies, then = store.tallies(experiment), {case.id: case.fingerprint for case in store.cases(experiment)}
        for case, history in zip(cases, histories, strict=True):
            history.tallies.append(tallies.get(case.id) if then.get(case.id) == case.fingerprint else None)
    return histories


def outdated(store: Store, keep: int, older_than_days: float) -> list[Experiment]:
    """Those that are both old and not among their suite's newest, unless something that stays refers to them."""
    cutoff, seen = datetime.now(UTC) - timedelta(days=min(older_than_days, 100_000)), Counter[str]()
    staying: set[int | None] = {each.id for each in store.baselines().values()}
    experiments = store.experiments()
    for each in experiments:
        seen[each.suite] += 1
        if seen[each.suite] <= keep or datetime.fromisoformat(each.created_at) > cutoff or each.id in staying:
            staying |= {each.id, each.paired_with}
    return [each for each in experiments if each.id not in staying]
