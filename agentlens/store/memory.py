"""Reading memory: the stored trials of a base's own code and of its ancestors'."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from agentlens.core.metrics import summarize
from agentlens.core.records import CaseRecord, Experiment, Summary
from agentlens.stats.memory import MOST_TRIALS, Memory, Remembered, failed_in
from agentlens.stats.observations import Observations
from agentlens.store.history import same_cases

if TYPE_CHECKING:
    from agentlens.store.store import Store

_SEARCHED = 600
"""Of a suite's latest experiments."""
_PUSHES_SEARCHED = 100
_MOST_EXPERIMENTS, _MOST_ROWS = 30, 60_000
"""These bound the time that reading takes, however large the store is."""
_OLDEST = timedelta(days=90)
_ROLES = ("candidate", "solo", "base", "run", "baseline", "drift")


def recall(
    store: "Store", like: Experiment, lineage: Mapping[str, str], cases: Sequence[CaseRecord]
) -> tuple[list[Experiment], Memory | None]:
    """The experiments to remember for the base `like`. `lineage` has its tree and its ancestors', by commit."""
    reader = _Reader(store, cases, like.tree)
    related = sorted(_related(store, like, lineage), key=lambda each: each.tree != like.tree)
    remembered = []
    for each in islice(related, _MOST_EXPERIMENTS):
        if reader.rows > _MOST_ROWS or reader.is_full:
            break
        remembered += [each] * reader.read(each)
    is_enough = remembered and 2 * np.count_nonzero(reader.trials) >= len(cases)
    return (remembered, reader.memory(remembered[0])) if is_enough else ([], None)


def read_memory(store: "Store", candidate: Experiment, cases: Sequence[CaseRecord]) -> Memory:
    """What the candidate's check remembered, less any experiment that has been removed since."""
    reader = _Reader(store, cases, candidate.facts.base_tree)
    remembered = list(filter(None, map(store.get, candidate.facts.remembered)))
    for each in remembered:
        reader.read(each)
    memory = reader.memory(next(iter(remembered), candidate))
    memory.cleared = cleared_before(store, candidate, cases)
    return memory


def cleared_before(store: "Store", candidate: Experiment, cases: Sequence[CaseRecord]) -> dict[str, Remembered]:
    """The trajectories of the branch's last check, if that found no fault with them against the same base."""
    last = store.get(candidate.facts.previous)
    if not (last and last.facts.is_clear and is_same_setting(last, candidate)):
        return {}
    same = same_cases(store, last, cases)
    return {
        summary.trajectory: Remembered(None, None if passed else failed_in(summary.failure))
        for case, _, passed, summary in candidate_summaries(store, last)
        if case in same and passed is not None and summary.trajectory
    }


def candidate_summaries(store: "Store", check: Experiment) -> Iterator[tuple[str, int, bool | None, Summary]]:
    """Of all that the candidate ran in a check, in pairs or alone."""
    for experiment in filter(None, (check, store.get(check.facts.solo))):
        yield from store.summaries(experiment)


def is_same_setting(one: Experiment, other: Experiment) -> bool:
    """Whether two checks differ only in the candidate's code."""
    ours, theirs = ((each.facts.base_tree, each.screening, _conditions(each)) for each in (one, other))
    return ours == theirs


def _related(store: "Store", like: Experiment, lineage: Mapping[str, str]) -> Iterator[Experiment]:
    trees, copied, since = set(lineage.values()), set[int | None](), datetime.now(UTC) - _OLDEST
    for each in store.experiments(like.suite, _SEARCHED):
        if each.tree in trees or (each.tree is None and each.commit in lineage and not each.dirty):
            # A shallow clone lacks the ancestors, but each check has noted its base.
            trees.update(filter(None, [each.facts.base_tree]))
            is_alike = _conditions(each) == _conditions(like) and each.role in _ROLES
            is_usable = each.complete and each.sound and datetime.fromisoformat(each.created_at) > since
            if is_alike and is_usable and each.id not in copied:
                yield each
            copied.add(each.facts.copied_from if is_usable else None)


def _conditions(experiment: Experiment) -> tuple[str | None, ...]:
    return experiment.agent, experiment.model, experiment.settings, experiment.carried


