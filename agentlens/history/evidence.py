"""Stored experiments as evidence."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from agentlens.core.errors import NoVerdict
from agentlens.core.records import Experiment, Trial
from agentlens.history.cases import known_flaky
from agentlens.stats.observations import Observations
from agentlens.verdict.evidence import CaseChanges, Evidence, Policy, new_study
from agentlens.verdict.phrasing import count

if TYPE_CHECKING:
    from agentlens.store.store import Store


def require_complete(experiment: Experiment) -> Experiment:
    if not experiment.complete:
        raise NoVerdict(
            f"Experiment {experiment.id} (`{experiment.name}`) stopped before every case had run. Run it again."
        )
    return experiment


def trial_reader(
    store: Store, experiments: Mapping[Observations, Experiment]
) -> Callable[[Observations, str | None], Sequence[Trial]]:
    def read(side: Observations, case: str | None) -> Sequence[Trial]:
        return list(store.trials(experiments[side], case, labelled=case is None)) if side in experiments else []

    return read


def evidence_of(store: Store, candidate: Experiment, baseline: Experiment | None, policy: Policy) -> Evidence:
    cases = store.cases(candidate)
    positions = {case.id: index for index, case in enumerate(cases)}
    changes, notes = CaseChanges(), []
    if baseline:
        then = {
            case.id: case.fingerprint
            for case in store.cases(baseline)
            if case.id in positions or not candidate.selection
        }
        changes = CaseChanges.between(then, {case.id: case.fingerprint for case in cases})
    study = new_study(cases, policy)
    study.candidate_rounds = candidate.rounds
    experiments = {store.observe(candidate, positions, study.candidate): candidate}
    if baseline:
        changed = set(changes.changed)
        comparable = {case: index for case, index in positions.items() if case not in changed}
        before = store.observe(baseline, comparable, Observations(len(cases)))
        experiments[before] = baseline
        if candidate.paired_with == baseline.id:
            study.base, study.screening = before, candidate.screening
        else:
            study.stored, study.stored_rounds = before, baseline.rounds
            study.known_flaky = known_flaky(store, cases, baseline, candidate)
        if apart := len(changes.added) + len(changed):
            notes.append(
                f"Left out of the comparison: {count(apart, 'case')} that the baseline did not run as written now."
            )
    return Evidence(
        cases=cases,
        study=study,
        policy=policy,
        candidate=candidate,
        baseline=baseline,
        changes=changes,
        trials_of=trial_reader(store, experiments),
        reproduce=_reproducer(candidate),
        notes=notes,
    )


def _reproducer(experiment: Experiment) -> Callable[[str], str] | None:
    if (suite := experiment.suite_as_typed) is None:
        return None
    model = ["--model", experiment.model_override] if experiment.model_override else []
    return lambda case: shlex.join(["agentlens", "run", suite, *model, "--case", case])
