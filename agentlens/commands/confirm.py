"""`compare --confirm`: fresh pairs of both commits, for the cases that stored trials could not decide."""

import asyncio
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

from agentlens.commands.planning import begin, finish, follow
from agentlens.core.errors import NoVerdict
from agentlens.core.options import Options
from agentlens.core.records import Experiment, Mode
from agentlens.runner.runner import open_runner
from agentlens.sides.checkout import Checkout
from agentlens.sides.repository import Repository
from agentlens.sides.side import Side, at_commit, working_tree
from agentlens.stats.comparison import Comparison
from agentlens.stats.planner import plan
from agentlens.store.history import same_cases
from agentlens.store.store import Store


def run_again(store: Store, before: Experiment, after: Experiment, options: Options) -> Experiment:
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
        side = working_tree(checkout)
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
        await follow(runner, store, takewhile(lambda step: step.purpose != "extend", plan(comparison)), candidate, base)
        finish(runner, store, comparison, candidate, base)
