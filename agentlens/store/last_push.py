"""A break that a push has left as it was needs no new pairs: those of the branch's last check still hold."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np

from agentlens.core.metrics import summarize
from agentlens.core.records import Experiment, Note
from agentlens.stats.comparison import Comparison
from agentlens.stats.observations import PASSED, Observations
from agentlens.store.history import same_cases
from agentlens.store.memory import candidate_summaries, is_same_setting

if TYPE_CHECKING:
    from agentlens.store.store import Store


def take_over_pairs(store: "Store", comparison: Comparison, most_days: float) -> None:
    """Call it once the candidate has replayed all it can, and before any pair has run."""
    candidate, base, facts = comparison.candidate, comparison.base, comparison.facts
    last = store.get(facts.previous)
    last_base = store.get(last.paired_with) if last else None
    if not (base and last and last_base and _is_comparable(last, candidate.experiment, most_days)):
        return
    cases = _unchanged(store, comparison, last)
    for source, into in ((last, candidate), (last_base, base)):
        for position, trials in zip(cases.values(), store.trials_by_case(source, cases), strict=True):
            pairs = [(into.experiment.id, it, summarize(it)) for it in trials if it.repetition >= comparison.screening]
            store.add_trials(pairs)
            for _, trial, summary in pairs:
                into.add(position, trial.repetition, trial.passed, summary)
    if cases:
        facts.notes.append(Note("pairs_of_last_push", tuple(cases)))
        facts.first_checked = last.facts.first_checked or last.created_at


def _is_comparable(last: Experiment, now: Experiment, most_days: float) -> bool:
    age = datetime.now(UTC) - datetime.fromisoformat(last.facts.first_checked or last.created_at)
    return is_same_setting(last, now) and age / timedelta(days=1) < most_days


def _unchanged(store: "Store", comparison: Comparison, last: Experiment) -> dict[str, int]:
    """The positions of the suspects in which every trial replayed wholly, and the last check's ended as they did."""
    screened = comparison.screened()
    assert screened and comparison.solo
    then = {summary.trajectory: passed for _, _, passed, summary in candidate_summaries(store, last)}
    failed_again, differs = np.zeros((2, len(comparison.cases)), dtype=bool)
    sides: tuple[Observations, ...] = (comparison.candidate, comparison.solo)
    for side in sides:
        for (case, at), name in side.trajectories.items():
            passed = side.outcomes()[case, at] == PASSED
            failed_again[case] |= then.get(name) is False and not passed
            differs[case] |= then.get(name) is False and passed
    # An accepted case is left out, so that no old trial counts towards a pass.
    holds = screened.suspects & screened.replayed_all & failed_again & ~differs & comparison.counted
    same = same_cases(store, last, comparison.cases)
    return {case: same[case] for case in last.facts.broken if case in same and holds[same[case]]}
