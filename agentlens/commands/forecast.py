"""`power` and `--dry-run`: what stored trials say about runs that have not happened yet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agentlens.core.errors import UsageError
from agentlens.core.options import Options
from agentlens.core.records import Experiment
from agentlens.history.cases import HISTORY
from agentlens.project.project import Project
from agentlens.stats.arrays import Floats, Ints
from agentlens.stats.observations import Observations
from agentlens.stats.power import Forecast, Power, likely_rates
from agentlens.store import MARKED
from agentlens.store.database import exists
from agentlens.store.store import Store, open_store
from agentlens.verdict.evidence import new_study

_MOST_CASES_TO_MULTIPLY = 1000


@dataclass(frozen=True)
class Past:
    """The stored trials of one version of the agent."""

    experiments: Sequence[Experiment]
    rates: Floats
    groups: Ints | None
    trials_per_case: float
    cost_usd: float | None
    latency_ms: float | None


@dataclass(frozen=True)
class Scenario:
    cases: int
    repetitions: int
    power: Power


@dataclass(frozen=True)
class Estimate:
    cases: int
    least_runs: int
    expected_runs: float | None = None
    cost_usd: float | None = None
    seconds: float | None = None


def power(suite: Path, options: Options) -> tuple[Past, Iterator[Scenario]]:
    project = Project(suite, options)
    past = _past(project)
    if past is None:
        raise UsageError(f"No trials of this suite are stored. Run `agentlens run {suite} --repetitions 3` first.")
    repetitions, size = project.suite.repetitions, len(past.rates)
    designs = [(1, repetitions), (1, repetitions + 2)]
    designs += [(times, repetitions) for times in (2, 4) if size <= _MOST_CASES_TO_MULTIPLY]

    def scenario(times: int, repeats: int) -> Scenario:
        groups = None if past.groups is None else np.add.outer(np.arange(times), past.groups * times).ravel()
        return Scenario(size * times, repeats, Forecast(np.tile(past.rates, times), repeats, groups).power())

    return past, (scenario(*design) for design in designs)


def estimate(suite: Path, options: Options, *, sides: int, stored_baseline: bool = False) -> Estimate:
    project = Project(suite, options)
    cases, repetitions = len(project.cases), project.suite.repetitions
    least = cases * repetitions * (1 if stored_baseline else sides)
    past = _past(project)
    if past is None:
        return Estimate(cases, least)
    runs: float = least
    if sides == 2:
        stored = round(past.trials_per_case) if stored_baseline else 0
        runs = Forecast(past.rates, repetitions, past.groups, stored).runs() * cases / len(past.rates)
    return Estimate(
        cases,
        least,
        runs,
        cost_usd=None if past.cost_usd is None else runs * past.cost_usd,
        seconds=None if past.latency_ms is None else runs * past.latency_ms / 1000 / project.suite.concurrency,
    )


def _past(project: Project) -> Past | None:
    if not exists(project.options.db):
        return None
    size = len(project.records)
    tallies, measures = np.zeros((2, size), dtype=np.int64), {"cost_usd": [np.empty(0)], "latency_ms": [np.empty(0)]}
    with open_store(project.options.db) as store:
        experiments = _of_one_version(store, project.suite.name)
        for experiment in experiments:
            same = {
                case.id
                for case in store.cases(experiment)
                if case.fingerprint in (None, project.fingerprints.get(case.id))
            }
            positions = {case.id: index for index, case in enumerate(project.records) if case.id in same}
            observed = store.observe(experiment, positions, Observations(size))
            tallies += observed.tally(experiment.rounds)
            for metric, values in measures.items():
                values.append(observed.values(metric, experiment.rounds)[1])
    study = new_study(project.records)
    known = (tallies[1] > 0) & study.counted()
    if not known.any():
        return None
    cost, latency = (float(v.mean()) if len(v := np.concatenate(values)) else None for values in measures.values())
    passes, trials = tallies[:, known]
    groups = None if study.groups is None else study.groups[known]
    return Past(experiments, likely_rates(passes, trials), groups, float(np.median(trials)), cost, latency)


def _of_one_version(store: Store, suite: str) -> list[Experiment]:
    """Recent experiments on one version of the agent: across versions, a change would pass for noise."""
    versions: dict[object, list[Experiment]] = {}
    recent = [*filter(None, [store.look_up(MARKED, suite)]), *store.experiments(suite, HISTORY)]
    for each in {
        each.id: each for each in recent if each.complete and not each.selection and each.suite == suite
    }.values():
        versions.setdefault(each.version, []).append(each)
    # Past three rounds, noise is known well enough that the marked baseline, or else the newest, is the better guide.
    return max(versions.values(), key=lambda found: min(sum(each.rounds or 1 for each in found), 3), default=[])
