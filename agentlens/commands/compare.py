"""`compare`: two stored experiments. With `--confirm`, fresh pairs settle the cases that their trials leave open."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress, takewhile
from pathlib import Path

from agentlens.commands.gates import gates_for
from agentlens.commands.planning import Sides, begin, finish, follow
from agentlens.core.errors import NoVerdict
from agentlens.core.options import Options
from agentlens.core.records import Experiment, Mode, Note
from agentlens.runner.runner import open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.repository import Repository
from agentlens.sides.side import Side, at_commit, in_private_copy, working_tree
from agentlens.stats.cases import examine_cases
from agentlens.stats.comparison import Comparison
from agentlens.stats.planner import plan
from agentlens.store import MARKED, open_store
from agentlens.store.comparisons import against, read_comparison
from agentlens.store.history import same_cases
from agentlens.store.store import Store
from agentlens.verdict.decide import decide
from agentlens.verdict.model import Verdict


def compare(candidate: str, baseline: str | None, options: Options, confirm: bool = False) -> Verdict:
    with open_store(options.db) as store:
        after = store.find(candidate, complete=True)
        before = store.find(baseline or MARKED, after.suite, complete=True)
        after = against(store, after, before)
        gates = gates_for(after, before, options)
        comparison = read_comparison(store, after, gates)
        if confirm and (open_cases := _open_cases(comparison)):
            try:
                rechecked = _run_again(
                    store, before, after, replace(options, gates=None, cases=open_cases, repetitions=1)
                )
            except NoVerdict as error:
                after.facts.notes = [*after.facts.notes, Note("not_run_again", open_cases, str(error))]
            else:
                after.facts.rechecked = rechecked.id
                after.facts.spend, after.facts.stopped = rechecked.facts.spend, rechecked.facts.stopped
            comparison = read_comparison(store, after, gates)
        return decide(comparison)


def _open_cases(comparison: Comparison) -> tuple[str, ...]:
    undecided = examine_cases(replace(comparison, known_flaky=frozenset())).undecided
    return tuple(case.id for case in compress(comparison.cases, undecided))


def _run_again(store: Store, before: Experiment, after: Experiment, options: Options) -> Experiment:
    """The new experiment on the code of `after`. Raises NoVerdict if either cannot be run."""
    repository = Repository.find(Path.cwd())
    if not (repository and after.suite_path and (repository.root / after.suite_path).exists()):
        raise NoVerdict("the candidate's suite file is not in this checkout")
    place = repository, repository.root / (after.directory or ".")
    checkout = Checkout(repository.root / after.suite_path, options, place)
    if len(same_cases(store, after, checkout.records)) < len(checkout.records):
        raise NoVerdict("their input or expectations have changed since")
    with ExitStack() as stack:
        base, candidate = (_side_of(checkout, repository, each, stack) for each in (before, after))
        base.name, candidate.name = "base", "candidate"
        asyncio.run(_run(store, base, candidate))
    return candidate.experiment


def _side_of(checkout: Checkout, repository: Repository, stored: Experiment, stack: ExitStack) -> Side:
    side: Side | None
    if (stored.commit, stored.changes) == (repository.head(), checkout.changes):
        stack.enter_context(in_private_copy(side := working_tree(checkout)))
    elif stored.dirty or not stored.commit:
        raise NoVerdict(f"{stored.name} ran code that was never committed, and is no longer checked out")
    elif not (side := stack.enter_context(at_commit(checkout, repository.resolve(stored.commit)))):
        raise NoVerdict(f"the suite does not exist at {stored.commit[:12]}")
    side.cast_as("recheck")
    side.use_model(stored.model_override)
    side.experiment.selection = True
    return side


async def _run(store: Store, base: Side, candidate: Side) -> None:
    candidate.experiment.facts.mode, cases = Mode.PAIRED, candidate.checkout.records
    comparison = Comparison(mode=Mode.PAIRED, cases=cases, candidate=candidate.observations, base=base.observations)
    async with open_runner(candidate, store.add_trials) as runner:
        await runner.start(candidate)
        begin(store, candidate)
        await follow(
            runner,
            store,
            takewhile(lambda step: step.purpose not in ("extend", "control"), plan(comparison)),
            Sides(candidate, base),
        )
        finish(runner, store, comparison, Sides(candidate, base))
