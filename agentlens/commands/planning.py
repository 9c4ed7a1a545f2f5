"""Following the planner: its steps go to the runner, and what they leave goes to the store."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from agentlens.core.errors import DeadBase
from agentlens.core.records import Mode, Note
from agentlens.runner.runner import Runner
from agentlens.sides.side import Side
from agentlens.stats.comparison import Comparison
from agentlens.stats.controls import pass_only_alone, stopped_working
from agentlens.stats.planner import Step, plan
from agentlens.store.history import HISTORY
from agentlens.verdict.decide import fails_on_a_change

if TYPE_CHECKING:
    from agentlens.store.store import Store

_MOST_WRITTEN = 200


def begin(store: Store, side: Side) -> None:
    """A resumed experiment's unscored trials are run again, since an outage may be what stopped it."""
    if side.experiment.id:
        store.remove_unscored(side.experiment)
        store.observe(side.experiment, {case.id: at for at, case in enumerate(side.checkout.cases)}, side.observations)
    else:
        store.begin(side.experiment, side.checkout.records)


async def follow_plan(runner: Runner, store: Store, comparison: Comparison, candidate: Side, base: Side | None) -> None:
    """Raises DeadBase."""
    runner.one_at_a_time = Note("ran_alone") in comparison.facts.notes
    may_interfere = base and not (runner.one_at_a_time or getattr(base.subject.agent, "prompt", None))
    steps = takewhile(lambda _: not (may_interfere and pass_only_alone(comparison)), plan(comparison))
    await follow(runner, store, steps, candidate, base)
    if base and may_interfere and pass_only_alone(comparison) and not runner.budget.stopped:
        comparison.facts.notes.append(Note("ran_alone"))
        for side in (candidate, base):
            store.remove_trials(side.experiment)
            store.update(side.experiment)
            side.observations.clear()
        await follow_plan(runner, store, comparison, candidate, base)
        return
    if candidate.experiment.shard and stopped_working(comparison).any():
        runner.budget.stopped = "cases that passed at first then failed on the base, so a service has stopped working"
    if base and not comparison.is_live() and (fails_on_a_change(comparison) or _only_raised(base)):
        everyone = np.full(len(comparison.cases), comparison.rounds())
        await follow(runner, store, [Step("extend", everyone, everyone)], candidate, base)
        await follow(runner, store, plan(comparison), candidate, base)


async def follow(runner: Runner, store: Store, steps: Iterable[Step], candidate: Side, base: Side | None) -> None:
    """The base is started when a step first needs it."""
    for step in steps:
        if base and base not in runner.agents and (step.base.any() or base.experiment.id):
            await runner.start(base)
            begin(store, base)
            candidate.experiment.paired_with = base.experiment.id
            store.update(candidate.experiment)
        if step.purpose == "look" and candidate.checkout.compares_outputs:
            step = step._replace(candidate=np.maximum(step.base, step.candidate))
        await runner.run(step.purpose, ({base: step.base} if base else {}) | {candidate: step.candidate}, step.alone)
        if runner.budget.stopped:
            return
        if base and base.observations.errors:
            _require_living(store, base)


def finish(runner: Runner, store: Store, comparison: Comparison, candidate: Side, base: Side | None) -> None:
    candidate.experiment.facts.spend, candidate.experiment.facts.stopped = runner.spend, runner.budget.stopped
    _note_file_use(runner, store, candidate)
    for side in (side for side in (candidate, base) if side and side.experiment.id):
        experiment = side.experiment
        experiment.complete = int(side.observations.depth().min()) >= comparison.screening
        experiment.rounds = comparison.rounds()
        if side is base and comparison.mode is Mode.SCREENED:  # It was asked only about the suspects.
            experiment.selection, experiment.complete = not experiment.complete, not runner.budget.stopped
        store.update(experiment)


def _note_file_use(runner: Runner, store: Store, candidate: Side) -> None:
    facts, written = candidate.experiment.facts, runner.likeness.written_outside()[:_MOST_WRITTEN]
    facts.written = tuple(candidate.checkout.secrets.hide(str(path)) for path in written)
    earlier = {path for each in store.experiments(candidate.experiment.suite, HISTORY) for path in each.facts.written}
    facts.notes += runner.likeness.notes(earlier, runner.one_at_a_time)


def _only_raised(base: Side) -> bool:
    """A few chosen cases may well be ones that crashed."""
    return bool(base.observations.errors and not (base.observations.answered.any() or base.checkout.options.cases))


def _require_living(store: Store, base: Side) -> None:
    checkout, errors = base.checkout, base.observations.errors
    if _only_raised(base) and base.observations.depth().all():
        error, case = next(iter(errors.items()))
        trace = next(
            trial.trace for trial in store.trials(base.experiment, checkout.cases[case].id) if trial.trace.error
        )
        raise DeadBase(f"it failed in every trial: {error}\n{trace.traceback or trace.printed}")
