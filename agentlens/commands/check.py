"""`check` and `run`: the candidate against a base commit, against a stored baseline, or alone."""

from __future__ import annotations

import asyncio
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentlens.core.errors import NoVerdict, UsageError
from agentlens.core.options import Options
from agentlens.core.preloading import import_meanwhile
from agentlens.core.records import Experiment
from agentlens.history.cases import known_flaky
from agentlens.history.evidence import trial_reader
from agentlens.project.base import Base, DeadBaseline, open_base
from agentlens.project.policy import merged_commits, policy_since
from agentlens.project.project import Project, Version
from agentlens.session.resume import unfinished
from agentlens.session.session import Session, open_session
from agentlens.session.stored import commit_to_confirm_on, find_baseline, observe_baseline
from agentlens.sides.events import find_base
from agentlens.stats.planner import plan
from agentlens.stats.study import Study
from agentlens.verdict.decide import decide, fails_on_a_change
from agentlens.verdict.evidence import CaseChanges, Evidence, new_study
from agentlens.verdict.model import ModelCalls, Verdict
from agentlens.verdict.phrasing import count, listed, name

if TYPE_CHECKING:
    from agentlens.store.store import Store

_WAYS_OUT = (
    "If the base needs git-ignored files, list them under `carry:` in the suite; if it needs other dependencies, use "
    "--install; if it must be built, add `build:`. "
    "If this change repairs a broken base, add `accept: [{baseline: broken}]` to the gates file."
)


def run(suite: Path, options: Options, set_baseline: bool = False) -> Verdict:
    if set_baseline and (options.cases or options.tags or options.shard):
        raise UsageError("A baseline needs the whole suite. Drop --set-baseline, or --case, --tag and --shard.")
    project = Project(suite, options)
    with ExitStack() as stack:
        return _Check(project, stack, "baseline" if set_baseline else "run").conclude()


def check(
    suite: Path,
    options: Options,
    base: str | None = None,
    baseline: str | None = None,
    *,
    baseline_may_be_missing: bool = False,
) -> Verdict:
    """With `baseline`, `base` is where suspects are confirmed."""
    if baseline is not None and options.shard:
        raise UsageError("--shard needs a base commit, not a stored baseline. Drop --baseline.")
    project = Project(suite, options)
    repository = project.repository
    with ExitStack() as stack:
        job = _Check(project, stack, "candidate")
        if baseline is not None and project.compares_outputs:
            job.notes.append("A `pairwise` check needs both sides' outputs, so the base commit was run.")
        elif baseline is not None:
            job.stored = find_baseline(job.store, project, baseline, baseline_may_be_missing, job.notes)
        if job.stored and not base:
            is_marked = job.stored in job.store.baselines().values()
            job.commit = commit_to_confirm_on(project, job.stored, is_marked, job.notes)
        elif repository is None:
            raise UsageError(f"{project.cwd} is not in a git repository, so there is no base. Use `agentlens run`.")
        else:
            job.commit = repository.resolve(base) if base else find_base(repository)
            job.notes += [] if job.commit else ["This is the first commit, so only the absolute gates apply."]
        return job.conclude()


def _as_shard(verdict: Verdict, number: int, total: int) -> Verdict:
    """Gates are for the whole suite."""
    summary = f"Shard {number} of {total} is done; `agentlens merge` gives the verdict."
    return verdict if verdict.error else replace(verdict, passed=True, exit_code=0, gates=(), summary=summary)


