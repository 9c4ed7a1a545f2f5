"""Reading a comparison. Every verdict starts here, so that no two commands can disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from agentlens.core.gates import Gates
from agentlens.core.records import CaseChanges, CaseRecord, Experiment, Facts, Mode, Spend, Trial
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison
from agentlens.stats.memory import Memory
from agentlens.stats.observations import Observations
from agentlens.store.history import known_flaky, same_cases
from agentlens.store.memory import read_memory

if TYPE_CHECKING:
    from agentlens.store.store import Store

MOST_EXPLAINED = 300


def read_comparison(store: "Store", candidate: Experiment, gates: Gates) -> Comparison:
    """The one that the candidate's facts describe. For another, pass it through `against` first."""
    facts, cases = candidate.facts, store.cases(candidate)
    everyone = {case.id: index for index, case in enumerate(cases)}

    def observed(experiment: Experiment | None) -> Observations:
        into = Observations(experiment or candidate, len(cases))
        return store.observe(experiment, everyone, into) if experiment else into

    baseline, rechecked = store.get(facts.stored), store.get(facts.rechecked)
    decided_by_stored = baseline and facts.mode in (Mode.STORED, Mode.APART)
    stored = read_stored(store, baseline, store.get(facts.rescored), cases) if baseline else None
    memory = None
    if facts.mode is Mode.SCREENED:
        memory = memory_of(stored, facts) if stored else read_memory(store, candidate, cases)
    comparison = Comparison(
        mode=facts.mode,
        cases=cases,
        gates=gates,
        candidate=observed(candidate),
        base=observed(store.get(candidate.paired_with)) if facts.mode in (Mode.PAIRED, Mode.SCREENED) else None,
        stored=memory.latest if memory else stored,
        memory=memory,
        solo=observed(store.get(facts.solo)) if memory else None,
        known_flaky=known_flaky(store, cases, baseline, candidate) if baseline and decided_by_stored else frozenset(),
        recheck=read_comparison(store, rechecked, Gates()) if rechecked else None,
    )
    return replace(comparison, examples=dict(_examples(store, comparison)))


def memory_of(stored: Observations, facts: Facts) -> Memory:
    """Where a stored baseline was named."""
    ran = stored.experiment
    is_same_tree = ran.tree is not None and ran.tree == facts.base_tree
    return Memory.of(stored, is_current=is_same_tree or (ran.commit == facts.base_commit and not ran.dirty))


def read_stored(
    store: "Store", baseline: Experiment, rescored: Experiment | None, cases: Sequence[CaseRecord]
) -> Observations:
    """A stored baseline's trials of the cases as they are written now."""
    stored, same = Observations(baseline, len(cases)), same_cases(store, baseline, cases)
    if rescored:
        scored = store.tallies(rescored)
        again = {case.id: index for index, case in enumerate(cases) if case.id in scored}
        store.observe(rescored, again, stored)
        same = {case: index for case, index in same.items() if case not in again}
    return store.observe(baseline, same, stored)


def against(store: "Store", candidate: Experiment, baseline: Experiment | None) -> Experiment:
    """The candidate, with the facts of a comparison that runs nothing: with `baseline`, or alone."""
    own = candidate.facts
    is_whole = all(
        map(store.get, filter(None, (candidate.paired_with, own.stored, own.rescored, own.solo, *own.remembered)))
    )
    if (
        baseline
        and baseline.id in (candidate.paired_with, own.stored, *own.remembered[:1])
        and is_whole
        and own.mode is not Mode.ALONE
    ):
        return msgspec.structs.replace(candidate, facts=msgspec.structs.replace(own, spend=Spend()))
    facts = Facts(stopped=None if candidate.complete else "it was interrupted, or is still running")
    if suite := candidate.suite_as_typed:
        model = ("--model", candidate.model_override) if candidate.model_override else ()
        facts.command = ("agentlens", "run", suite, *model)
    if baseline:
        facts.mode, facts.stored = Mode.APART, baseline.id
        facts.notes = [note for note in own.notes if note.kind == "shared_file"]
        facts.changes = CaseChanges.between(store.cases(baseline), store.cases(candidate))
        if candidate.selection:
            facts.changes = msgspec.structs.replace(facts.changes, removed=())
    return msgspec.structs.replace(candidate, facts=facts, shard=None)


def _examples(store: "Store", comparison: Comparison) -> Iterator[tuple[str, tuple[Trial | None, Trial]]]:
    if comparison.mode is Mode.ALONE:
        passes, trials = comparison.candidate.tally()
        chosen = np.flatnonzero((passes < trials) | (trials == 0))
    else:
        found = examine_cases(comparison)
        chosen = np.concatenate([np.flatnonzero(found.regressed), np.flatnonzero(found.undecided)])
    ids = [comparison.cases[index].id for index in chosen[:MOST_EXPLAINED]]
    earlier = [side.experiment for side in (comparison.base, comparison.stored) if side and any(side.counts())]
    sides = (store.trials_by_case(each, ids) for each in (comparison.candidate.experiment, *earlier))
    for case, after, *before in zip(ids, *sides, strict=True):
        if attempts := [trial for trial in after if not trial.passed]:
            # In a case that failed before too, the trial with the fewest failed checks shows what is new.
            answered = (trial for trials in before for trial in trials if trial.scores and not trial.trace.error)
            passed = (trial for trials in before for trial in trials if trial.passed)
            passing = next(passed, None) or min(answered, key=lambda trial: len(trial.failed_checks), default=None)
            yield case, (passing, min(attempts, key=lambda trial: trial.passed is None))
