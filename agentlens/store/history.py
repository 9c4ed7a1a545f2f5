"""What earlier experiments say of each case."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from agentlens.core.records import CaseRecord, Experiment
from agentlens.core.values import count
from agentlens.stats.observations import MOST_UNSCORED

if TYPE_CHECKING:
    from agentlens.store.store import Store

Tallies = Mapping[str, tuple[int, int]]
"""Passes and scored trials, by case."""

HISTORY = 20
"""How many of a suite's latest experiments say whether a case is flaky."""
LONG_HISTORY = 60
"""How many a person is shown."""
_STEADY_PRIOR = 4
"""Agreeing runs that every case is credited with, so that one odd run in two ranks below six in twelve."""
_LEAST_CHANCE = 0.002
"""Small, since a history holds many cases at many commits."""


class CaseHistory(NamedTuple):
    id: str
    tallies: list[tuple[int, int] | None]
    """Passes and scored trials in each experiment; None where it did not run the case as it is written now."""

    @property
    def is_mixed(self) -> bool:
        """Whether it both passed and failed within one experiment."""
        return any(tally and 0 < tally[0] < tally[1] for tally in self.tallies)


class Flakiness(NamedTuple):
    odd: int
    """How many runs disagreed with most others of the same code."""
    runs: int
    """Of code that ran the case more than once."""
    failure_rate: float = 0.0
    """On such code, where it passed at all."""

    def explains(self, failures_in_a_row: int) -> bool:
        return self.failure_rate**failures_in_a_row > _LEAST_CHANCE

    @property
    def rank(self) -> float:
        return self.odd / (self.runs + _STEADY_PRIOR)


def flakiest(
    histories: Iterable[CaseHistory], experiments: Sequence[Experiment]
) -> list[tuple[CaseHistory, Flakiness]]:
    """Ranked over all runs of the same code and settings, whichever of the histories' experiments they are in."""
    own = {each.id for each in on_own_model(experiments)}
    versions = [(each.version, each.settings) if each.id in own else None for each in experiments]
    return sorted(((each, _flakiness(each, versions)) for each in histories), key=lambda each: -each[1].rank)


def _flakiness(history: CaseHistory, versions: Sequence[object]) -> Flakiness:
    passes, trials = Counter[object](), Counter[object]()
    for version, tally in zip(versions, history.tallies, strict=True):
        if version and tally:
            passes[version] += tally[0]
            trials[version] += tally[1]
    repeated = [(passes[version], runs) for version, runs in trials.items() if runs > 1]
    passable = sum(runs for won, runs in repeated if won)
    failure_rate = 1 - sum(won for won, _ in repeated) / passable if passable else 0.0
    odd = sum(min(won, runs - won) for won, runs in repeated)
    return Flakiness(odd, sum(runs for _, runs in repeated), failure_rate)


def on_own_model(experiments: Sequence[Experiment]) -> list[Experiment]:
    """Without trials of other models and prompts. A project that always passes `--model` has its commonest."""
    unranked = [each for each in experiments if not is_variant(each)]
    models = Counter(each.model_override for each in unranked)
    model = None if None in models else max(models, key=models.__getitem__, default=None)
    return [each for each in unranked if each.model_override == model]


def is_variant(experiment: Experiment) -> bool:
    """Whether it ran in a ranking, where the model or the prompt need not be the suite's own."""
    return not experiment.role and experiment.suite_path is not None


class Extent(NamedTuple):
    """What an experiment really ran."""

    cases: int
    scored_cases: int
    passes: int
    trials: int
    pass_rate: float | None
    """None unless it stands for the whole suite."""

    def __str__(self) -> str:
        return f"{self.scored_cases:,} of " * (self.scored_cases < self.cases) + count(self.cases, "case")


def extent(store: "Store", experiment: Experiment, cases: Sequence[CaseRecord], tallies: Tallies) -> Extent:
    scored = sum(trials > 0 for _, trials in tallies.values())
    is_whole, rates = experiment.complete and experiment.sound and not experiment.selection, []
    if is_whole and len(cases) - scored <= MOST_UNSCORED * len(cases):
        # Further trials went only to suspects, which would weigh the rate down.
        has_further = experiment.rounds and any(trials > experiment.rounds for _, trials in tallies.values())
        in_rounds = store.tallies(experiment, experiment.rounds) if has_further else tallies
        counted = (in_rounds.get(case.id, (0, 0)) for case in cases if not case.expected_failure)
        rates = [passes / trials for passes, trials in counted if trials]
    passes, trials = (sum(each[place] for each in tallies.values()) for place in (0, 1))
    return Extent(len(cases), scored, passes, trials, fmean(rates) if rates else None)


def extent_of(store: "Store", experiment: Experiment) -> Extent:
    return extent(store, experiment, store.cases(experiment), store.tallies(experiment))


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
    return frozenset(history.id for history in case_histories(store, earlier, cases) if history.is_mixed)
