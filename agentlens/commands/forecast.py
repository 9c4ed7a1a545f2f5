"""`power` and `--dry-run`: what stored trials say about runs that have not happened yet."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.metrics import COST, LATENCY
from agentlens.core.options import Options
from agentlens.core.records import CaseRecord, Experiment
from agentlens.sides.checkout import Checkout
from agentlens.sides.events import find_base
from agentlens.sides.identity import carried, lineage
from agentlens.sides.side import working_tree
from agentlens.stats.arrays import Floats
from agentlens.stats.observations import Observations
from agentlens.stats.power import Forecast, Power, likely_rates
from agentlens.store import MARKED, open_store
from agentlens.store.database import exists
from agentlens.store.history import HISTORY, same_cases
from agentlens.store.memory import recall
from agentlens.store.store import Store
from agentlens.suite.load_gates import check_gates_fit

_MOST_CASES_TO_MULTIPLY = 1000


class Past(NamedTuple):
    """The stored trials of one version of the agent."""

    experiments: Sequence[Experiment]
    rates: Floats
    cases: Sequence[CaseRecord]
    trials_per_case: float
    cost_usd: float | None
    latency_ms: float | None
    remembered: int = 0
    """How many trials of a case `check` would remember."""


class Scenario(NamedTuple):
    cases: int
    repetitions: int
    power: Power


class Estimate(NamedTuple):
    cases: int
    least_runs: int
    expected_runs: float | None = None
    cost_usd: float | None = None
    seconds: float | None = None
    remembered: int = 0
    """Stored trials of a case."""


def power(suite: Path, options: Options) -> tuple[Past, Iterator[Scenario]]:
    checkout = Checkout(suite, options)
    past = _past(checkout)
    if past is None:
        raise UsageError(f"No trials of this suite are stored. Run `agentlens run {suite} --repetitions 3` first.")
    repetitions, size = checkout.suite.repetitions, len(past.rates)
    remembered = _remembered(checkout, None)
    designs = [(1, repetitions), (1, repetitions + 2)]
    designs += [(times, repetitions) for times in (2, 4) if size <= _MOST_CASES_TO_MULTIPLY]

    def scenario(times: int, repeats: int) -> Scenario:
        cases = [
            CaseRecord(f"{copy} {case.id}", group=case.group and f"{copy} {case.group}")
            for copy in range(times)
            for case in past.cases
        ]
        return Scenario(size * times, repeats, Forecast(np.tile(past.rates, times), repeats, cases, remembered).power())

    return past._replace(remembered=remembered), (scenario(*design) for design in designs)


def _remembered(checkout: Checkout, base: str | None) -> int:
    """How many trials of a case `check` would remember."""
    options, repository = checkout.options, checkout.repository
    if not (repository and exists(options.db)) or options.fresh or options.cassette or options.shard:
        return 0
    with open_store(options.db) as store, suppress(NoVerdict):
        if (commit := repository.resolve(base) if base else find_base(repository)) and not checkout.compares_outputs:
            ancestors, like = lineage(repository, commit), working_tree(checkout).experiment
            like.tree, like.carried = ancestors[commit], carried(checkout)
            memory = recall(store, like, ancestors, checkout.records)[1]
            return round(float(np.median(memory.tally[1]))) if memory else 0
    return 0


def estimate(
    suite: Path, options: Options, *, sides: int, base: str | None = None, stored_baseline: bool = False
) -> Estimate:
    checkout = Checkout(suite, options)
    check_gates_fit(checkout.gates, checkout.suite)
    cases, repetitions = len(checkout.cases), checkout.suite.repetitions
    remembered = _remembered(checkout, base) if sides == 2 and not stored_baseline else 0
    least = cases * repetitions * (1 if stored_baseline or remembered else sides)
    past = _past(checkout)
    if past is None:
        return Estimate(cases, least)
    runs: float = least
    if sides == 2:
        stored = round(past.trials_per_case) if stored_baseline else remembered
        runs = Forecast(past.rates, repetitions, past.cases, stored).runs() * cases / len(past.rates)
    return Estimate(
        cases,
        least,
        runs,
        cost_usd=None if past.cost_usd is None else runs * past.cost_usd,
        seconds=None if past.latency_ms is None else runs * past.latency_ms / 1000 / checkout.suite.concurrency,
        remembered=remembered,
    )


def _past(checkout: Checkout) -> Past | None:
    if not exists(checkout.options.db):
        return None
    size = len(checkout.records)
    tallies, measures = np.zeros((2, size), dtype=np.int64), {COST: [np.empty(0)], LATENCY: [np.empty(0)]}
    with open_store(checkout.options.db) as store:
        experiments = _of_one_version(store, checkout.suite.name)
        for experiment in experiments:
            same = same_cases(store, experiment, checkout.records)
            observed = store.observe(experiment, same, Observations(experiment, size))
            tallies += observed.tally(experiment.rounds)
            for metric, values in measures.items():
                values.append(observed.values(metric, experiment.rounds)[1])
    known = (tallies[1] > 0) & [not case.expected_failure for case in checkout.records]
    if not known.any():
        return None
    cost, latency = (float(v.mean()) if len(v := np.concatenate(values)) else None for values in measures.values())
    passes, trials = tallies[:, known]
    cases = list(compress(checkout.records, known))
    return Past(experiments, likely_rates(passes, trials), cases, float(np.median(trials)), cost, latency)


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
