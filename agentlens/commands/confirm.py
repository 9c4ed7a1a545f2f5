"""`compare --confirm`: fresh runs of both commits for the cases that stored trials could not decide."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import msgspec

from agentlens.core.errors import NoVerdict
from agentlens.core.options import Options
from agentlens.core.records import Experiment
from agentlens.project.base import DeadBaseline, open_base
from agentlens.project.project import Project, Version
from agentlens.session.session import Session, open_session
from agentlens.sides.repository import Repository
from agentlens.stats.planner import plan
from agentlens.store.store import Store
from agentlens.verdict.case_rows import DRIFTED, compared
from agentlens.verdict.evidence import Evidence, new_study
from agentlens.verdict.model import CaseRow
from agentlens.verdict.phrasing import listed, name


def settle(store: Store, evidence: Evidence, options: Options) -> None:
    """Adds what was settled to `evidence`. Cases that cannot be run again stay unconfirmed, with a note of why."""
    rows = compared(evidence.cases, replace(evidence.study, known_flaky=None))
    open_cases = [row.id for row in rows if row.status == "unconfirmed"]
    try:
        if open_cases:
            _confirm(store, evidence, _project(evidence, replace(options, gates=None, cases=open_cases, repetitions=1)))
    except (NoVerdict, DeadBaseline) as error:
        evidence.notes.append(f"{listed(open_cases)} could not be run again: {name(str(error))}.")


def _project(evidence: Evidence, options: Options) -> Project:
    candidate, repository = evidence.candidate, Repository.find(Path.cwd())
    if not (repository and candidate.suite_path and (repository.root / candidate.suite_path).exists()):
        raise NoVerdict("the candidate's suite file is not in this checkout")
    place = repository, repository.root / (candidate.directory or ".")
    project = Project(repository.root / candidate.suite_path, options, place)
    then = {case.id: case.fingerprint for case in evidence.cases}
    if any(then[case.id] != case.fingerprint for case in project.records):
        raise NoVerdict("their input or expectations have changed since")
    return project


def _confirm(store: Store, evidence: Evidence, project: Project) -> None:
    assert evidence.baseline
    with ExitStack() as stack:
        sides = [_revive(project, each, stack) for each in (evidence.baseline, evidence.candidate)]
        session = asyncio.run(_run(store, project, *sides))
    evidence.settled = {
        row.id: _settled(row) for row in compared(project.records, session.study) if row.baseline_trials
    }
    drifted = {case for case, row in evidence.settled.items() if row.note == DRIFTED}
    evidence.study.excused = ~evidence.study.counted() | [case.id in drifted for case in evidence.cases]
    evidence.trials, evidence.spent_usd = session.budget.trials, session.budget.spent_usd
    evidence.cut_short = session.budget.stopped


def _revive(project: Project, stored: Experiment, stack: ExitStack) -> tuple[Version, Experiment]:
    """The code that `stored` ran, and a new experiment for it."""
    repository = project.repository
    assert repository
    version: Version | None
    if (stored.commit, stored.changes) == (repository.head(), project.changes):
        version = project.candidate
    elif stored.dirty or not stored.commit:
        raise NoVerdict(f"{stored.name} ran code that was never committed, and is no longer checked out")
    elif not (version := stack.enter_context(open_base(project, repository.resolve(stored.commit))).version):
        raise NoVerdict(f"the suite does not exist at {stored.commit[:12]}")
    experiment = project.experiment(version, "recheck")
    experiment.model, experiment.model_override, experiment.selection = stored.model, stored.model_override, True
    return version, experiment


async def _run(
    store: Store, project: Project, base: tuple[Version, Experiment], candidate: tuple[Version, Experiment]
) -> Session:
    study = new_study(project.records)
    async with open_session(project, lambda: store, study, *candidate) as session:
        session.add_base(*base)
        await session.follow(takewhile(lambda step: step.purpose != "extend", plan(study)))
        session.finish()
    return session


def _settled(row: CaseRow) -> CaseRow:
    """The stored trials showed a fall. Short of a confirmed one, it was the base's own, or noise."""
    row = msgspec.structs.replace(row, basis="confirmation")
    if row.baseline == row.candidate == 0:
        return msgspec.structs.replace(row, note=DRIFTED)
    return row if row.status in ("regressed", "unconfirmed") else msgspec.structs.replace(row, status="flaky", note="")
