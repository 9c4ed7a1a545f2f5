"""Every trial of a case on each side of a comparison, whichever experiments hold them."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from agentlens.core.records import Experiment, Trial
from agentlens.store.history import same_cases

if TYPE_CHECKING:
    from agentlens.store.store import Store

Stored = list[tuple[int, Trial]]
"""Trials, each with the id of its experiment."""

_CASES_AT_ONCE = 50


def case_trials(
    store: "Store", candidate: int, baseline: int | None, cases: Sequence[str]
) -> Iterator[tuple[Stored, Stored]]:
    """The baseline's and the candidate's, for each of `cases`. An experiment that has been removed has none."""
    if not (after := store.get(candidate)):
        yield from (([], []) for _ in cases)
        return
    facts = after.facts
    own = after.paired_with, facts.rescored, facts.stored, *facts.remembered
    earlier = list(filter(None, map(store.get, own if baseline and baseline in own else [baseline])))
    later = list(filter(None, (after, store.get(facts.solo))))

    @cache
    def comparable(place: int) -> dict[str, int]:
        return same_cases(store, earlier[place], store.cases(after))

    def add(experiment: Experiment, wanted: Sequence[str], into: dict[str, Stored]) -> None:
        for case, trials in zip(wanted, store.trials_by_case(experiment, wanted), strict=True):
            into[case] += [(experiment.id, trial) for trial in trials]

    for start in range(0, len(cases), _CASES_AT_ONCE):
        page = cases[start : start + _CASES_AT_ONCE]
        old, new = ({case: Stored() for case in page} for _ in range(2))
        for each in later:
            add(each, page, new)
        for place, each in enumerate(earlier):  # As in the verdict, stored trials stand in where the base did not run.
            is_paired = each.id == after.paired_with
            add(each, [case for case in page if not old[case] and (is_paired or case in comparable(place))], old)
        yield from ((old[case], new[case]) for case in page)
