"""What earlier experiments say of each case."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from agentlens.core.records import CaseRecord, Experiment

if TYPE_CHECKING:
    from agentlens.store.store import Store

HISTORY = 20
"""How many of a suite's latest experiments say whether a case is flaky."""


class CaseHistory(NamedTuple):
    id: str
    tallies: list[tuple[int, int] | None]
    """Passes and scored trials in each experiment; None where it did not run the case as it is written now."""

    @property
    def flakiness(self) -> float:
        """The chance that two runs of the same code disagree. Zero until some experiment has repeated the case."""
        counted = [tally for tally in self.tallies if tally]
        pairs = sum(trials * (trials - 1) for _, trials in counted)
        return 2 * sum(passes * (trials - passes) for passes, trials in counted) / pairs if pairs else 0.0


def distinct(experiments: Sequence[Experiment]) -> list[Experiment]:
    """Without those that hold only a check's further trials, or whose trials a later one of these took over."""
    copied = {each.facts.copied_from for each in experiments}
    copied |= {each.paired_with for each in experiments if each.id in copied}
    copied -= {each.paired_with for each in experiments if each.id not in copied}
    return [each for each in experiments if each.role != "solo" and each.id not in copied]


def latest(store: "Store", suite: str, limit: int, before: int = 2**31 - 1) -> list[Experiment]:
    """The suite's newest distinct experiments, newest first."""
    return distinct(store.experiments(suite, 5 * limit, before))[:limit]


def same_cases(store: "Store", experiment: Experiment, cases: Sequence[CaseRecord]) -> dict[str, int]:
    """The position of each of `cases` that the experiment ran as it is written now."""
    then = {case.id: case for case in store.cases(experiment)}
    return {case.id: index for index, case in enumerate(cases) if case.id in then and case.is_same(then[case.id])}


def case_histories(store: "Store", experiments: Sequence[Experiment], cases: Sequence[CaseRecord]) -> list[CaseHistory]:
    histories = [CaseHistory(case.id, []) for case in cases]
    for experiment in experiments:
        tallies, same = store.tallies(experiment), same_cases(store, experiment, cases)
        for history in histories:
            history.tallies.append(tallies.get(history.id) if history.id in same else None)
    return histories


def known_flaky(store: "Store", cases: Sequence[CaseRecord], *sides: Experiment) -> frozenset[str]:
    """Cases that both passed and failed within one other experiment on a side's code, or on a base commit.

    Any other branch may have made the case flaky itself, and must not excuse a break here. Nor do experiments count
    that came after both sides, or comparing the same two again could give another verdict.
    """
    versions, ids = {side.version for side in sides}, {side.id for side in sides}
    recent = (each for each in latest(store, sides[-1].suite, HISTORY, before=max(ids)) if each.id not in ids)
    earlier = [each for each in recent if each.version in versions or each.role in ("base", "baseline")]
    return frozenset(history.id for history in case_histories(store, earlier, cases) if history.flakiness)
