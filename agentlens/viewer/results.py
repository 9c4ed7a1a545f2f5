"""What the pages on a suite need of each experiment, read once while the viewer runs."""

import threading
from functools import cached_property

from agentlens.core.metrics import PASS_RATE
from agentlens.core.records import CaseRecord, Experiment
from agentlens.stats.observations import Observations
from agentlens.store.history import extent
from agentlens.store.store import Store
from agentlens.verdict.ranking import mean_of

_MOST_KEPT = 300


class Results:
    def __init__(self, store: Store, experiment: Experiment, like: "Results | None") -> None:
        """Most experiments have the same cases as the one before, so they share one copy with `like`."""
        records = store.cases(experiment)
        cases = {case.id: case for case in records}
        self.experiment, self.tallies = experiment, store.tallies(experiment)
        self.cases: dict[str, CaseRecord] = like.cases if like and like.cases == cases else cases
        self.ran = extent(store, experiment, records, self.tallies)
        self._means: dict[str, float | None] | None = None

    def rate(self, case: str) -> float | None:
        passes, trials = self.tallies.get(case, (0, 0))
        return passes / trials if trials else None

    def has_same(self, case: CaseRecord) -> bool:
        own = self.cases.get(case.id)
        return own is case or (own is not None and case.is_same(own))

    @cached_property
    def troubled(self) -> set[str]:
        """The cases that failed at least once."""
        return {case for case, (passes, trials) in self.tallies.items() if passes < trials}

    @cached_property
    def failing(self) -> set[str]:
        """Those that never passed."""
        return {case for case in self.troubled if not self.tallies[case][0]}

    def means(self, store: Store) -> dict[str, float | None]:
        """Of each metric but the pass rate. They take every trial's summary, so they are read only when wanted."""
        if self._means is None:
            cases, places = list(self.cases.values()), {case: place for place, case in enumerate(self.cases)}
            observed = store.observe(self.experiment, places, Observations(self.experiment, len(cases)))
            self._means = {name: mean_of(name, observed, cases) for name in observed.metrics if name != PASS_RATE}
        return self._means


class KeptResults:
    """A complete experiment gets no more trials without a change to its record."""

    def __init__(self) -> None:
        self._kept: dict[int, Results] = {}
        self._lock = threading.Lock()

    def of(self, store: Store, experiment: Experiment) -> Results:
        with self._lock:
            found = self._kept.pop(experiment.id, None)
            if not (found and experiment.complete and found.experiment == experiment):
                found = Results(store, experiment, next(reversed(self._kept.values()), None))
            self._kept[experiment.id] = found
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            return found
