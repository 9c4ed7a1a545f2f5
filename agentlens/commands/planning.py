"""Following the planner: its steps go to the runner, and what they leave goes to the store."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from agentlens.core.errors import DeadBase
from agentlens.core.records import Mode
from agentlens.runner.runner import Runner
from agentlens.sides.paths import counterpart
from agentlens.sides.side import Side
from agentlens.stats.comparison import Comparison
from agentlens.stats.planner import Step, plan
from agentlens.verdict.decide import fails_on_a_change

if TYPE_CHECKING:
    from agentlens.store.store import Store


def begin(store: Store, side: Side) -> None:
    """A resumed experiment's unscored trials are run again, since an outage may be what stopped it."""
    if side.experiment.id:
        store.remove_unscored(side.experiment)
        store.observe(side.experiment, {case.id: at for at, case in enumerate(side.checkout.cases)}, side.observations)
    else:
        store.begin(side.experiment, side.checkout.records)


async def follow_plan(runner: Runner, store: Store, comparison: Comparison, candidate: Side, base: Side | None) -> None:
    """Raises DeadBase."""
    await follow(runner, store, plan(comparison), candidate, base)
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
        await runner.run(step.purpose, ({base: step.base} if base else {}) | {candidate: step.candidate})
        if runner.budget.stopped:
            return
        if base and base.observations.errors:
            _require_living(store, base)


def finish(runner: Runner, store: Store, comparison: Comparison, candidate: Side, base: Side | None) -> None:
    candidate.experiment.facts.spend, candidate.experiment.facts.stopped = runner.spend, runner.budget.stopped
    for side in (side for side in (candidate, base) if side and side.experiment.id):
        experiment = side.experiment
        experiment.complete = int(side.observations.depth().min()) >= comparison.screening
        experiment.rounds = comparison.rounds()
        if side is base and comparison.mode is Mode.SCREENED:  # It was asked only about the suspects.
            experiment.selection, experiment.complete = not experiment.complete, not runner.budget.stopped
        store.update(experiment)


def _only_raised(base: Side) -> bool:
    """A few chosen cases may well be ones that crashed."""
    return bool(base.observations.errors and not (base.observations.answered.any() or base.checkout.options.cases))


def _require_living(store: Store, base: Side) -> None:
    checkout, errors = base.checkout, base.observations.errors
    for error in errors:
        missing = re.search(r"No such file or directory: '(.+)'", error)
        if missing and base.tree and checkout.repository:
            path = counterpart(checkout.cwd / missing[1], base.tree, checkout.root)
            if path.exists() and checkout.repository.ignores(path):
                raise DeadBase(f"it lacks the git-ignored `{checkout.relative(path)}`: {error}")
    if _only_raised(base) and base.observations.depth().all():
        error, case = next(iter(errors.items()))
        trace = next(
            trial.trace for trial in store.trials(base.experiment, checkout.cases[case].id) if trial.trace.error
        )
        raise DeadBase(f"it failed in every trial: {error}\n{trace.traceback or trace.printed}")
