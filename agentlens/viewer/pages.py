"""The viewer's pages: each reads the store and returns HTML."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from agentlens.commands.reports import report_of
from agentlens.core.errors import UsageError
from agentlens.core.gates import Gates
from agentlens.core.records import Experiment
from agentlens.report import html
from agentlens.sides.repository import Repository
from agentlens.store.comparisons import against, read_comparison
from agentlens.store.store import Store
from agentlens.verdict.decide import decide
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
    after = store.find(query["candidate"], complete=True)
    before = store.find(query["baseline"], after.suite, complete=True)
    return _report(store, decide(read_comparison(store, against(store, after, before), Gates())))


def history(store: Store, query: Query) -> str:
    suite = query.get("suite", "")
    found = store.experiments(suite)
    if not found:
        raise UsageError(f"No experiment of the suite `{suite}` is stored.")
    along = metric_history(store, found, Repository.find(Path.cwd()))
    return html.page("history", suite=suite, history=along, flaky=flakiest(store, found))


def _report(store: Store, verdict: Verdict) -> str:
    return html.report_page(verdict, store.trials_by_id, served=True)


def _pass_rates(store: Store, experiment: Experiment) -> PassRates:
    return PassRates(len(store.cases(experiment)), store.pass_rate(experiment))
