"""`rescore`: today's evaluators on stored traces."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from agentlens.core.errors import UsageError
from agentlens.core.options import Options
from agentlens.core.records import Experiment, Trial
from agentlens.history.evidence import evidence_of, require_complete
from agentlens.project.policy import merged_commits, policy_since
from agentlens.project.project import Project
from agentlens.session.bench import open_bench
from agentlens.session.stored import still_valid
from agentlens.sides.repository import Repository
from agentlens.store.store import Store, open_store
from agentlens.suite.model import Case
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict
from agentlens.verdict.phrasing import listed


def rescore(reference: str, suite: Path | None, options: Options) -> Verdict:
    """Stores a new experiment, and leaves the old one as it is."""
    with open_store(options.db) as store:
        old = require_complete(store.find(reference))
        project = Project(suite or _suite_of(old), options)
        usable = _usable(store, old, project.cases)
        if not usable:
            raise UsageError(f"Experiment {old.id} has no trial on an input of this suite. Use `agentlens run`.")
        new = replace(
            old,
            name=options.name or f"{old.name}-rescored",
            created_at="",
            complete=False,
            paired_with=None,
            selection=len(usable) < len(project.suite.cases),
            suite_fingerprint=project.experiment(project.candidate, "").suite_fingerprint,
        )
        spent_usd = asyncio.run(_score(project, store, old, new, list(usable.values())))
        commits = merged_commits(project.gates, project.repository, None)
        evidence = evidence_of(
            store, new, None, policy_since(project.gates, options.gates, project.repository, commits)[0]
        )
        evidence.spent_usd = spent_usd
        if left_out := [case.id for case in project.cases if case.id not in usable]:
            evidence.notes.append(f"Left out, because their input is new or has changed: {listed(left_out)}.")
        verdict = decide(evidence)
        store.save_report(new, verdict)
        return verdict


def _usable(store: Store, old: Experiment, cases: Sequence[Case]) -> dict[str, Case]:
    return {case.id: case for case, trials in still_valid(store, old, cases) if trials}


def _suite_of(experiment: Experiment) -> Path:
    if experiment.suite_path is None:
        raise UsageError(f"Experiment {experiment.id} was imported, so name its suite with --suite.")
    repository = Repository.find(Path.cwd())
    return (repository.root if repository else Path.cwd()) / experiment.suite_path


async def _score(
    project: Project, store: Store, old: Experiment, new: Experiment, cases: Sequence[Case]
) -> float | None:
    async with open_bench(project, store.add_trials) as bench:
        ids, remaining = {case.id for case in cases}, still_valid(store, old, cases)
        store.begin(new, [record for record in project.records if record.id in ids])

        async def work() -> None:
            scored: list[tuple[int, Trial]] = []
            for case, valid in remaining:
                scored += [(new.id, await bench.runner.rescore(case, trial)) for trial in valid]
                if len(scored) > 200:
                    store.add_trials(scored)
                    scored.clear()
            store.add_trials(scored)

        await asyncio.gather(*(work() for _ in range(project.suite.concurrency)))
        new.complete = True
        store.update(new)
        return bench.budget.spent_usd
