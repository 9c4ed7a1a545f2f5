"""Following the planner: its steps go to the runner, and what they leave goes to the store."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from agentlens.core.errors import DeadBase
from agentlens.core.records import Facts, Note
from agentlens.runner.runner import Runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.side import Side
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison, Means
from agentlens.stats.controls import pass_only_alone, stopped_working
from agentlens.stats.metrics import examine_metrics
from agentlens.stats.observations import Observations
from agentlens.stats.planner import Step, first_pairs, plan
from agentlens.store.history import HISTORY
from agentlens.store.last_push import take_over_pairs
from agentlens.verdict.decide import fails_on_a_change

if TYPE_CHECKING:
    from agentlens.store.store import Store

_MOST_WRITTEN = 200


def begin(store: Store, side: Side) -> None:
    """A resumed experiment's unscored trials are run again, since an outage may be what stopped it."""
    if side.experiment.id:
        store.remove_unscored(side.experiment)
        load(store, side.checkout, side.observations)
    else:
        store.begin(side.experiment, side.checkout.records)


def load(store: Store, checkout: Checkout, into: Observations) -> None:
    store.observe(into.experiment, {case.id: at for at, case in enumerate(checkout.cases)}, into)


class Sides(NamedTuple):
    candidate: Side
    base: Side | None
    solo: Observations | None = None
    """The candidate's further trials alone, which have an experiment of their own."""

    @property
    def stored(self) -> list[Observations]:
        """Those that have an experiment in the store."""
        every = (self.candidate.observations, self.base and self.base.observations, self.solo)
        return [each for each in every if each and each.experiment.id]


def solo_of(candidate: Side) -> Observations:
    own = candidate.experiment
    experiment = replace(
        own, id=0, name=f"{own.name}-solo", role="solo", selection=True, expendable=True, facts=Facts()
    )
    experiment.identity, experiment.paired_with, experiment.created_at = None, None, ""
    return Observations(experiment, len(candidate.checkout.cases))


@contextmanager
def _running_solo(store: Store, candidate: Side, solo: Observations) -> Iterator[None]:
    own = candidate.experiment, candidate.observations
    if not solo.experiment.id:
        store.begin(solo.experiment, candidate.checkout.records)
        candidate.experiment.facts.solo = solo.experiment.id
        store.update(candidate.experiment)
    candidate.experiment, candidate.observations = solo.experiment, solo
    try:
        yield
    finally:
        candidate.experiment, candidate.observations = own


async def follow_plan(runner: Runner, store: Store, comparison: Comparison, sides: Sides) -> None:
    """Raises DeadBase."""
    candidate, base, _ = sides
    runner.one_at_a_time = Note("ran_alone") in comparison.facts.notes
    may_interfere = base and not (runner.one_at_a_time or getattr(base.subject.agent, "prompt", None))
    steps = takewhile(lambda _: not (may_interfere and pass_only_alone(comparison)), plan(comparison))
    await follow(runner, store, _with_last_pairs(steps, store, comparison, sides), sides)
    if base and may_interfere and pass_only_alone(comparison) and not runner.budget.stopped:
        comparison.facts.notes.append(Note("ran_alone"))
        for observations in sides.stored:
            store.remove_trials(observations.experiment)
            store.update(observations.experiment)
            observations.clear()
        await follow_plan(runner, store, dataclasses.replace(comparison), sides)
        return
    if candidate.experiment.shard and stopped_working(comparison).any():
        runner.budget.stopped = "cases that passed at first then failed on the base, so a service has stopped working"
    if base and not comparison.is_live() and (fails_on_a_change(comparison) or _only_raised(base)):
        await follow(runner, store, first_pairs(comparison, ~comparison.nobody()), sides)
        await follow(runner, store, plan(comparison), sides)
    if comparison.memory and Means(comparison).is_provisional and fails_on_a_change(comparison):
        everyone = np.full(len(comparison.cases), comparison.screening + 1)
        await follow(runner, store, [Step("extend", everyone, everyone)], sides)
        await follow(runner, store, plan(comparison), sides)


def _with_last_pairs(steps: Iterable[Step], store: Store, comparison: Comparison, sides: Sides) -> Iterator[Step]:
    """After the base's first step, since that gives it an experiment to copy them to."""
    facts, options = comparison.facts, sides.candidate.checkout.options
    is_due = (
        facts.broke_before and options.reuses_answers and not (facts.copied_from or Note("ran_alone") in facts.notes)
    )
    for step in steps:
        yield step
        if is_due and sides.base and sides.base.experiment.id:
            take_over_pairs(store, comparison, options.cache_max_age)
            is_due = False


async def follow(runner: Runner, store: Store, steps: Iterable[Step], sides: Sides) -> None:
    """The base is started when a step first needs it."""
    candidate, base, solo = sides
    for step in steps:
        if base and base not in runner.agents and len(base.observations.missing(step.base)[0]):
            await runner.start(base)
            if not base.experiment.id:
                begin(store, base)
            candidate.experiment.paired_with = base.experiment.id
            store.update(candidate.experiment)
        if step.purpose == "look" and candidate.checkout.compares_outputs:
            step = step._replace(candidate=np.maximum(step.base, step.candidate))
        with _running_solo(store, candidate, solo) if solo and step.purpose == "solo" else nullcontext():
            wanted = ({base: step.base} if base else {}) | {candidate: step.candidate}
            await runner.run(step.purpose, wanted, step.alone)
        if runner.budget.stopped:
            return
        if base and base.observations.errors:
            _require_living(store, base)


def finish(runner: Runner, store: Store, comparison: Comparison, sides: Sides) -> None:
    candidate = sides.candidate
    candidate.experiment.facts.spend, candidate.experiment.facts.stopped = runner.spend, runner.budget.stopped
    _note_file_use(runner, store, candidate, sides.base)
    if sides.base and candidate.observations.failures:
        _note_for_next_push(comparison)
    for observations in sides.stored:
        experiment = observations.experiment
        experiment.complete = int(observations.depth().min()) >= comparison.screening
        experiment.rounds = comparison.rounds()
        if observations is not candidate.observations and comparison.memory:  # It ran only some of the cases.
            is_part = not experiment.complete or observations is sides.solo
            experiment.selection, experiment.complete = is_part, not runner.budget.stopped
        experiment.sound = True
        store.update(experiment)


def _note_for_next_push(comparison: Comparison) -> None:
    facts, cases = comparison.facts, examine_cases(comparison)
    facts.broken = tuple(comparison.cases[case].id for case in np.flatnonzero(cases.regressed).tolist())
    is_open = facts.broken or facts.stopped or cases.undecided.any()
    has_fallen = any(found.looks_regressed for found in examine_metrics(Means(comparison)))
    facts.is_clear = not (is_open or has_fallen or comparison.gates.accept)


def _note_file_use(runner: Runner, store: Store, candidate: Side, base: Side | None) -> None:
    facts, written = candidate.experiment.facts, runner.likeness.written_outside()[:_MOST_WRITTEN]
    facts.written = tuple(candidate.checkout.secrets.hide(str(path)) for path in written)
    earlier = {path for each in store.experiments(candidate.experiment.suite, HISTORY) for path in each.facts.written}
    facts.notes += [it for it in runner.likeness.notes(earlier, runner.one_at_a_time, base) if it not in facts.notes]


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