class _Reader:
    """Is given experiments from the newest to the oldest."""

    def __init__(self, store: "Store", cases: Sequence[CaseRecord], tree: str | None) -> None:
        self._store, self._cases, self._tree, size = store, cases, tree, len(cases)
        self._memory = Memory(Observations(Experiment(name="", suite=""), size), np.zeros(size, dtype=bool))
        self._versions: list[list[object]] = [[] for _ in cases]
        self._models: list[str | None] = [None] * size
        self.trials, self.rows = [0] * size, 0

    @property
    def is_full(self) -> bool:
        return min(self.trials) >= MOST_TRIALS

    def read(self, experiment: Experiment) -> bool:
        """Whether it added a trial."""
        same, before = same_cases(self._store, experiment, self._cases), sum(self.trials)
        # A trial that a cassette answered is no draw of its own.
        found = [
            (same[case], passed, summary)
            for case, _, passed, summary in self._store.summaries(experiment)
            if case in same and passed is not None and (summary.trajectory or not summary.replayed)
        ]
        self.rows += len(found)
        week = datetime.fromisoformat(experiment.created_at).isocalendar()[:2]
        is_current = self._tree is not None and experiment.tree == self._tree
        for case, passed, summary in found:
            self._models[case] = self._models[case] or summary.model
            is_new = summary.trajectory not in self._memory.trajectories and self.trials[case] < MOST_TRIALS
            if is_new and summary.model in (None, self._models[case]):
                self._add(case, (experiment.tree or experiment.commit, week), passed, summary)
                self._memory.is_current[case] |= is_current
        if has_added := sum(self.trials) > before:
            self._memory.oldest = min(self._memory.oldest or experiment.created_at, experiment.created_at)
        return has_added

    def _add(self, case: int, version: object, passed: bool, summary: Summary) -> None:
        memory, versions = self._memory, self._versions[case]
        if versions[-1:] != [version]:
            versions.append(version)
        if is_latest := len(versions) == 1:
            memory.latest.add(case, self.trials[case], passed, summary)
        else:
            if len(memory.earlier) < len(versions) - 1:
                memory.earlier.append((np.zeros(len(self._cases), np.int64), np.zeros(len(self._cases), np.int64)))
            passes, trials = memory.earlier[len(versions) - 2]
            passes[case] += passed
            trials[case] += 1
        if not passed:
            memory.failed_checks[case] |= failed_in(summary.failure)
        if summary.trajectory:
            failed = None if passed else failed_in(summary.failure)
            memory.trajectories[summary.trajectory] = Remembered(self.trials[case] if is_latest else None, failed)
        self.trials[case] += 1

    def memory(self, newest: Experiment) -> Memory:
        self._memory.latest.experiment = replace(newest, rounds=None)
        return self._memory


def same_check(store: "Store", candidate: Experiment, most_days: float) -> Experiment | None:
    """The latest one that reached a verdict on the same code, and is still whole."""
    since = datetime.now(UTC) - timedelta(days=min(most_days, _OLDEST.days))
    for each in store.experiments(candidate.suite, _SEARCHED) if candidate.identity else ():
        is_same = (each.identity, each.facts.base_tree) == (candidate.identity, candidate.facts.base_tree)
        if is_same and each.complete and each.sound and not each.facts.stopped:
            parts = filter(None, (each.paired_with, each.facts.solo, *each.facts.remembered))
            is_young = datetime.fromisoformat(each.facts.first_checked or each.created_at) > since
            return each if is_young and all(map(store.get, parts)) else None
    return None


def last_check(store: "Store", candidate: Experiment) -> Experiment | None:
    """The latest one on the same branch that reached a verdict on all its cases."""
    for each in store.experiments(candidate.suite, _PUSHES_SEARCHED, candidate.id) if candidate.branch else ():
        is_whole = each.complete and each.sound and not each.selection
        if is_whole and (each.role, each.branch) == ("candidate", candidate.branch):
            return each
    return None


def copy_trials(store: "Store", source: Experiment, into: Experiment) -> None:
    """For a check of the same code, which may go on from there without rewriting the earlier one."""
    into.facts.copied_from = source.id
    trials = chain.from_iterable(store.trials_by_case(source, [case.id for case in store.cases(source)]))
    while batch := [(into.id, trial, summarize(trial)) for trial in islice(trials, 2000)]:
        store.add_trials(batch)
