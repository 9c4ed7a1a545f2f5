"""Which of a suite's cases are flaky, which fell, and which are unprotected. Runs are given oldest first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from statistics import fmean
from typing import NamedTuple

from agentlens.core.records import CaseRecord, Experiment
from agentlens.store.history import CaseHistory, Flakiness, flakiest
from agentlens.viewer.results import Results

Flaky = Mapping[str, tuple[CaseHistory, Flakiness]]


class Fall(NamedTuple):
    point: int
    """The place of the run after it."""
    cases: list[str]
    """Those that passed before it, and then failed more often than their flakiness explains."""
    still_failing: int
    drop: float
    """In the pass rate of the cases that both runs had."""


class Unprotected(NamedTuple):
    case: CaseRecord
    since: Experiment
    """The first of the runs in which it has always failed."""
    has_passed: bool


def flaky_cases(runs: Sequence[Results]) -> Flaky:
    """The flakiest first. The cases are those of the latest run that had them all."""
    whole = next((run for run in reversed(runs) if not run.experiment.selection), runs[-1])
    troubled = set[str]().union(*(run.troubled for run in runs)) & whole.cases.keys()
    histories = (
        CaseHistory(case, [run.tallies.get(case) if run.has_same(whole.cases[case]) else None for run in runs])
        for case in sorted(troubled)
    )
    ranked = flakiest(histories, [run.experiment for run in runs])
    return {history.id: (history, flakiness) for history, flakiness in ranked if flakiness.odd}


def falls(runs: Sequence[Results], flaky: Flaky) -> Iterator[Fall]:
    for place, (before, after) in enumerate(pairwise(runs), 1):
        fell = (case for case in after.failing if before.rate(case) and before.has_same(after.cases[case]))
        if cases := sorted(case for case in fell if not _is_noise(case, _failing(case, runs[place:]), flaky)):
            rates = [
                (before.rate(case.id), after.rate(case.id)) for case in after.cases.values() if before.has_same(case)
            ]
            drop = fmean(was - now for was, now in rates if was is not None and now is not None)
            yield Fall(place, cases, len(runs[-1].failing.intersection(cases)), drop)


def unprotected_cases(runs: Sequence[Results], flaky: Flaky) -> list[Unprotected]:
    """Those that fail in the last run, so that no break could show in them. The latest to fall is first."""
    found = []
    for case in sorted(runs[-1].failing):
        if not _is_noise(case, failing := _failing(case, reversed(runs)), flaky):
            found.append(Unprotected(runs[-1].cases[case], failing[-1].experiment, any(run.rate(case) for run in runs)))
    return sorted(found, key=lambda each: (-each.has_passed, -each.since.id))


def _failing(case: str, runs: Iterable[Results]) -> list[Results]:
    """The first of them, for as long as the case never passes."""
    return list(takewhile(lambda run: not run.rate(case), (run for run in runs if run.rate(case) is not None)))


def _is_noise(case: str, failing: Sequence[Results], flaky: Flaky) -> bool:
    return case in flaky and flaky[case][1].explains(sum(run.tallies[case][1] for run in failing))
