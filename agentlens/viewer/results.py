"""What the pages on a suite need of each experiment, read once while the viewer runs."""

from functools import cached_property

from agentlens.core.metrics import PASS_RATE
from agentlens.core.records import CaseRecord, Experiment
from agentlens.stats.observations import Observations
from agentlens.store.history import extent
from agentlens.store.store import Store
from agentlens.verdict.ranking import mean_of


class Results:
    def __init__(self, store: Store, experiment: Experiment) -> None:
        records = store.cases(experiment)
        self.experiment, self.cases = experiment, {case.id: case for case in records}
        self.tallies = store.tallies(experiment)
        self.ran = extent(experiment, records, store.tallies(experiment, experiment.rounds))

    def rate(self, case: str) -> float | None:
        passes, trials = self.tallies.get(case, (0, 0))
        return passes / trials if trials else None

    def has_same(self, case: CaseRecord) -> bool:
        return case.id in self.cases and case.is_same(self.cases[case.id])

    @cached_property
    def troubled(self) -> set[str]:
        """The cases that failed at least once."""
        return {case for case, (passes, trials) in self.tallies.items() if passes < trials}

    @cached_property
    def failing(self) -> set[str]:
        """Those that never passed."""
        return {case for case in self.troubled if not self.tallies[case][0]}


def results_of(store: Store, experiment: Experiment) -> Results:
    return Results(store, experiment)


def means_of(store: Store, experiment: Experiment) -> dict[str, float | None]:
    """Of each metric but the pass rate."""
    cases = store.cases(experiment)
    observed = store.observe(
        experiment, {case.id: at for at, case in enumerate(cases)}, Observations(experiment, len(cases))
    )
    return {name: mean_of(name, observed, cases) for name in observed.metrics if name != PASS_RATE}
