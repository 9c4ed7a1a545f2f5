"""A stored experiment as the baseline of `check`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import json

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.records import Experiment, Trial
from agentlens.core.values import encode_written
from agentlens.history.evidence import require_complete
from agentlens.project.project import Project
from agentlens.session.session import Session
from agentlens.sides.events import find_base, in_ci
from agentlens.sides.repository import Repository
from agentlens.stats.observations import Observations
from agentlens.store import MARKED
from agentlens.suite.fingerprint import situation_fingerprint
from agentlens.suite.model import Case
from agentlens.verdict.phrasing import count, listed, name

if TYPE_CHECKING:
    from agentlens.store.store import Store


def find_baseline(
    store: Store, project: Project, reference: str, optional: bool, notes: list[str]
) -> Experiment | None:
    """None when the suite has no marked baseline yet, as after a cache miss, and git can stand in."""
    suite = project.suite.name
    if (optional or reference == MARKED) and project.repository and store.look_up(reference, suite) is None:
        notes.append("No baseline is stored for this suite, so the base commit was run instead.")
        return None
    found = require_complete(store.find(reference, suite))
    if not project.fingerprints.keys() & {case.id for case in store.cases(found)}:
        raise UsageError(
            f"Experiment `{found.name}` ran the suite `{found.suite}`, which shares no case with this one."
        )
    return found


def commit_to_confirm_on(project: Project, stored: Experiment, is_marked: bool, notes: list[str]) -> str | None:
    """The change's real base, else the stored commit, so that drift and the base's own breaks are not blamed on it."""
    if repository := project.repository:
        try:
            if commit := _real_base(repository, stored, is_marked):
                return commit
        except NoVerdict as error:
            notes += [f"The change's real base is out of reach: {name(str(error))}"] * in_ci()
        with suppress(NoVerdict):
            if stored.commit and (is_marked or not stored.dirty):
                return repository.resolve(stored.commit)
    notes.append("The baseline's code is not in git's reach, so it could not be run again: its stored trials decide.")
    return None


def _real_base(repository: Repository, stored: Experiment, is_marked: bool) -> str | None:
    if in_ci():
        return find_base(repository)
    base = repository.default_base()
    # On the default branch itself, the commits since the baseline are the change under test.
    if base == repository.head() and repository.git.attempt("diff", "--quiet", "HEAD") is not None:
        return None
    # An experiment on uncommitted code, or from another line of work, was chosen on purpose.
    if not stored.commit or (stored.dirty and not is_marked):
        return None
    return base if repository.merge_base(stored.commit, base) == stored.commit else None


def still_valid(store: Store, stored: Experiment, cases: Sequence[Case]) -> Iterator[tuple[Case, list[Trial]]]:
    """Each case, with those stored trials that were given what it gives today, and so can be scored again."""
    for case, trials in zip(cases, store.trials_by_case(stored, (case.id for case in cases)), strict=True):
        given = json.decode(json.encode(case.input, enc_hook=encode_written)), situation_fingerprint(case)
        yield case, [trial for trial in trials if (trial.input, trial.situation) == given]


async def observe_baseline(session: Session, stored: Experiment, notes: list[str]) -> None:
    """Load the stored trials, scoring again those of cases whose expectations have changed."""
    project, store, study = session.project, session.store, session.study
    then = {case.id: case.fingerprint for case in store.cases(stored)}
    shared = {case.id: index for index, case in enumerate(project.records) if case.id in then}
    same = {case: index for case, index in shared.items() if then[case] in (None, project.fingerprints[case])}
    study.stored, study.stored_rounds = store.observe(stored, same, Observations(len(project.cases))), stored.rounds
    rescored: list[str] = []
    stale: list[str] = []
    edited = [project.cases[index] for case, index in shared.items() if case not in same]
    for case, trials in still_valid(store, stored, edited):
        (rescored if trials else stale).append(case.id)
        for old in trials:
            trial = await session.runner.rescore(case, old)
            study.stored.add(shared[case.id], trial.repetition, trial.passed, trial.measures())
    if rescored:
        notes.append(f"The stored trials of {listed(rescored)} were scored again, by today's expectations.")
    if unknown := stale + [case.id for case in project.records if case.id not in then]:
        notes.append(
            f"The stored baseline never ran today's input for {count(len(unknown), 'case')}: {listed(unknown)}."
        )