class _Check:
    def __init__(self, project: Project, stack: ExitStack, role: str) -> None:
        # Importing SQLAlchemy takes longer than starting a small agent, and neither needs to wait for the other.
        import_meanwhile("agentlens.store.store")
        self.project, self._stack, self.sets_baseline = project, stack, role == "baseline"
        self.candidate = project.experiment(project.candidate, role, project.options.name)
        if project.options.resume:
            self.candidate = unfinished(self.store, project, self.candidate)
        self.commit: str | None = None
        self.stored: Experiment | None = None
        self.notes: list[str] = []
        self.answered = False

    @cached_property
    def store(self) -> Store:
        from agentlens.store.store import open_store

        return self._stack.enter_context(open_store(self.project.options.db, create=True))

    def conclude(self) -> Verdict:
        project = self.project
        since = [self.commit] if self.commit else merged_commits(project.gates, project.repository, self.stored)
        self.policy, notes = policy_since(project.gates, project.options.gates, project.repository, since)
        self.policy = self.policy.with_more(project.options.more_gates)
        self.notes += notes if self.commit else []
        with ExitStack() as stack:
            evidence = asyncio.run(self._gather(self._open_base(stack)))
        verdict = decide(evidence)
        if shard := project.options.shard:
            verdict = _as_shard(verdict, *shard)
        if self.sets_baseline:
            verdict = self._mark(verdict)
        self.store.save_report(self.candidate, verdict)
        return verdict

    def _mark(self, verdict: Verdict) -> Verdict:
        if verdict.passed and not self.answered:
            note = "Not marked as the baseline: the agent failed in every trial."
        elif verdict.passed:
            self.store.mark_baseline(self.candidate.suite, self.candidate)
            note = "Marked as the suite's baseline."
        else:
            note = "Not marked as the baseline, because the run did not pass."
        return replace(verdict, notes=(*verdict.notes, note))

    def _open_base(self, stack: ExitStack) -> Base | None:
        try:
            return stack.enter_context(open_base(self.project, self.commit)) if self.commit else None
        except DeadBaseline as dead:
            self._do_without_base(dead)
            return None

    async def _gather(self, base: Base | None) -> Evidence:
        project, stored = self.project, self.stored
        changes = base.changes if base else CaseChanges()
        if base and (base.version or not stored):
            self.notes += base.notes
        elif stored:
            changes = CaseChanges.between({c.id: c.fingerprint for c in self.store.cases(stored)}, project.fingerprints)
        study = new_study(project.records, self.policy, changes)
        study.shards = project.options.shard[1] if project.options.shard else 1
        async with open_session(project, lambda: self.store, study, project.candidate, self.candidate) as session:
            if (cache := project.options.cache) and not project.options.cassette:
                reuse = session.surroundings.broker.reuse
                reuse.stored_baseline = cache.of_baseline(stored) if stored else None
                reuse.new_baseline = cache.of_baseline(self.candidate) if self.sets_baseline else None
            if stored:
                await observe_baseline(session, stored, self.notes)
            if base and base.version:
                session.add_base(base.version, self._base_experiment(base.version, study))
            await self._follow_plan(session, changes)
            session.finish()
        self.answered = session.candidate.answered
        self._note_what_misleads(session)
        return self._evidence(session, changes)

    def _base_experiment(self, version: Version, study: Study) -> Experiment:
        experiment, stored = self.project.experiment(version, "recheck" if self.stored else "baseline"), self.stored
        if stored:
            study.stored_is_stale = stored.dirty or stored.commit != version.commit
            # --model may be the very change under test, so the base gets the stored baseline's.
            keeps_override = stored.commit == version.commit or stored.model_override == experiment.model_override
            experiment.model_override = stored.model_override if keeps_override else None
            experiment.model = experiment.model_override or version.subject.model
        return experiment

    async def _follow_plan(self, session: Session, changes: CaseChanges) -> None:
        study = session.study
        if study.base:
            try:
                await session.follow(plan(study))
                if not study.is_live() and fails_on_a_change(self._evidence(session, changes)):
                    await session.run_whole_base()
                    await session.follow(plan(study))
                return
            except DeadBaseline as dead:
                self._do_without_base(dead)
                session.drop_base()
        if self.stored:
            study.known_flaky = known_flaky(self.store, self.project.records, self.stored, self.candidate)
        await session.follow(plan(study))

    def _evidence(self, session: Session, changes: CaseChanges) -> Evidence:
        study, stored = session.study, self.stored
        experiments = session.experiments() | ({study.stored: stored} if study.stored and stored else {})
        return Evidence(
            cases=self.project.records,
            study=study,
            policy=self.policy,
            candidate=self.candidate,
            baseline=session.base.experiment if session.base and study.is_live() else stored,
            changes=changes,
            trials_of=trial_reader(self.store, experiments),
            reproduce=partial(self.project.reproduce, base=self.commit if session.base else None),
            notes=self.notes,
            trials=session.budget.trials,
            spent_usd=session.budget.spent_usd,
            model_calls=ModelCalls(
                **session.surroundings.broker.counts, saved_usd=session.surroundings.broker.saved_usd
            ),
            cut_short=session.budget.stopped,
            never_answered=None if session.candidate.answered else next(iter(session.candidate.errors), None),
        )

    def _note_what_misleads(self, session: Session) -> None:
        study, stored = session.study, self.stored
        if cut := session.candidate.truncated:
            self.notes.append(f"A token limit truncated the model's answer in {count(cut, 'trial')} of the candidate.")
        if session.base is None and self.project.compares_outputs:
            self.notes.append("With one side only, `pairwise` checks were left out.")
        if session.base and session.base.errors:
            self.notes.append(f"Errors failed trials of the base: {listed(list(session.base.errors), 2)}.")
        if stored and self.commit and stored.commit != self.commit and not study.is_live():
            self.notes.append(
                f"The stored baseline is not from the base, {self.commit[:12]}, so its metrics may differ."
            )
        if not stored and self.commit and self.commit == self.candidate.commit and not self.candidate.dirty:
            self.notes.append(
                "The base is the commit that is checked out, with no changes: both sides ran the same code."
            )

    def _do_without_base(self, dead: DeadBaseline) -> None:
        base = f"The base, {(self.commit or '')[:12]}, does not work"
        if not self.policy.accepts_broken_baseline:
            raise NoVerdict(f"{base}: {str(dead).strip()}\n\n{_WAYS_OUT}")
        outcome = "the stored trials decide" if self.stored else "only the absolute gates apply"
        self.notes.append(f"{base} ({name(str(dead).splitlines()[0])}), so {outcome}.")
