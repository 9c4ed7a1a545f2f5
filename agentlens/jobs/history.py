"""What the store adds to a verdict: the trials behind it, and earlier experiments."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from agentlens.records import CaseRecord, Experiment, Trial
from agentlens.stats.arrays import Mask
from agentlens.stats.observations import Observations
from agentlens.store.store import Store

HISTORY = 20
"""How many of a suite's latest experiments say whether a case is flaky."""


def trial_reader(
    store: Store, experiments: Mapping[Observations, Experiment]
) -> Callable[[Observations, str | None], Sequence[Trial]]:
    def read(side: Observations, case: str | None) -> Sequence[Trial]:
        return list(store.trials(experiments[side], case, labelled=case is None)) if side in experiments else []

    return read


def known_flaky(store: Store, suite: str, cases: Sequence[CaseRecord], besides: Sequence[Experiment]) -> Mask:
    """Cases that both passed and failed within one earlier experiment. Between two, the code may have changed."""
    mixed: set[tuple[str, str | None]] = set()
    for experiment in store.experiments(suite, HISTORY):
        if all(experiment.id != other.id for other in besides):
            ids = {case for case, (passes, trials) in store.tallies(experiment).items() if 0 < passes < trials}
            mixed.update(
                (case.id, case.fingerprint) for case in (store.cases(experiment) if ids else ()) if case.id in ids
            )
    return np.array([(case.id, case.fingerprint) in mixed for case in cases])
