"""How each case has fared in earlier experiments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agentlens.core.records import CaseRecord, Experiment
from agentlens.stats.arrays import Mask

if TYPE_CHECKING:
    from agentlens.store.store import Store

HISTORY = 20
"""How many of a suite's latest experiments say whether a case is flaky."""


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
