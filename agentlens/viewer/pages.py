"""The viewer's pages: each reads the store and returns HTML."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from agentlens.errors import UsageError
from agentlens.jobs.evidence import evidence_of, require_complete
from agentlens.jobs.reports import report_of
from agentlens.records import Experiment, Trial
from agentlens.report import html
from agentlens.store.store import Store
from agentlens.trees.repository import Repository
from agentlens.verdict.decide import decide
from agentlens.verdict.evidence import Policy
from agentlens.verdict.model import Verdict
from agentlens.viewer.history import flakiest, metric_history

Query = Mapping[str, str]

_MOST_LISTED = 20


class PassRates(NamedTuple):
    cases: int
    mean: float | None


class SuiteListing(NamedTuple):
    name: str
    experiments: list[Experiment]
    listed: list[tuple[Experiment, PassRates]]
    marked: int | None


def experiments(store: Store, query: Query) -> str:
    """The latest of each suite, or all of one."""
    by_suite = defaultdict(list)
    for each in store.experiments(query.get("suite")):
        by_suite[each.suite].append(each)
    marked = {suite: each.id for suite, each in store.baselines().items()}
    most = None if "suite" in query else _MOST_LISTED
    suites = [
        SuiteListing(name, found, [(each, _pass_rates(store, each)) for each in found[:most]], marked.get(name))
        for name, found in by_suite.items()
    ]
    return html.page("experiments", suites=suites)


def experiment(store: Store, query: Query) -> str:
    return _report(store, report_of(store, store.find(query["experiment"])))


def comparison(store: Store, query: Query) -> str:
    if not (query.get("baseline") and query.get("candidate")):
        raise UsageError("Choose a baseline and a candidate from the experiments.")
    after = require_complete(store.find(query["candidate"]))
    before = require_complete(store.find(query["baseline"], after.suite))
    return _report(store, decide(evidence_of(store, after, before, Policy())))


def history(store: Store, query: Query) -> str:
    suite = query.get("suite", "")
    found = store.experiments(suite)
    if not found:
        raise UsageError(f"No experiment of the suite `{suite}` is stored.")
    along = metric_history(store, found, Repository.find(Path.cwd()))
    return html.page("history", suite=suite, history=along, flaky=flakiest(store, found))


def _report(store: Store, verdict: Verdict) -> str:
    def trials_of(number: int) -> Iterable[Trial]:
        # A stored verdict can outlive its baseline.
        found = store.look_up(str(number))
        return store.trials(found) if found and found.id == number else ()

    return html.report_page(verdict, trials_of, served=True)


def _pass_rates(store: Store, experiment: Experiment) -> PassRates:
    tallies = store.tallies(experiment, experiment.rounds)
    rates = [passes / trials for passes, trials in tallies.values() if trials]
    return PassRates(len(tallies), fmean(rates) if rates else None)
