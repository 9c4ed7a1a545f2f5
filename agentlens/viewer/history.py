"""A suite over time: its metrics along the default branch, and its flakiest cases."""

from collections.abc import Sequence
from typing import NamedTuple

from agentlens.core.errors import NoVerdict
from agentlens.core.gates import Gates
from agentlens.core.records import Experiment
from agentlens.sides.repository import Repository
from agentlens.store.comparisons import against, read_comparison
from agentlens.store.history import HISTORY, CaseHistory, case_histories
from agentlens.store.store import Store
from agentlens.verdict.metric_rows import MetricTable
from agentlens.verdict.model import MetricRow

_MOST_POINTS = 60
_MOST_FLAKY = 50


class Series(NamedTuple):
    metric: MetricRow
    values: list[float | None]

    @property
    def is_one_check(self) -> bool:
        return "." in self.metric.name


class History(NamedTuple):
    branch: str | None
    """None where `baseline-*` experiments stand in for it."""
    experiments: list[Experiment]
    series: list[Series]


class Flaky(NamedTuple):
    experiments: list[Experiment]
    cases: list[CaseHistory]


def metric_history(store: Store, experiments: Sequence[Experiment], repository: Repository | None) -> History:
    """From a suite's experiments, newest first."""
    clean = [each for each in reversed(experiments) if each.complete and not (each.dirty or each.selection)]
    branch, commits = _default_branch(repository)
    along = sorted((each for each in clean if each.commit in commits), key=lambda each: commits[each.commit])
    if not along:
        branch, along = None, [each for each in clean if each.name.startswith("baseline-")]
    along = along[-_MOST_POINTS:]
    measured = [MetricTable(read_comparison(store, against(store, each, None), Gates())).rows for each in along]
    metrics = {name: row for rows in reversed(measured) for name, row in rows.items() if not row.scope}
    series = [
        Series(row, [rows[name].candidate if name in rows else None for rows in measured])
        for name, row in metrics.items()
    ]
    return History(branch, along, series)


def _default_branch(repository: Repository | None) -> tuple[str | None, dict[str | None, int]]:
    """Its name, and each commit's place from the oldest. Commits that are not pushed yet count too."""
    if repository is None:
        return None, {}
    try:
        branch = repository.default_branch()
        local = branch.partition("/")[2] or branch
        listed = repository.git.text("rev-list", "--ignore-missing", "--topo-order", "--reverse", branch, local, "--")
    except NoVerdict:
        return None, {}
    return local, {commit: place for place, commit in enumerate(listed.split())}


def flakiest(store: Store, experiments: Sequence[Experiment]) -> Flaky:
    """From a suite's experiments, newest first. The cases are those of its latest whole run."""
    latest = list(experiments[:HISTORY])[::-1]
    whole = next((each for each in experiments if not each.selection), experiments[0])
    histories = (history for history in case_histories(store, latest, store.cases(whole)) if history.flakiness)
    return Flaky(latest, sorted(histories, key=lambda history: -history.flakiness)[:_MOST_FLAKY])
